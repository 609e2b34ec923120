/* gossip/exchange/absence.h: what a member tells its user about sites that are missing: while it
 * waits for them, as it goes on without them, and at the end. */
#pragma once

#include "gossip/exchange/state.h"

void rumor_absence_on_plan(rumor_exchange *x); /* Call whenever a round has opened. */
void rumor_absence_tick(rumor_exchange *x);
/* Says all that the sites' attendance means for the result. True if any is missing. */
bool rumor_absence_on_result(rumor_exchange *x);
