/* node/run/monitor.h: all that lets people watch a running node: its summary for other members,
 * the warnings, TensorBoard's file and the HTTP server. The trainer's thread calls these, and never
 * waits for the disk or a client. */
#pragma once

#include "node/run/node.h"
#include "node/run/report.h"

typedef struct rumor_watch rumor_watch;

typedef enum {
    RUMOR_WATCH_PROGRESS, /* `loss` and `samples_per_s` are new. */
    RUMOR_WATCH_EVAL,     /* `metrics` are new. */
    RUMOR_WATCH_IDLE,     /* It is not training. Call as often as is convenient. */
} rumor_watch_moment;

/* Serves --http from now on, and writes nothing yet. Borrows `node`, which must have its peer until
 * the watch is closed. `*out` is NULL after a failure. */
rumor_status rumor_watch_open(const rumor_flags *flags, const rumor_node *node, rumor_watch **out,
                              rumor_error *err);
void rumor_watch_close(rumor_watch *watch); /* Before the node's peer and log. Accepts NULL. */
void rumor_watch_flush(rumor_watch *watch); /* Waits until every update has been considered. */

/* The node must have its log, job and learner by now. */
void rumor_watch_update(rumor_watch *watch, rumor_watch_moment moment,
                        const rumor_figures *figures);
