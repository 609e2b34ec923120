/* node/run/node.h: one running node, where gossip/ meets model/. run.c sets it up and trainer.c
 * drives it, both on the main thread; the peer's loop thread uses only `log` and `job`. */
#pragma once

#include "gossip/peer.h"
#include "node/run/evaluation.h"
#include "node/run/report.h"
#include "node/run/stepper.h"
#include "node/settings/settings.h"
#include "node/store/checkpoints.h"

typedef struct rumor_node {
    rumor_settings settings;
    rumor_log *log;
    rumor_data *data;
    rumor_node_job job;
    rumor_pretrained pretrained;
    bool has_base_file[RUMOR_HUB_MOST_FILES]; /* Checked and on offer, in the job's order. */
    rumor_learner *learner;
    rumor_stepper stepper;
    rumor_evaluator evaluator;
    rumor_figures figures;
    rumor_traits traits;
    uint64_t batch; /* Samples in its own steps; 0 if gossip chooses them. */
    rumor_peer *peer;
    struct rumor_watch *watch;
    rumor_standing standing;
    bool was_finished; /* It runs only to serve the result, or to save it anew. */
    bool stranded;     /* Training ended so that it can be resumed from the checkpoint. */
} rumor_node;

/* Trains until the job ends or the node is stopped, then saves. */
rumor_status rumor_node_train(rumor_node *node, rumor_error *err);
/* Its checkpoint but for the tensors. The caller frees `cluster`, which is NULL without weights. */
rumor_checkpoint rumor_node_describe(rumor_node *node);
/* Saves and reports, once `view` says that the node has left the cluster. */
rumor_status rumor_node_conclude(rumor_node *node, rumor_checkpointer *checkpointer,
                                 const rumor_view *view, rumor_error *err);
/* Ends the log of a node that was stopped before it had a job. */
void rumor_node_report_idle_stop(rumor_node *node);
/* Renames a file that is in the way, if there is one, and says so. */
rumor_status rumor_node_set_aside(rumor_node *node, const char *path, rumor_error *err);
/* Writes the present weights as a model file. `hash` may be NULL. */
rumor_status rumor_node_save_model(rumor_node *node, const char *path, rumor_hash *hash,
                                   rumor_error *err);
