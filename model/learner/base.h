/* model/learner/base.h: loading a pretrained model's tensors into a network. It belongs to the
 * device's thread. */
#pragma once

#include "model/families/network.h"
#include "model/learner/tensor.h"

/* All but adapters and a new head. A failure leaves the network fit only for release. */
rumor_status rumor_load_base(rumor_network *network, rumor_tensor_finder *find, void *context,
                             rumor_error *err);
