/* gossip/sim/links.h: the simulated network: delay, bandwidth, loss, firewalls and partitions. */
#pragma once

#include "gossip/sim/state.h"

void rumor_sim_address(size_t index, char out[RUMOR_MAX_ADDRESS + 1]);
void rumor_sim_send(void *context, const rumor_route *route, rumor_span frame);
void rumor_sim_inject(rumor_world *world, size_t from, size_t to, rumor_span frame);
