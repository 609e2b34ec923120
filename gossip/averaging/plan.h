/* gossip/averaging/plan.h: all that the members of a round agree on. Nobody decides it: each works
 * it out from the plan before and that round's merged report, and so all get the same. */
#pragma once

#include "gossip/averaging/delta.h"
#include "gossip/averaging/parameters.h"
#include "gossip/progress/ledger.h"

typedef enum {
    RUMOR_ROUND_WAITING,  /* For more members. */
    RUMOR_ROUND_SOLO,     /* The only member takes ordinary steps. */
    RUMOR_ROUND_GRADIENT, /* A delta is a gradient, and the optimizer steps with their mean. */
    RUMOR_ROUND_LOCAL,    /* A delta is what some ordinary steps did to the weights. */
    RUMOR_ROUND_HELD,     /* A loop with unlike data has ended, so the others' steps are dropped. */
    RUMOR_ROUND_ENDED,    /* The budget is spent, unless someone raises it. */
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
    rumor_ledger ledger;
} rumor_round_plan;

rumor_round_plan rumor_plan_empty(rumor_budget_unit unit, uint64_t budget);
void rumor_round_plan_free(rumor_round_plan *plan);

const rumor_seat *rumor_plan_seat(const rumor_round_plan *plan, uint64_t id); /* Or NULL. */
const rumor_seat *rumor_plan_seat_at(const rumor_round_plan *plan, size_t index);

typedef struct {
    uint64_t rows, proven_rows; /* The latter leave out new members. */
    uint64_t least_rows, batches, largest_batch, wait_for;
    bool has_free_batch;
    uint64_t any, all;        /* Flags that some seat has, and that all have. */
    double effective_members; /* As many equal sites would average away as much noise. */
} rumor_roster;

rumor_roster rumor_plan_roster(const rumor_round_plan *plan);
rumor_branch rumor_plan_branch(const rumor_round_plan *plan);
/* True if members keep the shared weights apart from those that they train. */
bool rumor_plan_keeps_shared(const rumor_plan_head *head);

/* Leaves one member, on a branch of its own. False without memory. */
bool rumor_plan_secede(rumor_round_plan *plan, rumor_seat seat, uint64_t random);
/* Takes in a round's merged report. rumor_schedule_round must follow. */
void rumor_plan_record(rumor_round_plan *plan, const rumor_round_report *report);

enum { RUMOR_MAX_PLAN_BYTES = 2 << 20 };

char *rumor_plan_write(const rumor_round_plan *plan, size_t *size); /* NULL without memory. */
/* Fills an empty plan. False if the bytes are malformed, or without memory. */
bool rumor_plan_read(rumor_round_plan *plan, rumor_span bytes);
