/* gossip/exchange/job.h: what gossip knows of a job, and how it steers the thread that trains. */
#pragma once

#include "gossip/averaging/task.h"
#include "gossip/wire/summary.h"

typedef enum {
    RUMOR_START_FOUND,  /* The weights are a new initialisation. */
    RUMOR_START_JOIN,   /* The weights will come from members, unless they have just these. */
    RUMOR_START_RESUME, /* The weights were saved along with `memory`. */
} rumor_start;

typedef struct {
    rumor_span description; /* Opaque. Nodes mix only if theirs are equal byte for byte. */
    rumor_traits traits;    /* They must follow from the description. */
    rumor_budget_unit unit;
    uint64_t budget; /* The cluster keeps the largest that any member has. */

    /* The rest is this node's own. */
    rumor_start start;
    rumor_span memory;
    uint64_t site;      /* Names its data, so that a restart does not count the rows twice. */
    uint64_t rows;      /* At least 1. */
    uint64_t batch;     /* Samples in one of its steps; 0 lets the cluster choose. */
    uint64_t wait_for;  /* Hold the first step until this many members have weights. */
    uint64_t held_out;  /* Samples that its store scores the weights on; may be 0. */
    bool has_gradients; /* Its store can share them. */
    bool insists;       /* Go on with `wait_for` members, even if the job needs another site. */
    bool spends_all;    /* Never end the job early for overfitting. */
    bool serves_result; /* If the job has ended, stay a while for sites that may lack the result. */
} rumor_job;

/* The core's orders for the trainer. They stay safe to follow for any time, so the trainer reads
 * them between steps and need not wait for new ones. Gradient rounds need no orders, since their
 * work comes as tasks. */
typedef struct {
    rumor_phase phase;
    bool has_weights;
    bool misses_sites; /* It has told its user that it waits for them. */
    uint64_t copies;   /* Times that the weights were replaced whole. */
    uint64_t sites;    /* That the job has known. When this grows, a checkpoint is due. */
    uint64_t members, exchanges;
    double disagreement; /* NaN before the first exchange. */

    rumor_budget_unit unit;
    uint64_t budget;
    uint64_t goal;            /* The budget in samples, or in milliseconds. */
    rumor_work seen;          /* The work that the next two include. */
    uint64_t cluster_samples; /* As far as this node has heard. */
    double spent;             /* Of the goal, with a guess at the others' local steps... */
    double spent_per_sample;  /* ...and what each own sample adds to it. */

    uint64_t step_samples; /* In the trainer's own steps; 0 if it is to take none. */
    double lr_scale;
    uint64_t pause_at_samples, pause_at_steps; /* Start no step at or past either. */
    uint64_t report_at_steps;                  /* Tell the core on reaching this, or a pause. */

    /* For a loop. */
    bool may_overrun;     /* It need not pause for long. */
    bool wants_gradients; /* It is to offer them before its next step... */
    uint64_t offers_met;  /* ...and wait until this counts that offer. */
} rumor_view;

/* Takes the task, which must come back once run, in order. */
typedef void rumor_task_runner(void *context, rumor_task *task);

/* The job's sites, and what it has come to. One allocation: release it with `free`. */
typedef struct {
    bool has_ended;
    bool is_cut_short;   /* It has ended for lack of a site, and can be resumed. */
    bool has_overfitted; /* It has ended early because the model overfits. */
    bool prefers_best;   /* The best weights are older than the last, and are the result. */
    double progress, best_progress;
    size_t count;
    rumor_site sites[];
} rumor_roll;

/* These bring a view up to date with the work done since. */
uint64_t rumor_view_cluster_samples(const rumor_view *view, const rumor_work *work);
double rumor_view_fraction(const rumor_view *view, const rumor_work *work); /* Of the budget. */
/* How many samples the trainer's next step takes. 0 means wait. */
uint64_t rumor_view_allowance(const rumor_view *view, const rumor_work *work);
/* True if the core should hear of `work` now. */
bool rumor_view_wants_report(const rumor_view *view, const rumor_work *work);
