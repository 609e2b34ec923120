/* model/optimizers/optimizer.h: AdamW, SGD with momentum and Muon over a network's flat weights, by
 * PyTorch's formulas. An optimizer belongs to its device's thread. */
#pragma once

#include "model/families/network.h"
#include "model/optimizers/newton_schulz.h"

enum { RUMOR_MAX_MOMENTS = 2 };

typedef struct rumor_optimizer rumor_optimizer;

/* A running average that an optimizer keeps for every trainable weight. */
typedef struct {
    const char *name; /* PyTorch's. */
    bool never_negative;
} rumor_moment;

typedef struct {
    const char *name;
    size_t moment_count;
    rumor_moment moments[RUMOR_MAX_MOMENTS];
    void (*update)(rumor_optimizer *optimizer, float lr);
} rumor_optimizer_kind;

struct rumor_optimizer {
    const rumor_optimizer_kind *kind;
    rumor_network *network; /* Borrowed. */
    float clip;             /* The gradient's largest norm, or 0. */
    uint64_t steps;
    rumor_buffer moments[RUMOR_MAX_MOMENTS]; /* Laid out as the weights are. */
    rumor_newton_schulz orthogonaliser;
    rumor_buffer stack;
    /* Muon's matrices of one shape, on a device that takes them in batches. */ /* Muon's. */
};

/* `name` may come from a peer. */
rumor_status rumor_optimizer_find(const char *name, const rumor_optimizer_kind **out,
                                  rumor_error *err);
/* Release `optimizer` afterwards, even if this fails. */
rumor_status rumor_optimizer_alloc(rumor_optimizer *optimizer, const rumor_optimizer_kind *kind,
                                   float clip, rumor_network *network, rumor_error *err);
void rumor_optimizer_release(rumor_optimizer *optimizer); /* Accepts a zeroed optimizer. */

void rumor_optimizer_reset(rumor_optimizer *optimizer);
/* Moves the network's weights by its gradients, which it spoils. */
void rumor_optimizer_step(rumor_optimizer *optimizer, float lr);
