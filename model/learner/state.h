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
/* Unlike the last, a failure leaves the weights part done. */
rumor_status rumor_state_load_base(rumor_network *network, rumor_tensor_finder *find, void *context,
                                   rumor_error *err);
