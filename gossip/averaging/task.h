/* gossip/averaging/task.h: work on the weights. The protocol never touches them: it hands out
 * tasks, the thread that trains runs them in order between steps, and they go back. */
#pragma once

#include "gossip/averaging/schedule.h"
#include "gossip/wire/route.h"

enum { RUMOR_FRAGMENT = 32768 }; /* Values that are read, written or sent at once. */

/* The trainer's totals since the process started. */
typedef struct {
    uint64_t steps, samples;
    uint64_t busy_us;     /* Spent on those. */
    uint64_t divergences; /* Times that it found its own weights not finite. */
    /* Only in a loop: */
    uint64_t offers; /* Times that it had gradients to share. */
    bool done;       /* It will take no more steps. */
} rumor_work;

typedef enum { RUMOR_WEIGHTS, RUMOR_GRADIENTS, RUMOR_OPTIMIZER, RUMOR_BEST_WEIGHTS } rumor_array;

/* x is the weights that this member trains, and the shared ones are what local rounds agree on. */
typedef enum {
    RUMOR_TASK_CONTRIBUTE, /* Codes this member's delta. */
    RUMOR_TASK_MERGE,      /* Codes the weighted sum of `inputs`. */
    RUMOR_TASK_APPLY,      /* Takes the round's step with that sum. */
    RUMOR_TASK_BRANCH,     /* shared = x, as local rounds begin. */
    RUMOR_TASK_RETURN,     /* x = shared, as they end. */
    RUMOR_TASK_RESET,      /* Clears the optimizer's state. */
    RUMOR_TASK_SCORE,      /* Gives the held-out loss of the shared weights. */
    RUMOR_TASK_KEEP,       /* The best weights = the shared ones. */
    RUMOR_TASK_READ,       /* output = a fragment of an array */
    RUMOR_TASK_WRITE,      /* The reverse. */
    RUMOR_TASK_DIGEST,     /* digest = hash(x) */
    RUMOR_TASK_LIST_FIXED, /* output = a digest of each of `count` fragments; 0 unless all fixed */
    RUMOR_TASK_RETIRE,     /* The last chance to keep x before another lineage replaces it. */
} rumor_task_kind;

typedef struct rumor_task {
    struct rumor_task *next; /* For whoever queues it. */
    rumor_task_kind kind;
    double progress;          /* Of the budget: for APPLY, RESET and SCORE. */
    uint64_t cluster_samples; /* For SCORE. */
    bool from_shared;         /* The shared weights are not x. */
    bool with_best;           /* SCORE and DIGEST cover the best weights too. */

    /* The first three kinds. */
    bool is_gradient;   /* Or else the round is a local one. */
    bool restarts_skew; /* The members have changed, so the data is compared afresh. */
    rumor_orders orders;
    size_t input_count;
    rumor_delta *inputs[RUMOR_MOST_DELTAS];
    float weights[RUMOR_MOST_DELTAS];
    rumor_delta *own; /* APPLY: what this member sent, or NULL. */

    /* READ and WRITE. No bytes stand for zeros. */
    rumor_array array;
    size_t offset, count;
    uint64_t held; /* The digest of the asker's fragment, or 0. */

    /* The protocol's notes. */
    uint64_t history, copies, serial, peer, chunk;
    rumor_route reply;

    /* Results. */
    bool failed; /* The weights or gradients were not finite, or could not be reached. */
    bool met_malformed;
    bool is_held; /* The asker has this fragment, so there are no bytes. WRITE is told so too. */
    char *output;
    size_t output_size;
    double norm;
    rumor_fingerprint fingerprint;
    bool is_unlike;
    rumor_signature signature;
    double loss, best_loss;
    uint64_t digest;
    rumor_work work;    /* As the task ended. */
    uint64_t coding_us; /* Its time, less what `work` counts. */
} rumor_task;

/* Takes `output`, and holds the deltas. NULL without memory. */
rumor_task *rumor_task_new(const rumor_task *model);
void rumor_task_free(rumor_task *task);

static inline bool rumor_task_may_take_long(const rumor_task *task) {
    return task->kind == RUMOR_TASK_CONTRIBUTE || task->kind == RUMOR_TASK_SCORE;
}

/* First in, first out. All zeros is empty. */
typedef struct {
    rumor_task *first, *last;
} rumor_task_queue;

void rumor_task_push(rumor_task_queue *queue, rumor_task *task);
rumor_task *rumor_task_pop(rumor_task_queue *queue); /* NULL if empty. */
void rumor_task_move_all(rumor_task_queue *from, rumor_task_queue *to);
void rumor_task_free_all(rumor_task_queue *queue);
