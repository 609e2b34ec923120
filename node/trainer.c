/* The training loop. Between steps it runs gossip's tasks, and now and then it reports,
 * evaluates and checkpoints. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "node/clock.h"
#include "node/export.h"
#include "node/files.h"
#include "node/node.h"
#include "node/report.h"
#include "node/watch/watch.h"

enum {
    IDLE_MS = 250,
    /* Evaluation comes at every tenth of the job and at least once a minute, but never takes more
     * than a tenth of the time. */
    EVALS = 10,
    EVAL_EVERY_S = 60,
    EVAL_IDLE_TIMES = 9,
    /* A language model's held-out text could take hours, so it is scored on an even spread of its
     * samples: what a CPU does in some seconds. */
    EVAL_GFLOP = 400,
    FEWEST_EVAL_SAMPLES = 16,
};

typedef struct {
    rumor_node *node;
    rumor_checkpointer *checkpointer;
    rumor_view view;
    const rumor_work *work; /* The stepper's. */
    rumor_figures figures;
    double now_s, trained_s;
    bool warned_of_data;

    struct { /* Since the last progress line. */
        double began_s, progress;
    } window;
    double began_s, spoke_s, progress_per_s;
    bool has_evaluated;
    double evaluated_s, eval_took_s, evaluated_at_progress;
} trainer;

static const rumor_figures unknown_figures = {.members = 1,
                                              .loss = NAN,
                                              .disagreement = NAN,
                                              .seconds_left = NAN,
                                              .metrics = {.loss = NAN, .accuracy = NAN}};

/* The seconds since the last call. */
static double lap(trainer *t) {
    double before_s = t->now_s;
    t->now_s = rumor_seconds();
    return t->now_s - before_s;
}

static void update_figures(trainer *t) {
    rumor_figures *figures = &t->figures;
    rumor_standing *standing = &t->node->standing;
    standing->budget = t->view.budget;
    if (t->view.phase == RUMOR_PHASE_TRAINING)
        standing->members = t->view.members;
    standing->cluster_samples = rumor_view_cluster_samples(&t->view, t->work);
    figures->lr = t->node->stepper.lr;
    figures->train_s = (double)t->work->busy_us / 1e6;
    figures->step = standing->step;
    figures->samples = standing->samples;
    figures->cluster_samples = standing->cluster_samples;
    /* The fraction falls when a site joins or the budget grows; progress then waits for it. */
    figures->progress = fmax(figures->progress, rumor_view_fraction(&t->view, t->work));
    figures->members = t->view.members;
    figures->exchanges = t->view.exchanges;
    figures->disagreement = t->view.disagreement;
    figures->traffic = rumor_peer_traffic(t->node->peer);
}

static void open_window(trainer *t) {
    t->window.began_s = t->now_s;
    t->node->stepper.loss_sum = 0;
    t->node->stepper.loss_samples = 0;
    t->window.progress = rumor_view_fraction(&t->view, t->work);
}

static void warn_of_data(trainer *t) {
    const char *warning = rumor_data_late_warning(t->node->data);
    if (warning && !t->warned_of_data)
        rumor_log_warn(t->node->log, "%s", warning);
    t->warned_of_data = warning != NULL;
}

static void report_progress(trainer *t) {
    rumor_figures *figures = &t->figures;
    double seconds = t->now_s - t->window.began_s,
           fraction = rumor_view_fraction(&t->view, t->work);
    warn_of_data(t);
    update_figures(t);
    if (t->node->stepper.loss_samples)
        figures->loss = t->node->stepper.loss_sum / (double)t->node->stepper.loss_samples;
    figures->samples_per_s = (double)t->node->stepper.loss_samples / seconds;
    double rate = fmax(0, fraction - t->window.progress) / seconds;
    t->progress_per_s += (rate - t->progress_per_s) / (t->progress_per_s > 0 ? 8 : 1);
    figures->seconds_left = (1 - fraction) / t->progress_per_s;

    /* Lines for people thin out from one a second to two a minute. */
    bool aloud = t->now_s - t->spoke_s >= fmin(30, (t->now_s - t->began_s) / 20);
    if (aloud)
        t->spoke_s = t->now_s;
    rumor_report_progress(t->node->log, figures, aloud);
    rumor_watch_update(t->node->watch, RUMOR_WATCH_PROGRESS, figures);
    open_window(t);
}

