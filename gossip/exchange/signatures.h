/* gossip/exchange/signatures.h: a member signs its own delta, so that the rest of its group can
 * pass that on if it dies, but cannot make one up. What comes straight from its maker needs no
 * check. */
#pragma once

#include "gossip/averaging/plan.h"
#include "gossip/membership/group.h"

/* Call before anyone else holds it. */
void rumor_delta_sign(rumor_delta *delta, rumor_group *group, const rumor_round_plan *plan);
/* `in` has completed it. Warns if it is forged. */
bool rumor_delta_is_genuine(const rumor_delta *delta, rumor_group *group, const rumor_inbound *in,
                            uint64_t history, uint64_t maker);
