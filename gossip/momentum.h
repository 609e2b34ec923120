/* gossip/momentum.h: slow momentum, which wins back most of what averaging loses to all-reduce.
 *
 * An average of N nodes' steps is less noisy than any one of them, and all-reduce spends that on
 * longer steps. Here each node keeps a lagging copy of its weights and pushes on along the line
 * from that copy to the present. Noise of its own has mostly been averaged away by then, so what is
 * amplified is the drift that the nodes share. The trainer's thread only. */
#pragma once

#include "base/far_weights.h"

typedef struct rumor_momentum rumor_momentum;

rumor_momentum *rumor_momentum_new(size_t count); /* NULL without memory. */
/* For weights on a device, whose table is borrowed. Steps then take NULL for the weights. */
rumor_momentum *rumor_momentum_new_far(size_t count, const rumor_far_weights *far);
void rumor_momentum_free(rumor_momentum *momentum); /* Accepts NULL. */

/* Forgets the past. Call when the weights have been replaced, or while there is no peer. */
void rumor_momentum_reset(rumor_momentum *momentum);
/* Call after each training step. */
void rumor_momentum_step(rumor_momentum *momentum, float *weights);