static bool eval_is_due(const trainer *t) {
    double since_s = t->now_s - t->evaluated_s, fraction = rumor_view_fraction(&t->view, t->work);
    bool next_tenth =
        floor(fraction * EVALS) > floor(t->evaluated_at_progress * EVALS) && fraction < 1;
    return !t->has_evaluated ||
           (t->view.phase == RUMOR_PHASE_TRAINING && since_s >= EVAL_IDLE_TIMES * t->eval_took_s &&
            (next_tenth || since_s >= EVAL_EVERY_S));
}

static size_t most_eval_samples(const rumor_node *node) {
    uint64_t context = node->job.terms.context, weights = 0;
    if (!context)
        return SIZE_MAX;
    rumor_layer_info layer;
    for (size_t i = 0; rumor_learner_layer(node->learner, i, &layer); i++)
        weights += layer.parameters;
    return rumor_max(FEWEST_EVAL_SAMPLES,
                     EVAL_GFLOP * UINT64_C(1000000000) / (2 * weights * context + 1));
}

static void evaluate(trainer *t) {
    update_figures(t);
    t->figures.metrics =
        rumor_learner_evaluate_some(t->node->learner, t->node->data, most_eval_samples(t->node));
    warn_of_data(t);
    if (rumor_data_eval_count(t->node->data))
        rumor_report_eval(t->node->log, &t->figures);
    rumor_watch_update(t->node->watch, RUMOR_WATCH_EVAL, &t->figures);
    t->has_evaluated = true;
    t->evaluated_s = rumor_seconds();
    t->eval_took_s = t->evaluated_s - t->now_s;
    t->evaluated_at_progress = rumor_view_fraction(&t->view, t->work);
}

static rumor_checkpoint describe_checkpoint(trainer *t) {
    update_figures(t);
    rumor_checkpoint checkpoint = {.job = t->node->job.text, .standing = t->node->standing};
    checkpoint.cluster.data = rumor_peer_memory(t->node->peer, &checkpoint.cluster.size);
    return checkpoint;
}

static void do_chores(trainer *t) {
    rumor_phase phase = t->view.phase;
    bool is_sound = phase != RUMOR_PHASE_COPYING && t->view.has_weights &&
                    t->work->divergences == t->view.seen.divergences;
    if (is_sound && phase != RUMOR_PHASE_SETTLING && eval_is_due(t))
        evaluate(t);
    if (is_sound && rumor_checkpointer_is_due(t->checkpointer, t->now_s)) {
        rumor_checkpoint checkpoint = describe_checkpoint(t);
        if (checkpoint.cluster.data) /* Or the weights were lost a moment ago. */
            rumor_checkpointer_post(
                t->checkpointer, checkpoint,
                rumor_learner_snapshot(t->node->learner, RUMOR_STATE_WITH_OPTIMIZER), t->now_s);
    }
    if (phase != RUMOR_PHASE_TRAINING && !t->node->stepper.loss_samples)
        open_window(t);
    else if (t->now_s - t->window.began_s >= 1 || phase != RUMOR_PHASE_TRAINING)
        report_progress(t);
    if (phase != RUMOR_PHASE_TRAINING)
        rumor_watch_update(t->node->watch, RUMOR_WATCH_IDLE, &t->figures);
}

static void take_orders(trainer *t) {
    rumor_view before = t->view;
    t->view = rumor_peer_poll(t->node->peer, t->work);
    if (t->view.phase == RUMOR_PHASE_SETTLING && before.phase != RUMOR_PHASE_SETTLING &&
        t->view.members > 1)
        rumor_log_say(t->node->log, "the budget is spent; settling on one model");
}

static bool can_go_on(const trainer *t) {
    const rumor_stepper *stepper = &t->node->stepper;
    return !rumor_phase_is_over(t->view.phase) && !rumor_stepper_keeps_diverging(stepper) &&
           !stepper->device_failed;
}

static void train(trainer *t) {
    for (take_orders(t); can_go_on(t);) {
        /* Any time in which it should have been computing, and gossip had it do otherwise. */
        bool may_stall = t->work->samples && (t->view.phase == RUMOR_PHASE_TRAINING ||
                                              t->view.phase == RUMOR_PHASE_COPYING);
        lap(t);
        do_chores(t);
        double chores_s = lap(t);
        uint64_t samples = rumor_view_allowance(&t->view, t->work), busy_us = t->work->busy_us;
        if (samples)
            rumor_stepper_step(t->node, samples, rumor_view_fraction(&t->view, t->work),
                               t->view.lr_scale);
        else
            rumor_peer_wait(t->node->peer, IDLE_MS);
        take_orders(t);
        double turn_s = lap(t), busy_s = (double)(t->work->busy_us - busy_us) / 1e6;
        t->figures.stall_s += may_stall ? fmax(0, turn_s - busy_s) : 0;
        t->trained_s += may_stall ? chores_s + turn_s : busy_s;
    }
}

