/* gossip/job.h: what gossip knows of a job, and how it steers the thread that trains. */
#pragma once

#include "gossip/wire/wire.h"

typedef enum {
    RUMOR_BUDGET_EPOCHS,  /* In thousandths of a pass over every site's rows. */
    RUMOR_BUDGET_SAMPLES, /* In samples. */
    RUMOR_BUDGET_TIME,    /* In milliseconds of training. */
    /* The job ends when every live member is done. Its budget starts at 1, and is raised by a
     * member that hears of the end while it is still training. */
    RUMOR_BUDGET_NONE,
} rumor_budget_unit;

typedef enum {
    RUMOR_START_FOUND,  /* The weights are a new initialisation. */
    RUMOR_START_JOIN,   /* The weights will come from members, unless they have just these. */
    RUMOR_START_RESUME, /* The weights were saved along with `memory`. */
} rumor_start;

typedef struct {
    rumor_span description; /* Opaque. Nodes mix only if theirs are equal byte for byte. */
    size_t parameters;
    size_t fixed;   /* The last so many may hold any bits: they are copied, and never averaged. */
    size_t steered; /* The first so many are corrected for drift; see base/trade.h. */
    rumor_budget_unit unit;
    uint64_t budget;         /* The cluster keeps the largest that any member has. */
    uint64_t exchange_every; /* Steps. */
    double time_share; /* If not 0: more steps, where exchanges would take more of their time. */

    /* The rest is this node's own. */
    rumor_start start;
    rumor_span memory;
    uint64_t site;     /* Names its data, so that a restart does not count the rows twice. */
    uint64_t rows;     /* At least 1. */
    uint64_t wait_for; /* Hold the first step until this many members have weights. */
    size_t fragment;   /* Weights per message; 0 for the standard size. Equal on every node. */
} rumor_job;

/* The trainer's totals since the process started. */
typedef struct {
    uint64_t steps, samples, trained_ms;
    double lr;            /* With steered weights: the learning rate, above 0. */
    uint64_t divergences; /* Times that it found its own weights not finite. */
    bool done;            /* With RUMOR_BUDGET_NONE: it will take no more steps. */
} rumor_work;

typedef enum {
    RUMOR_PHASE_JOINING, /* No job yet. */
    RUMOR_PHASE_COPYING, /* Weights are coming from members. */
    RUMOR_PHASE_WAITING, /* For `wait_for` members. */
    RUMOR_PHASE_TRAINING,
    RUMOR_PHASE_SETTLING,
    /* The node has left the cluster, and the weights will not change again. */
    RUMOR_PHASE_FINISHED,  /* They are the cluster's result. */
    RUMOR_PHASE_UNSETTLED, /* The budget is spent, but the result could not be had. */
    RUMOR_PHASE_STOPPED,   /* As asked. */
    RUMOR_PHASE_DIVERGED,  /* They are not finite, and no member has sound ones. */
    RUMOR_PHASE_STRANDED,  /* They were given up for a lineage that then died: resume afresh. */
} rumor_phase;

/* The core's orders for the trainer. They stay safe to follow for any time, so the trainer reads
 * them between steps and need not wait for new ones. */
typedef struct {
    rumor_phase phase;
    bool has_weights;
    uint64_t copies; /* Times that the weights were replaced whole. */
    uint64_t members, exchanges;
    double disagreement; /* NaN before the first exchange. */

    double slowness; /* Steps that the others take for one of this node's; at least 1. */
    double zeal;     /* From 0 to 1: how near its exchanges come to being every few steps. */

    rumor_budget_unit unit;
    uint64_t budget;
    uint64_t goal;            /* The budget in samples, or in milliseconds. */
    rumor_work seen;          /* The work that the next two include. */
    uint64_t cluster_samples; /* As far as this node has heard. */
    uint64_t elapsed_ms;

    bool resting;              /* This site has had its share for now. */
    uint64_t pause_at_samples; /* Start no step at or past this count of own samples. */
    uint64_t pause_at_steps;   /* Nor at or past this count of steps. */
    uint64_t largest_step;
    uint64_t report_at_samples, report_at_steps; /* Tell the core on reaching either. */
} rumor_view;

static inline bool rumor_phase_is_over(rumor_phase phase) {
    return phase >= RUMOR_PHASE_FINISHED;
}

/* These bring a view up to date with the work done since. */
uint64_t rumor_view_cluster_samples(const rumor_view *view, const rumor_work *work);
double rumor_view_fraction(const rumor_view *view, const rumor_work *work); /* Of the budget. */
/* How many samples the next step may take, at most `batch`. 0 means wait. */
uint64_t rumor_view_allowance(const rumor_view *view, const rumor_work *work, uint64_t batch);
/* True if the core should hear of `work` now. */
bool rumor_view_wants_report(const rumor_view *view, const rumor_work *work);
