/* gossip/sim/process.h: a simulated node: a real core, and checkpoints that take no time. */
#pragma once

#include "gossip/sim/state.h"

void rumor_sim_start(rumor_world *world, size_t index, rumor_sim_node_config how);
void rumor_sim_step(rumor_sim_node *node, rumor_event event);
void rumor_sim_poll(rumor_sim_node *node);
void rumor_sim_end(rumor_sim_node *node);
void rumor_sim_say(const rumor_sim_node *node, const char *subject, const char *text);
rumor_identity rumor_sim_identity(size_t index);
