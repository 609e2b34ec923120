/* The trainer publishes its summary and hands a copy of its figures to a worker, which does the
 * rest. */
#include "node/run/monitor.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/util.h"
#include "node/run/privacy.h"
#include "node/system/worker.h"
#include "node/watch/dashboard.h"
#include "node/watch/tensorboard.h"

enum { MOST_QUEUED = 256 };

typedef struct {
    rumor_watch_moment moment;
    rumor_figures figures;
    double now_s;
} reading;

struct rumor_watch {
    const rumor_node *node;
    bool wants_board;
    rumor_dashboard *dashboard; /* Or NULL. */
    rumor_worker *worker;
    double posted_s;       /* The trainer's; 0 before the first update. */
    atomic_bool disagrees; /* The worker's finding, for the trainer's summaries. */

    /* The worker's. */
    rumor_diagnosis diagnosis;
    rumor_tensorboard *board;
    bool board_is_failing;
};

static rumor_status write_scalars(rumor_watch *watch, const reading *r, rumor_error *err) {
    const rumor_figures *f = &r->figures;
    const rumor_scalar training[] = {
        {"train/loss", f->loss},
        {"train/lr", f->lr},
        {"train/samples_per_s", f->samples_per_s},
        {"gossip/members", (double)f->members},
        {"gossip/exchanges", (double)f->exchanges},
        {"gossip/disagreement", f->disagreement},
        {"gossip/bytes_sent", (double)f->traffic.sent},
        {"gossip/bytes_received", (double)f->traffic.received},
    };
    const rumor_scalar evaluation[] = {
        {"eval/loss", f->metrics.loss},
        {"eval/accuracy", f->metrics.regression ? NAN : f->metrics.accuracy},
        {"eval/balanced_accuracy", f->metrics.scores.balanced_accuracy},
        {"eval/auc", f->metrics.scores.auc},
        {"eval/rmse", f->metrics.regression ? f->metrics.rmse : NAN},
    };
    if (!watch->board)
        RUMOR_TRY(rumor_tensorboard_open(watch->node->settings.dir, &watch->board, err));
    bool is_eval = r->moment == RUMOR_WATCH_EVAL;
    return rumor_tensorboard_write(watch->board, f->cluster_samples,
                                   is_eval ? evaluation : training,
                                   is_eval ? RUMOR_COUNT(evaluation) : RUMOR_COUNT(training), err);
}

static void write_to_board(rumor_watch *watch, const reading *r) {
    rumor_error err;
    bool failed = write_scalars(watch, r, &err) != RUMOR_OK;
    if (failed && !watch->board_is_failing)
        rumor_log_warn(watch->node->log, "%s; TensorBoard's curves will have a gap", err.message);
    watch->board_is_failing = failed;
}

static void diagnose(rumor_watch *watch, const reading *r, const rumor_cluster_snapshot *snapshot) {
    const rumor_figures *figures = &r->figures;
    const rumor_summary *own = &snapshot->nodes[0].summary;
    const rumor_job_terms *terms = &watch->node->job.terms;
    rumor_symptoms symptoms = {
        .now_s = r->now_s,
        .is_training = own->phase == RUMOR_PHASE_TRAINING,
        /* Gossip has explained a wait for missing sites. */
        .is_waiting = own->phase == RUMOR_PHASE_WAITING && !snapshot->absence.count,
        .step = figures->step,
        .exchanges = figures->exchanges,
        .bytes = figures->traffic.sent + figures->traffic.received,
        .progress = figures->progress,
        .disagreement = figures->disagreement,
        .loss = r->moment == RUMOR_WATCH_PROGRESS ? figures->loss : NAN,
        .untrained_loss = figures->cluster_samples ? NAN : figures->metrics.loss,
        .lr = terms->lr,
        .stall_s = figures->stall_s,
    };
    for (size_t i = 0; i < snapshot->count; i++) {
        rumor_member_state state = snapshot->nodes[i].state;
        if (snapshot->nodes[i].is_relay)
            continue;
        symptoms.members += state == RUMOR_ALIVE || state == RUMOR_SUSPECT;
        symptoms.partners +=
            i && state == RUMOR_ALIVE && snapshot->nodes[i].summary.phase == RUMOR_PHASE_TRAINING;
        symptoms.dead += state == RUMOR_DEAD;
    }
    rumor_diagnose(&watch->diagnosis, &symptoms);
    for (size_t i = 0; i < RUMOR_ALERT_KINDS; i++) {
        bool spoils_result = i == RUMOR_DIVERGING || i == RUMOR_DISAGREEING;
        if (watch->diagnosis.alerts[i].is_new)
            (spoils_result ? rumor_log_doubt : rumor_log_warn)(watch->node->log, "%s",
                                                               watch->diagnosis.alerts[i].advice);
    }
    watch->disagrees = *watch->diagnosis.alerts[RUMOR_DISAGREEING].advice;
}

