/* gossip/exchange/ending.h: from a spent budget to one result on every node, or to the news that
 * there will be none. Every wait is bounded. */
#pragma once

#include "gossip/exchange/state.h"

void rumor_ending_on_digest(rumor_exchange *x, const rumor_task *task);
void rumor_ending_tick(rumor_exchange *x);
