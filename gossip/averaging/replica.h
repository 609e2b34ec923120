/* gossip/averaging/replica.h: one member's copy of the model, and the rule's arithmetic on it. It
 * belongs to the thread that trains. */
#pragma once

#include "gossip/averaging/task.h"

/* The one way to a trainer's arrays, wherever they are. */
typedef struct {
    void *context;
    /* Copies up to RUMOR_FRAGMENT values into `values`, or out of them. False if it cannot. */
    bool (*access)(void *context, rumor_array array, size_t offset, size_t count, float *values,
                   bool writing);
    /* Called just before another lineage replaces the weights. */
    void (*retire)(void *context);

    /* A loop has none of these. `gradient` is false if the loss is not finite. */
    bool (*gradient)(void *context, uint64_t samples);
    void (*update)(void *context, double progress, double lr_scale);
    void (*reset_optimizer)(void *context, double progress);
    /* The mean loss on the held-out samples. `task` is NULL if the weights are old ones. */
    double (*score)(void *context, const rumor_task *task);
} rumor_store;

typedef struct rumor_replica rumor_replica;

/* NULL without memory. It takes at most two copies of the weights, and none until it needs them. */
rumor_replica *rumor_replica_new(const rumor_traits *traits, const rumor_store *store);
void rumor_replica_free(rumor_replica *replica); /* Accepts NULL. */

/* Fills in the task's results, but for `work` and `coding_us`. */
void rumor_replica_run(rumor_replica *replica, rumor_task *task);
