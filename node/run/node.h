/* node/run/node.h: one running node, where gossip/ meets model/. launch.c sets it up and trainer.c
 * drives it, both on the main thread; the peer's loop thread uses only `log` and `job`. */
#pragma once

#include "gossip/peer/peer.h"
#include "node/run/report.h"
#include "node/settings/settings.h"
#include "node/store/checkpoints.h"

/* What its steps add up to. */
typedef struct {
    rumor_work work;
    double lr; /* Of the last step. */
    double loss_sum;
    uint64_t loss_samples; /* Whoever reads these two clears them. */
    uint64_t rewarm_steps; /* That are left since the optimizer was cleared. */
    uint64_t diverged_at_step, relapses;
    bool device_failed;
} rumor_stepper;

/* The timing and state of evaluations. */
typedef struct {
    bool has_reported;
    double reported_s, reported_at_progress;
    double took_s, total_s; /* The last one, and all. */
    double untrained_loss;  /* 0 unless it was seen. */
    bool is_of_final;       /* The node's metrics are those of the job's final round... */
    uint64_t step;          /* ...which came after so many steps. */
} rumor_evaluator;

typedef struct {
    rumor_settings settings;
    rumor_log *log;
    rumor_data *data;
    rumor_node_job job;
    rumor_pretrained pretrained;
    bool has_base_file[RUMOR_HUB_MOST_FILES]; /* Checked and on offer, in the job's order. */
    rumor_learner *learner;
    struct rumor_privacy *privacy; /* NULL without differential privacy. */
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

/* Renames a file that is in the way, if there is one, and says so. */
rumor_status rumor_node_set_aside(rumor_node *node, const char *path, rumor_error *err);
/* Writes the present weights as a model file. `hash` may be NULL. */
rumor_status rumor_node_save_model(rumor_node *node, const char *path, rumor_hash *hash,
                                   rumor_error *err);
/* Its checkpoint but for the tensors. The caller frees `cluster`, which is NULL without weights. */
rumor_checkpoint rumor_node_describe(rumor_node *node);
