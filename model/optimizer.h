/* model/optimizer.h: AdamW and SGD with momentum over a network's flat weights, by PyTorch's
 * formulas. An optimizer belongs to its device's thread. */
#pragma once

#include "model/network.h"

enum { RUMOR_MAX_MOMENTS = 2 };

typedef struct rumor_optimizer rumor_optimizer;

/* A running average that an optimizer keeps for every weight. */
typedef struct {
    const char *name; /* PyTorch's. */
    bool never_negative;
} rumor_moment;

typedef struct {
    const char *name;
    double default_lr;
    size_t moment_count;
    rumor_moment moments[RUMOR_MAX_MOMENTS];
    void (*update)(rumor_optimizer *optimizer, float lr);
} rumor_optimizer_kind;

struct rumor_optimizer {
    const rumor_optimizer_kind *kind;
    rumor_network *network; /* Borrowed. */
    uint64_t steps;
    rumor_buffer moments[RUMOR_MAX_MOMENTS]; /* Laid out as the weights are. */
};

/* `name` may come from a peer. Release `optimizer` afterwards, even if this fails. */
rumor_status rumor_optimizer_alloc(rumor_optimizer *optimizer, const char *name,
                                   rumor_network *network, rumor_error *err);
void rumor_optimizer_release(rumor_optimizer *optimizer); /* Accepts a zeroed optimizer. */

float *rumor_optimizer_moment(rumor_optimizer *optimizer, size_t index); /* Mapped. */
void rumor_optimizer_reset(rumor_optimizer *optimizer);
/* Moves the network's weights by its gradients. */
void rumor_optimizer_step(rumor_optimizer *optimizer, float lr);
