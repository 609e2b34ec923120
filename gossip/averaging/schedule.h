/* gossip/averaging/schedule.h: what kind of round comes next, how large it is, and how its deltas
 * are coded. Each function depends on its arguments alone, so all members get the same answer. */
#pragma once

#include "gossip/averaging/codec.h"
#include "gossip/averaging/plan.h"

/* Fills in the round that follows what the plan has recorded. */
void rumor_schedule_round(rumor_round_plan *plan, const rumor_traits *traits);

/* True if members that have just started may take their first step, after so long a wait. */
bool rumor_schedule_may_start(const rumor_round_plan *plan, const rumor_roster *roster,
                              uint64_t waited_ms);
/* The job's samples at which the weights are next scored. */
uint64_t rumor_schedule_next_score(const rumor_round_plan *plan, const rumor_roster *roster);
/* How many rounds of this size make the whole job; 0 if that is not known. */
double rumor_schedule_rounds(const rumor_round_plan *plan);

/* What a member does in the round. */
typedef struct {
    uint64_t samples;    /* In its gradient, or in each of its steps. */
    uint64_t steps;      /* In a local round... */
    uint64_t next_steps; /* ...and those of the next that it may take meanwhile. */
    double multiple;     /* The cluster's samples for each of its own. */
    double overlap;      /* The share of its rows that a round reads. */
    double lr_scale;
    rumor_coding coding, relay_coding;
    /* In a local round: see docs/averaging.md. */
    bool is_sparse;
    float outer_rate, lookahead, keep;
} rumor_orders;

rumor_orders rumor_schedule_orders(const rumor_round_plan *plan, const rumor_traits *traits,
                                   uint64_t rows);
/* The steps that a loop takes in a local round, given what one step and one round cost it. */
uint64_t rumor_schedule_loop_steps(const rumor_round_plan *plan, const rumor_traits *traits,
                                   double step_us, double coding_us);
