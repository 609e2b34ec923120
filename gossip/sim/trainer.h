/* gossip/sim/trainer.h: a simulated node's trainer. Its arithmetic is real and happens at once; the
 * core learns of it only when the time that it would have taken has passed. */
#pragma once

#include "gossip/sim/state.h"

rumor_store rumor_sim_store(rumor_sim_node *node);
/* Does the next thing that the view allows, if there is one. */
bool rumor_sim_train(rumor_sim_node *node);
