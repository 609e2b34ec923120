/* model/state.h: a learner's flat arrays, to and from tensors with PyTorch's names and layouts.
 * `optimizer` is NULL for the weights alone. */
#pragma once

#include "model/learner.h"
#include "model/optimizer.h"

rumor_snapshot *rumor_state_snapshot(rumor_network *network, rumor_optimizer *optimizer);
rumor_status rumor_state_restore(rumor_network *network, rumor_optimizer *optimizer,
                                 const rumor_safetensors *file, rumor_error *err);
/* Unlike the last, a failure leaves the weights part done. */
rumor_status rumor_state_load_base(rumor_network *network, rumor_tensor_finder *find, void *context,
                                   rumor_error *err);
