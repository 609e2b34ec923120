/* model/learner/profile.h: where the time of a step goes. It belongs to the device's thread. */
#pragma once

#include "model/optimizers/optimizer.h"

typedef struct {
    double forward_s, backward_s;
} rumor_layer_time;

/* Steps on made-up samples for about a second, which spoils the weights. Fills in each layer's
 * least time, with the loss counted in the last one's, and returns the optimizer's. `batch` is room
 * for the targets. */
double rumor_profile(rumor_optimizer *optimizer, const rumor_batch *batch, rumor_layer_time *times);
