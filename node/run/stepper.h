/* node/run/stepper.h: the learner's steps, whether the trainer takes them or gossip does, and what
 * they add up to. Main thread only. */
#pragma once

#include "node/run/node.h"

rumor_store rumor_stepper_store(rumor_node *node);
void rumor_stepper_step(rumor_node *node, uint64_t samples, double progress, double lr_scale);
/* True if the node diverges again and again, and so is broken itself. */
bool rumor_stepper_keeps_diverging(const rumor_stepper *stepper);