rumor_status rumor_node_save_model(rumor_node *node, const char *path, rumor_hash *hash,
                                   rumor_error *err) {
    rumor_snapshot *weights = rumor_learner_snapshot(node->learner, RUMOR_STATE_WEIGHTS);
    if (!weights) {
        RUMOR_TRY(rumor_learner_check(node->learner, err));
        return rumor_out_of_memory(err);
    }
    if (hash)
        *hash = rumor_model_hash(weights);
    rumor_status status = rumor_model_write(path, weights, node->job.text, err);
    free(weights);
    return status;
}

void rumor_node_report_idle_stop(rumor_node *node) {
    rumor_report_done(node->log, &unknown_figures, "stopped", NULL, NULL);
}

static rumor_status save_and_report(trainer *t, rumor_error *err) {
    rumor_node *node = t->node;
    rumor_phase phase = t->view.phase;
    const char *reason = phase == RUMOR_PHASE_FINISHED  ? "finished"
                         : phase == RUMOR_PHASE_STOPPED ? "stopped"
                                                        : "unsettled";
    if (phase != RUMOR_PHASE_STOPPED)
        t->figures.progress = 1;
    if (phase == RUMOR_PHASE_UNSETTLED)
        rumor_log_warn(
            node->log,
            "the cluster's result could not be fetched, so other nodes' models may differ");
    if (!t->view.has_weights) {
        update_figures(t);
        rumor_report_done(node->log, &t->figures, reason, NULL, NULL);
        return phase == RUMOR_PHASE_STOPPED
                   ? RUMOR_OK
                   : rumor_fail(err, RUMOR_FAILED, "no member gave this node any weights");
    }
    /* The model goes first: a checkpoint that says "finished" promises that it is there. If it
     * cannot be written, the checkpoint may still be. */
    rumor_hash hash;
    rumor_error second;
    rumor_path path = rumor_model_path(node->settings.dir);
    rumor_status status = rumor_node_save_model(node, path.text, &hash, err);
    if (status == RUMOR_OK)
        status = rumor_export(node, err);
    node->standing.finished = phase == RUMOR_PHASE_FINISHED && status == RUMOR_OK;
    if (rumor_checkpointer_finish(t->checkpointer, describe_checkpoint(t),
                                  rumor_learner_snapshot(node->learner, RUMOR_STATE_WITH_OPTIMIZER),
                                  &second) != RUMOR_OK)
        rumor_log_warn(node->log, "%s; a restart would resume from the last good checkpoint",
                       second.message);
    RUMOR_TRY(status);
    evaluate(t);
    if (t->figures.train_s > 0)
        t->figures.samples_per_s = (double)t->work->samples / t->trained_s;
    rumor_report_done(node->log, &t->figures, reason, hash.text, path.text);
    return RUMOR_OK;
}

static rumor_status train_and_save(trainer *t, rumor_error *err) {
    t->now_s = t->began_s = t->window.began_s = rumor_seconds();
    train(t);
    RUMOR_TRY(rumor_learner_check(t->node->learner, err));
    lap(t);
    if (t->node->stepper.loss_samples)
        report_progress(t);
    t->node->stranded = t->view.phase == RUMOR_PHASE_STRANDED;
    if (t->node->stranded) {
        rumor_log_warn(t->node->log,
                       "the lineage being adopted is gone; going back to the checkpoint");
        return RUMOR_OK;
    }
    if (rumor_phase_is_over(t->view.phase) && t->view.phase != RUMOR_PHASE_DIVERGED)
        return save_and_report(t, err);
    return rumor_fail(
        err, RUMOR_FAILED,
        "training diverged at step %" PRIu64 " and %s; try a lower --lr than %g, in a new --dir",
        t->node->standing.step,
        rumor_stepper_keeps_diverging(&t->node->stepper) ? "keeps doing so"
                                                         : "no member has sound weights",
        t->node->job.terms.lr);
}

rumor_status rumor_node_train(rumor_node *node, rumor_error *err) {
    trainer t = {.node = node,
                 .checkpointer = rumor_checkpointer_new(node->settings.dir, node->log),
                 .work = &node->stepper.work,
                 .figures = unknown_figures};
    t.figures.metrics.language = node->job.terms.context;
    rumor_status status = t.checkpointer ? train_and_save(&t, err) : rumor_out_of_memory(err);
    rumor_checkpointer_free(t.checkpointer);
    return status;
}
