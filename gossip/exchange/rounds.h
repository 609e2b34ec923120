/* gossip/exchange/rounds.h: from a round's deltas to its mean, and from one plan to the next. */
#pragma once

#include "gossip/exchange/state.h"

/* Begins the round that the plan describes. */
void rumor_rounds_open(rumor_exchange *x);
/* Goes on alone, with the weights as they are. */
void rumor_rounds_secede(rumor_exchange *x);
/* Gives up the weights and the seat. It ends as `without_donor` if nobody has others to copy. */
void rumor_rounds_lose_weights(rumor_exchange *x, rumor_phase without_donor);

/* Gives a level this member's part. Takes the report, and the task's output if there is a task. */
void rumor_rounds_fill(rumor_exchange *x, size_t level, rumor_round_report *report,
                       rumor_task *task);
void rumor_rounds_on_merged(rumor_exchange *x, rumor_task *task);
/* Gathers and merges what it can. True if that has opened the next round. */
bool rumor_rounds_tick(rumor_exchange *x);
