/* gossip/exchange/state.h: the data that the exchange's mechanisms share. Each has its own header,
 * and calls only those before it in this order: server, remarks, absence, rounds, contribution,
 * admission, ending. */
#pragma once

#include "gossip/exchange/job.h"
#include "gossip/exchange/tree.h"
#include "gossip/progress/result.h"

typedef struct {
    rumor_table requests;        /* That wait for their item. */
    uint64_t changes;            /* The exchange's count when they were last looked at. */
    size_t reads;                /* That the trainer has yet to do. */
    uint64_t served_ms, read_ms; /* When it last gave any item, and any of its state. */
    bool is_donating; /* A member is copying its state, and would wait for each of its steps. */
} rumor_server;

typedef struct {
    bool of_skew, of_link, of_few_rounds, of_hold;
    uint64_t unjudged_rounds; /* Since a loop ended whose data had not been compared. */
    uint64_t slow_member, slow_rounds;
    uint64_t clipped_member, clipped_rounds;
    uint64_t kept_steps; /* A loop's count of steps when they began to be dropped. */
} rumor_remarks;

typedef struct {
    bool is_new, has_warned; /* Of what it waits for. */
    size_t forgone;          /* Irreplaceable sites that training goes on without. */
} rumor_absences;

/* This member's part in the present round. */
typedef struct {
    rumor_orders orders;
    rumor_roster roster;
    rumor_attendance attendance;
    bool is_begun;          /* Its delta is made, or being made. */
    size_t merged;          /* Levels whose merge is begun. */
    rumor_work work;        /* As of its delta. */
    double loss, best_loss; /* If it has scored the weights. */
    uint64_t made_ms;
    uint64_t loop_steps;
    uint64_t scanned_changes;
    bool has_gap; /* A member has died, left or moved on without this one. */
} rumor_turn;

typedef struct {
    enum { RUMOR_NOT_JOINING, RUMOR_APPLYING, RUMOR_COMPARING, RUMOR_COPYING } stage;
    uint64_t sponsor, serial;
    rumor_branch target;
    bool is_for_result;
    rumor_round_plan plan; /* The sponsor's, until it is adopted. */
    bool is_adopted, had_weights;
    uint64_t remark_at_ms; /* On how far the copy has come. */
    rumor_download download;
    size_t unwritten, switches;
    uint64_t retry_at_ms;
} rumor_admission;

typedef struct {
    uint64_t serial; /* Of the task that hashes the weights, or 0. */
    uint64_t moved_ms, published_ms, scanned_changes, copies;
    size_t unserved;          /* Sites that are not known to hold the result. */
    uint64_t serves_until_ms; /* Or 0. */
    rumor_tally tally;
} rumor_ending;

typedef struct rumor_exchange {
    rumor_group *group;
    rumor_task_runner *run;
    void *context;
    size_t tasks;
    uint64_t serial;  /* The last that was given to a task. */
    uint64_t changes; /* Grows when something becomes available, or never will. */

    rumor_job job;
    rumor_seat seat;
    uint64_t budget; /* The largest heard of. */
    rumor_round_plan plan;
    rumor_branch branch; /* The plan's. */
    rumor_tree tree, last_tree;
    rumor_turn turn;

    bool has_weights;
    rumor_phase without_donor; /* How it ends if lost weights cannot be replaced; else JOINING. */
    rumor_phase outcome;       /* JOINING until it is over. */
    uint64_t origin_serial;    /* Of the task that hashes untrained weights, or 0. */
    uint64_t expulsions;
    uint64_t found_unlike_in; /* The comparison, by its `admitted_round`; or 0. */

    rumor_work work, counted; /* The latter is what the plan includes. */
    uint64_t offers_met;
    uint64_t clock_ms, clock_read_ms; /* Time spent training. */
    uint64_t waited_ms;               /* The plan's, and what has passed since. */
    uint64_t exchange_ms, last_wait_ms, coding_us, last_coding_us;
    uint64_t stirred_ms, longest_rest_ms; /* Signs of life from the trainer. */
    bool is_stuck;

    uint64_t copies, spared; /* The latter are those that needed no download. */
    uint64_t exchanges;
    double disagreement;

    rumor_server server;
    rumor_remarks remarks;
    rumor_absences absences;
    rumor_admission admission;
    rumor_ending ending;
} rumor_exchange;

/* Takes `model.output`. Without memory the node gives up, since its tasks depend on each other. */
static inline void rumor_submit(rumor_exchange *x, rumor_task model) {
    model.history = x->plan.head.history;
    model.copies = x->copies;
    rumor_task *task = rumor_task_new(&model);
    if (!task) {
        x->outcome = RUMOR_PHASE_STRANDED;
        return;
    }
    x->tasks++;
    x->run(x->context, task);
}

/* A lone member's steps reach the plan only now and then, but count at once. */
static inline rumor_branch rumor_own_branch(const rumor_exchange *x) {
    if (!x->has_weights)
        return (rumor_branch){0};
    rumor_branch branch = x->branch;
    if (x->plan.head.kind == RUMOR_ROUND_SOLO)
        branch.samples += x->work.samples - x->counted.samples;
    return branch;
}

/* An applicant goes on with its own rounds while others need it, since branches that waited for
 * each other's applicants would never move. */
static inline bool rumor_takes_part(const rumor_exchange *x) {
    return x->has_weights && (x->admission.stage == RUMOR_NOT_JOINING ||
                              (x->admission.stage == RUMOR_APPLYING && x->plan.seats.count > 1));
}

/* True once it has waited `duration_ms`. Otherwise it schedules a tick for then. */
static inline bool rumor_has_waited(rumor_exchange *x, uint64_t duration_ms) {
    return rumor_due(x->group, rumor_now_ms(x->group) + rumor_excess(duration_ms, x->waited_ms));
}

static inline bool rumor_is_loop(const rumor_exchange *x) {
    return x->job.traits.regime == RUMOR_REGIME_LOOP;
}
