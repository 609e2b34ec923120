/* node/run/stepper.h: the learner's steps, whether the trainer takes them or gossip does, and what
 * they add up to. Main thread only. */
#pragma once

#include "gossip/averaging/replica.h"

struct rumor_node;

/* All zeros is new. */
typedef struct {
    rumor_work work;
    double lr; /* Of the last step. */
    double loss_sum;
    uint64_t loss_samples; /* Whoever reads these two clears them. */
    uint64_t rewarm_steps; /* That are left since the optimizer was cleared. */
    uint64_t diverged_at_step, relapses;
    bool device_failed;
} rumor_stepper;

rumor_store rumor_stepper_store(struct rumor_node *node);
void rumor_stepper_step(struct rumor_node *node, uint64_t samples, double progress,
                        double lr_scale);
/* True if the node diverges again and again, and so is broken itself. */
bool rumor_stepper_keeps_diverging(const rumor_stepper *stepper);
