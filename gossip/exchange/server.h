/* gossip/exchange/server.h: the other end of members' downloads. A request for what is not there
 * yet waits here, and a request for the plan is an application for a seat. */
#pragma once

#include "gossip/exchange/state.h"

rumor_server rumor_server_empty(void);
void rumor_server_on_want(rumor_exchange *x, const rumor_inbound *in);
void rumor_server_on_read(rumor_exchange *x, const rumor_task *task);
void rumor_server_tick(rumor_exchange *x);

/* True if a member waits for a delta of this round, or for a seat. */
bool rumor_server_is_awaited(const rumor_exchange *x);
void rumor_server_admit_applicants(const rumor_exchange *x, rumor_round_report *report);

/* A member's state is fragments of its weights, then of the best weights if those are others, and
 * then of the optimizer's values if the members share those. */
bool rumor_state_has_optimizer(const rumor_plan_head *head);
size_t rumor_state_chunks(const rumor_traits *traits, const rumor_round_plan *plan);
/* Sets a new task's array, offset and count. */
void rumor_state_locate(const rumor_traits *traits, const rumor_round_plan *plan, size_t chunk,
                        rumor_task *task);
