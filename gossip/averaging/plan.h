/* gossip/averaging/plan.h: all that the members of a round agree on. Nobody decides it: each works
 * it out from the plan before and that round's merged report, and so all get the same. */
#pragma once

#include "gossip/averaging/delta.h"
#include "gossip/averaging/parameters.h"
#include "gossip/progress/attendance.h"

typedef enum {
    RUMOR_ROUND_WAITING,  /* For more members, before the first step since a start. */
    RUMOR_ROUND_PAUSED,   /* For sites that have been lost. */
    RUMOR_ROUND_SCORING,  /* The members only score the weights: at the end, and when one is alone.
                           */
    RUMOR_ROUND_SOLO,     /* The only member takes ordinary steps. */
    RUMOR_ROUND_GRADIENT, /* A delta is a gradient, and the optimizer steps with their mean. */
    RUMOR_ROUND_LOCAL,    /* A delta is what some ordinary steps did to the weights. */
    RUMOR_ROUND_HELD,     /* A loop with unlike data has ended, so the others' steps are dropped. */
    RUMOR_ROUND_ENDED,    /* The budget is spent, or a lost site has not come back. */
} rumor_round_kind;

/* It travels as it is. */
typedef struct {
    uint64_t lineage, round;
    uint64_t history, parent; /* A hash of every delta so far, and its value a round earlier. */
    uint64_t origin;          /* While they wait untrained, the digest of the weights; else 0. */
    uint64_t kind;            /* A rumor_round_kind. */
    uint64_t is_local;        /* Each member has an optimizer state of its own. */
    uint64_t is_sparse;       /* Local rounds send only the largest values, from now on. */
    uint64_t is_last;         /* Every loop has ended, and this round takes what they have left. */
    uint64_t is_scored;       /* Members score the shared weights before they make their deltas. */
    uint64_t waited_ms;       /* Since training stopped, or a member last came. */
    uint64_t admitted_round;  /* When a member was last admitted, or training began. */

    uint64_t batch; /* Of one step, over all the members. */
    uint64_t steps; /* In a local round. */
    uint64_t bits;  /* For each value of a gradient. */

    /* Smoothed timings, or 0 while they are not known. */
    uint64_t sample_ns; /* A round's computing, over its samples. */
    uint64_t coding_us, exchange_us;
} rumor_plan_head;

typedef struct {
    rumor_plan_head head;
    rumor_table seats; /* Of rumor_seat. */
    rumor_counters counters;
} rumor_round_plan;

rumor_round_plan rumor_plan_empty(rumor_budget_unit unit, uint64_t budget);
void rumor_round_plan_free(rumor_round_plan *plan);

const rumor_seat *rumor_plan_seat(const rumor_round_plan *plan, uint64_t id); /* Or NULL. */
const rumor_seat *rumor_plan_seat_at(const rumor_round_plan *plan, size_t index);

typedef struct {
    uint64_t rows, proven_rows; /* The latter leave out new members. */
    uint64_t least_rows, batches, largest_batch, wait_for;
    uint64_t insisted;        /* The fewest members with which a user insists on going on. */
    uint64_t held_out, panel; /* All their held-out samples, and a name for that set. */
    bool has_free_batch;
    uint64_t any, all;        /* Flags that some seat has, and that all have. */
    double effective_members; /* As many equal sites would average away as much noise. */
} rumor_roster;

rumor_roster rumor_plan_roster(const rumor_round_plan *plan);
rumor_branch rumor_plan_branch(const rumor_round_plan *plan);
bool rumor_plan_waits(const rumor_plan_head *head);
/* True once every member has had time to find its data unlike the others'. */
bool rumor_plan_knows_skew(const rumor_plan_head *head);
/* True if members keep the shared weights apart from those that they train. */
bool rumor_plan_keeps_shared(const rumor_plan_head *head);

/* Leaves one member, on a branch of its own. False without memory. */
bool rumor_plan_secede(rumor_round_plan *plan, rumor_seat seat, uint64_t random);

typedef struct {
    bool is_best; /* The weights that it began with are the best so far. */
    bool counts;  /* Or else it lost a site that the job needs, and its mean is to be dropped. */
} rumor_round_outcome;

/* Takes in a round's merged report. rumor_schedule_round must follow. */
rumor_round_outcome rumor_plan_record(rumor_round_plan *plan, const rumor_traits *traits,
                                      const rumor_round_report *report);

enum { RUMOR_MAX_PLAN_BYTES = 16 << 20 };

char *rumor_plan_write(const rumor_round_plan *plan, size_t *size); /* NULL without memory. */
/* Fills an empty plan. False if the bytes are malformed, or without memory. */
bool rumor_plan_read(rumor_round_plan *plan, rumor_span bytes);