static void consider(void *context, void *item) {
    rumor_watch *watch = context;
    reading *r = item;
    if (watch->dashboard) /* Its curves go on whether or not a page is open. */
        rumor_peer_watch(watch->node->peer);
    rumor_cluster_snapshot *snapshot = rumor_peer_snapshot(watch->node->peer);
    if (snapshot)
        diagnose(watch, r, snapshot);
    if (snapshot && watch->dashboard)
        rumor_dashboard_record(watch->dashboard, snapshot, watch->node->job.terms.model,
                               watch->diagnosis.alerts);
    if (watch->wants_board && r->moment != RUMOR_WATCH_IDLE)
        write_to_board(watch, r);
    free(snapshot);
    free(r);
}

static void add_class_scores(const rumor_class_scores *scores, rumor_summary *summary) {
    summary->balanced_accuracy = scores->balanced_accuracy;
    summary->auc = scores->auc;
    summary->majority_share = scores->majority_share;
    summary->lowest_recall = scores->lowest_recall;
    summary->held_out = scores->samples;
    for (size_t i = 0; scores->class_count == 2 && i < 2; i++) {
        rumor_class_counts counts = scores->classes[i];
        summary->confusion[2 * i + i] = counts.hits;
        summary->confusion[2 * i + (1 - i)] = counts.samples - counts.hits;
    }
}

static void publish(const rumor_watch *watch, rumor_watch_moment moment, const rumor_figures *f) {
    const rumor_node *node = watch->node;
    bool is_idle = moment == RUMOR_WATCH_IDLE;
    rumor_summary summary = rumor_summary_blank();
    snprintf(summary.device, sizeof summary.device, "%s", rumor_learner_device(node->learner));
    summary.step = f->step;
    summary.samples = f->samples;
    summary.samples_per_s = isnan(f->loss) ? NAN : is_idle ? 0 : f->samples_per_s;
    summary.loss = f->loss;
    summary.lr = f->lr;
    summary.eval_loss = f->metrics.loss;
    summary.accuracy = f->metrics.regression ? NAN : f->metrics.accuracy;
    summary.rmse = f->metrics.regression ? f->metrics.rmse : NAN;
    add_class_scores(&f->metrics.scores, &summary);
    summary.eval_age_s = isnan(f->metrics.loss) ? NAN : rumor_seconds() - f->evaluated_s;
    if (!isnan(f->disagreement) && !is_idle && f->members > 1)
        summary.agreement = watch->disagrees ? RUMOR_AGREEMENT_POOR : RUMOR_AGREEMENT_HEALTHY;
    summary.progress = f->progress;
    summary.seconds_left = is_idle ? NAN : f->seconds_left;
    rumor_privacy_cover_summary(node, &summary);
    rumor_peer_publish(node->peer, &summary);
}

void rumor_watch_update(rumor_watch *watch, rumor_watch_moment moment,
                        const rumor_figures *figures) {
    double now_s = rumor_seconds();
    if (moment == RUMOR_WATCH_IDLE && now_s - watch->posted_s < 1)
        return;
    if (watch->dashboard && watch->posted_s == 0)
        rumor_log_say(watch->node->log, "watch it at http://%s/",
                      rumor_dashboard_address(watch->dashboard));
    watch->posted_s = now_s;
    publish(watch, moment, figures);
    reading *r = malloc(sizeof *r);
    if (!r)
        return;
    *r = (reading){.moment = moment, .figures = *figures, .now_s = now_s};
    if (!rumor_worker_post(watch->worker, r))
        free(r);
}

static rumor_status start(rumor_watch *watch, const rumor_flags *flags, rumor_error *err) {
    const char *where = flags->values[RUMOR_FLAG_HTTP];
    if (where && rumor_dashboard_open(where, watch->node->peer, &watch->dashboard, err) != RUMOR_OK)
        return rumor_flag_blame(flags, RUMOR_FLAG_HTTP, err);
    watch->worker = rumor_worker_new(MOST_QUEUED, consider, watch);
    return watch->worker ? RUMOR_OK : rumor_out_of_memory(err);
}

rumor_status rumor_watch_open(const rumor_flags *flags, const rumor_node *node, rumor_watch **out,
                              rumor_error *err) {
    *out = malloc(sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    **out = (rumor_watch){.node = node, .wants_board = flags->values[RUMOR_FLAG_TENSORBOARD]};
    rumor_status status = start(*out, flags, err);
    if (status != RUMOR_OK) {
        rumor_watch_close(*out);
        *out = NULL;
    }
    return status;
}

void rumor_watch_flush(rumor_watch *watch) {
    rumor_worker_wait(watch->worker);
}

void rumor_watch_close(rumor_watch *watch) {
    if (!watch)
        return;
    rumor_worker_free(watch->worker);
    rumor_dashboard_close(watch->dashboard);
    rumor_tensorboard_close(watch->board);
    free(watch);
}
