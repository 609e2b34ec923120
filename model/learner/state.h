/* model/learner/state.h: a learner's flat arrays, to and from tensors with PyTorch's names and
 * layouts. */
#pragma once

#include "model/learner/safetensors.h"
#include "model/optimizers/optimizer.h"

typedef struct {
    float *values; /* Laid out as the weights are. */
    bool is_written;
} rumor_best_weights;

/* The last two are NULL for the weights alone. */
typedef struct {
    rumor_network *network;
    rumor_optimizer *optimizer;
    rumor_best_weights *best;
} rumor_state;

rumor_snapshot *rumor_state_snapshot(rumor_state state);
rumor_status rumor_state_restore(rumor_state state, const rumor_safetensors *file,
                                 rumor_error *err);

/* Copies a parameter from PyTorch's layout to its own. */
void rumor_state_arrange(const rumor_parameter *parameter, const rumor_tensor *from, float *to);
