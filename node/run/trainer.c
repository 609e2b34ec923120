#include "node/run/trainer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "node/run/evaluation.h"
#include "node/run/monitor.h"
#include "node/run/privacy.h"
#include "node/run/result.h"
#include "node/run/stepper.h"

enum { IDLE_MS = 250 };

typedef struct {
    rumor_node *node;
    rumor_checkpointer *checkpointer;
    rumor_view view;
    const rumor_work *work; /* The stepper's. */
    double now_s, trained_s;
    bool warned_of_data, told_of_silence;
    uint64_t saved_sites;

    struct { /* Since the last progress line. */
        double began_s, progress;
    } window;
    double began_s, spoke_s, progress_per_s;
} trainer;

/* The seconds since the last call. */
static double lap(trainer *t) {
    double before_s = t->now_s;
    t->now_s = rumor_seconds();
    return t->now_s - before_s;
}

static void update_figures(trainer *t) {
    rumor_figures *figures = &t->node->figures;
    rumor_standing *standing = &t->node->standing;
    standing->budget = t->view.budget;
    standing->wait_for = t->view.misses_sites ? 0 : t->node->settings.wait_for;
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
    rumor_figures *figures = &t->node->figures;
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
    if (t->node->privacy)
        rumor_privacy_report(t->node->privacy, false);
    rumor_watch_update(t->node->watch, RUMOR_WATCH_PROGRESS, figures);
    open_window(t);
}

static void do_chores(trainer *t) {
    rumor_node *node = t->node;
    rumor_phase phase = t->view.phase;
    bool is_sound = phase != RUMOR_PHASE_COPYING && t->view.has_weights &&
                    t->work->divergences == t->view.seen.divergences;
    if (is_sound && phase != RUMOR_PHASE_SETTLING &&
        rumor_evaluation_is_due(node, phase == RUMOR_PHASE_TRAINING)) {
        update_figures(t);
        rumor_evaluate(node);
        rumor_evaluation_report(node);
    }
    if (is_sound &&
        rumor_checkpointer_is_due(t->checkpointer, t->now_s, t->view.sites > t->saved_sites)) {
        t->saved_sites = t->view.sites;
        update_figures(t);
        rumor_checkpoint checkpoint = rumor_node_describe(node);
        if (checkpoint.cluster.data) /* Or the weights were lost a moment ago. */
            rumor_checkpointer_post(
                t->checkpointer, checkpoint,
                rumor_learner_snapshot(node->learner, RUMOR_STATE_WITH_OPTIMIZER), t->now_s);
    }
    if (phase != RUMOR_PHASE_TRAINING && !t->node->stepper.loss_samples)
        open_window(t);
    else if (t->now_s - t->window.began_s >= 1 || phase != RUMOR_PHASE_TRAINING)
        report_progress(t);
    if (phase != RUMOR_PHASE_TRAINING)
        rumor_watch_update(t->node->watch, RUMOR_WATCH_IDLE, &t->node->figures);
}

static void follow_with_privacy(trainer *t) {
    rumor_privacy_follow(t->node->privacy, &t->view);
    if (t->told_of_silence || !rumor_privacy_is_silent(t->node->privacy))
        return;
    t->told_of_silence = true; /* At once, since the rest of the job may be quick. */
    rumor_watch_update(t->node->watch, RUMOR_WATCH_PROGRESS, &t->node->figures);
}

static void take_orders(trainer *t) {
    rumor_view before = t->view;
    t->view = rumor_peer_poll(t->node->peer, t->work);
    if (t->node->privacy)
        follow_with_privacy(t);
    if (t->view.copies != before.copies)
        t->node->evaluator.is_of_final = false;
    if (t->view.phase == RUMOR_PHASE_SETTLING && before.phase != RUMOR_PHASE_SETTLING &&
        t->view.members > 1)
        rumor_log_say(t->node->log, "training is over; settling on one model");
}

/* An image that has gone bad, or a private site's ledger that cannot be written. */
static rumor_status check_files(const rumor_node *node, rumor_error *err) {
    RUMOR_TRY(rumor_data_check(node->data, err));
    return node->privacy ? rumor_privacy_check(node->privacy, err) : RUMOR_OK;
}

static bool can_go_on(const trainer *t) {
    rumor_error fault;
    const rumor_stepper *stepper = &t->node->stepper;
    return !rumor_phase_is_over(t->view.phase) && !rumor_stepper_keeps_diverging(stepper) &&
           !stepper->device_failed && check_files(t->node, &fault) == RUMOR_OK;
}

static void train(trainer *t) {
    for (take_orders(t); can_go_on(t);) {
        /* Any time in which it should have been computing, and gossip had it do otherwise. */
        bool may_stall = t->work->samples && (t->view.phase == RUMOR_PHASE_TRAINING ||
                                              t->view.phase == RUMOR_PHASE_COPYING);
        lap(t);
        do_chores(t);
        double chores_s = lap(t), scored_s = t->node->evaluator.total_s;
        uint64_t samples = rumor_view_allowance(&t->view, t->work), busy_us = t->work->busy_us;
        if (samples)
            rumor_stepper_step(t->node, samples, rumor_view_fraction(&t->view, t->work),
                               t->view.lr_scale);
        else
            rumor_peer_wait(t->node->peer, IDLE_MS);
        take_orders(t);
        double turn_s = lap(t), busy_s = (double)(t->work->busy_us - busy_us) / 1e6;
        scored_s = t->node->evaluator.total_s - scored_s;
        t->node->figures.stall_s += may_stall ? fmax(0, turn_s - busy_s - scored_s) : 0;
        t->trained_s += may_stall ? chores_s + turn_s : busy_s;
    }
}

static rumor_status train_and_save(trainer *t, rumor_error *err) {
    t->now_s = t->began_s = t->window.began_s = rumor_seconds();
    train(t);
    if (t->node->privacy)
        rumor_privacy_finish(t->node->privacy);
    RUMOR_TRY(rumor_learner_check(t->node->learner, err));
    RUMOR_TRY(check_files(t->node, err));
    rumor_privacy_warn_of_others(t->node);
    lap(t);
    if (t->node->stepper.loss_samples)
        report_progress(t);
    warn_of_data(t);
    update_figures(t);
    if (t->node->figures.train_s > 0)
        t->node->figures.samples_per_s = (double)t->work->samples / t->trained_s;
    t->node->stranded = t->view.phase == RUMOR_PHASE_STRANDED;
    if (t->node->stranded) {
        rumor_log_warn(t->node->log,
                       "the lineage being adopted is gone; going back to the checkpoint");
        return RUMOR_OK;
    }
    if (rumor_phase_is_over(t->view.phase) && t->view.phase != RUMOR_PHASE_DIVERGED) {
        RUMOR_TRY(rumor_node_conclude(t->node, t->checkpointer, &t->view, err));
        return check_files(t->node, err); /* After the last evaluation. */
    }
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
                 .work = &node->stepper.work};
    if (*rumor_learner_economies(node->learner))
        rumor_log_warn(node->log, "%s", rumor_learner_economies(node->learner));
    node->figures = rumor_figures_unknown();
    node->figures.metrics.language = node->job.terms.context;
    rumor_status status = t.checkpointer ? train_and_save(&t, err) : rumor_out_of_memory(err);
    rumor_checkpointer_free(t.checkpointer);
    return status;
}
