/* gossip/library/extras.h: what the Python package needs beyond gossip/rumor.h. None of it is part
 * of the installed library. */
#pragma once

#include "gossip/library/journal.h"
#include "gossip/peer/peer.h"
#include "gossip/rumor.h"

/* ---- Gradients, which is what unlike data needs ---- */

/* Call before joining, after `rumor_share_through`, whose context `access` gets too. It reaches a
 * gradient for each averaged weight. */
void rumor_share_gradients(rumor *node, rumor_access_fn *access);

/* Call between the backward pass and the optimizer's step. Where the members' data differ, it waits
 * for their gradients and replaces this node's with the mean. */
rumor_code rumor_average_gradients(rumor *node);

/* ---- Checkpoints ---- */

/* What to keep beside the weights: whose they are, and how far trained. Valid until the next call.
 * Once the node has left it is the last that it had, and before joining it is empty. */
rumor_span rumor_recall(rumor *node);

/* Call before joining, with those bytes. The weights then give way only to more trained ones. */
rumor_code rumor_resume(rumor *node, rumor_span recalled);

/* ---- Watching ---- */

typedef struct {
    rumor_summary summary;
    rumor_view view;
    rumor_traffic traffic;
    uint64_t cluster_steps;
    double mean_loss; /* Of the reports since the last reading; NaN without any. */
    double train_s, stall_s;
} rumor_loop_reading;

/* All are called on the caller's thread, and all but `close` within join, step or settle. */
typedef struct {
    void *context;
    /* `peer` is borrowed until `close`, which follows even if this fails. */
    rumor_status (*open)(void *context, rumor_peer *peer, rumor_error *err);
    void (*close)(void *context);
    /* In place of the log. */
    void (*hear)(void *context, const rumor_journal_line *line);
    /* About once a second, and as the node finishes. Returns the summary's `agreement`. */
    uint64_t (*read)(void *context, const rumor_loop_reading *reading);
} rumor_watcher;

void rumor_on_watch(rumor *node, rumor_watcher watcher); /* Before joining. */
