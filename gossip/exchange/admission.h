/* gossip/exchange/admission.h: getting a seat in other members' rounds, and their weights.
 *
 * One way serves a newcomer, a member that was away or whose weights went bad, and a side of a
 * healed partition: ask a member of the better branch for its plan, which comes with a seat, and
 * copy its state. Nothing is given up until the first of that has come. */
#pragma once

#include "gossip/exchange/state.h"

/* Call for every member's message, before it is handled. */
void rumor_admission_hear(rumor_exchange *x, const rumor_message *message);
void rumor_admission_copy_result(rumor_exchange *x, uint64_t holder);
void rumor_admission_cancel(rumor_exchange *x);

void rumor_admission_take(rumor_exchange *x, const rumor_inbound *in); /* A CHUNK or a STATUS. */
void rumor_admission_on_task(rumor_exchange *x, rumor_task *task);
void rumor_admission_tick(rumor_exchange *x);
/* True while a newcomer knows too few members to begin. */
bool rumor_admission_lacks_members(const rumor_exchange *x);
