#include "node/run/report.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "model/compute/gpu/devices.h"

enum { LINE = 1024 };

rumor_figures rumor_figures_unknown(void) {
    return (rumor_figures){
        .members = 1,
        .loss = NAN,
        .disagreement = NAN,
        .seconds_left = NAN,
        .metrics = {.loss = NAN, .accuracy = NAN, .scores = rumor_class_scores_unknown()}};
}

static const char *or_null(const char *text) {
    return text && *text ? text : NULL;
}

void rumor_report_start(rumor_log *log, const rumor_peer *peer, const rumor_learner *learner) {
    char line[LINE] = "";
    const char *listen = rumor_peer_listen(peer);
    size_t parameters = learner ? rumor_learner_parameters(learner) : 0;
    rumor_text_append(line, LINE, "%s%s; ", *listen ? "listening on " : "dialling out only",
                      listen);
    if (learner)
        rumor_text_append(line, LINE, "%zu parameters on %s (%s)", parameters,
                          rumor_learner_device(learner), rumor_learner_details(learner));
    else
        rumor_text_append(line, LINE, "relaying until stopped");
    rumor_log_write(log, "start",
                    json_pack("{ss? ss? ss? sI}", "listen", or_null(listen), "address",
                              or_null(rumor_peer_address(peer)), "device",
                              learner ? rumor_learner_device(learner) : NULL, "parameters",
                              (json_int_t)parameters),
                    line);
    if (!learner)
        return;
    const rumor_device_choice *choice = rumor_learner_choice(learner);
    if (*choice->reason)
        rumor_log_say(log, "%s", choice->reason);
    if (*choice->warning)
        rumor_log_warn(log, "%s", choice->warning);
}

static void report_member(rumor_log *log, const rumor_notice *notice) {
    static const char *const states[] = {"alive", "suspect", "dead", "left"};
    static const char *const phrases[] = {"is alive", "is not answering", "is dead", "has left"};
    char line[LINE];
    snprintf(line, sizeof line, "%s (%s) %s; %" PRIu64 " member%s", notice->name,
             *notice->address ? notice->address : "dial-out only", phrases[notice->state],
             notice->members, notice->members == 1 ? "" : "s");
    rumor_log_write(log, "member",
                    json_pack("{so ss? ss sI}", "peer", rumor_json_text(notice->name), "address",
                              *notice->address ? notice->address : NULL, "state",
                              states[notice->state], "members", (json_int_t)notice->members),
                    line);
}

/* `rumor status --watch` and the demo read all the time, so people are not told of that. */
static void report_reader(rumor_log *log, const rumor_notice *notice) {
    bool of_files = notice->deed == RUMOR_DEED_READ_FILES;
    rumor_log_write(log, "read",
                    json_pack("{so ss? ss}", "peer",
                              *notice->name ? rumor_json_text(notice->name) : json_null(),
                              "address", or_null(notice->address), "what",
                              of_files ? "files" : "status"),
                    of_files ? notice->text : NULL);
}

void rumor_report_notice(rumor_log *log, const rumor_notice *notice) {
    if (notice->kind == RUMOR_NOTICE_MEMBER)
        report_member(log, notice);
    else if (notice->deed == RUMOR_DEED_REVOKED)
        rumor_log_write(log, "revoked", json_pack("{so}", "peer", rumor_json_text(notice->name)),
                        notice->text);
    else if (notice->deed)
        report_reader(log, notice);
    else if (notice->kind == RUMOR_NOTICE_DOUBT)
        rumor_log_doubt(log, "%s", notice->text);
    else if (notice->kind == RUMOR_NOTICE_WARNING)
        rumor_log_warn(log, "%s", notice->text);
    else
        rumor_log_say(log, "%s", notice->text);
}

void rumor_report_error(rumor_log *log, const rumor_error *err) {
    rumor_log_write(log, "error", json_pack("{so}", "message", rumor_json_text(err->message)),
                    NULL);
}

void rumor_report_relay_done(rumor_log *log, rumor_traffic traffic) {
    char line[LINE];
    snprintf(line, sizeof line, "stopped, after sending %.1f MB", (double)traffic.sent / 1e6);
    rumor_log_write(log, "done",
                    json_pack("{ss sI sI}", "reason", "stopped", "bytes_sent",
                              (json_int_t)traffic.sent, "bytes_received",
                              (json_int_t)traffic.received),
                    line);
}

static json_t *progress_fields(const rumor_figures *figures) {
    // clang-format off
    return json_pack("{sI sI sI so so so so sI sI so sI sI}",
        "step", (json_int_t)figures->step,
        "samples", (json_int_t)figures->samples,
        "cluster_samples", (json_int_t)figures->cluster_samples,
        "progress", rumor_json_number(figures->progress),
        "loss", rumor_json_number(figures->loss),
        "lr", rumor_json_number(figures->lr),
        "samples_per_s", rumor_json_number(figures->samples_per_s),
        "members", (json_int_t)figures->members,
        "exchanges", (json_int_t)figures->exchanges,
        "disagreement", rumor_json_number(figures->disagreement),
        "bytes_sent", (json_int_t)figures->traffic.sent,
        "bytes_received", (json_int_t)figures->traffic.received);
    // clang-format on
}

static json_t *eval_fields(const rumor_figures *figures) {
    const rumor_metrics *metrics = &figures->metrics;
    json_t *fields = json_pack("{sI sI so}", "step", (json_int_t)figures->step, "cluster_samples",
                               (json_int_t)figures->cluster_samples, "eval_loss",
                               rumor_json_number(metrics->loss));
    if (metrics->regression)
        json_object_set_new(fields, "rmse", rumor_json_number(metrics->rmse));
    else if (!metrics->language)
        json_object_update_new(fields,
                               json_pack("{so so so}", "accuracy",
                                         rumor_json_number(metrics->accuracy), "balanced_accuracy",
                                         rumor_json_number(metrics->scores.balanced_accuracy),
                                         "auc", rumor_json_number(metrics->scores.auc)));
    return fields;
}

static void append_time_left(char *line, double seconds) {
    if (!(seconds < 1e7))
        return;
    unsigned whole = (unsigned)ceil(seconds);
    if (whole >= 3600)
        rumor_text_append(line, LINE, "  %uh%02um left", whole / 3600, whole / 60 % 60);
    else
        rumor_text_append(line, LINE, "  %u:%02u left", whole / 60, whole % 60);
}

static void append_bar(char *line, double progress) {
    enum { WIDTH = 10 };
    int filled = (int)(progress * WIDTH);
    rumor_text_append(line, LINE, "[%.*s%*s] ", filled, "################", WIDTH - filled, "");
}

void rumor_report_progress(rumor_log *log, const rumor_figures *figures, bool aloud) {
    bool as_bar = rumor_log_has_status_line(log);
    char line[LINE] = "";
    if (as_bar)
        append_bar(line, figures->progress);
    rumor_text_append(line, LINE, "%5.1f%%", 100 * figures->progress);
    if (as_bar)
        append_time_left(line, figures->seconds_left);
    else
        rumor_text_append(line, LINE, "  step %-7" PRIu64, figures->step);
    if (!isnan(figures->loss))
        rumor_text_append(line, LINE, as_bar ? "  loss %.4f" : "  loss      %6.4f", figures->loss);
    rumor_text_append(line, LINE, "  %6.*f samples/s  members %" PRIu64,
                      figures->samples_per_s < 100 ? 2 : 0, figures->samples_per_s,
                      figures->members);
    if (!isnan(figures->disagreement))
        rumor_text_append(line, LINE, "  disagreement %.4f", figures->disagreement);
    if (as_bar)
        rumor_log_status_line(log, line);
    else
        append_time_left(line, figures->seconds_left);
    rumor_log_write(log, "progress", progress_fields(figures), aloud && !as_bar ? line : NULL);
}

void rumor_report_eval(rumor_log *log, const rumor_figures *figures) {
    char line[LINE];
    snprintf(line, sizeof line, "%5.1f%%  step %-7" PRIu64 "  eval loss %6.4f",
             100 * figures->progress, figures->step, figures->metrics.loss);
    if (figures->metrics.regression)
        rumor_text_append(line, LINE, "  rmse %.4g", figures->metrics.rmse);
    else if (figures->metrics.language)
        rumor_text_append(line, LINE, "  perplexity %.2f", exp(figures->metrics.loss));
    else
        rumor_text_append(line, LINE, "  accuracy %5.2f%%", 100 * figures->metrics.accuracy);
    if (!isnan(figures->metrics.scores.auc))
        rumor_text_append(line, LINE, "  balanced %5.2f%%  auc %.4f",
                          100 * figures->metrics.scores.balanced_accuracy,
                          figures->metrics.scores.auc);
    rumor_log_write(log, "eval", eval_fields(figures), line);
}

static json_t *missing_sites(const rumor_roll *roll) {
    json_t *names = json_array();
    for (size_t i = 0; roll && i < roll->count; i++)
        if (roll->sites[i].flags & RUMOR_SITE_AWAY)
            json_array_append_new(names, rumor_json_text(roll->sites[i].name));
    return names;
}

void rumor_report_done(rumor_log *log, const rumor_figures *figures, const rumor_end *end) {
    char line[LINE];
    if (end->model_hash)
        snprintf(line, sizeof line, "%s: model %.12s is in %.900s", end->reason, end->model_hash,
                 end->path);
    else
        snprintf(line, sizeof line, "%s before it had weights to save", end->reason);
    json_t *fields = progress_fields(figures);
    json_object_update_new(fields, eval_fields(figures));
    // clang-format off
    json_object_update_new(fields, json_pack("{ss ss? sf sf so so}",
        "reason", end->reason,
        "model_hash", end->model_hash,
        "train_seconds", figures->train_s,
        "stall_seconds", figures->stall_s,
        "missing_sites", missing_sites(end->roll),
        "kept_progress", rumor_json_number(end->kept_progress)));
    // clang-format on
    rumor_log_write(log, "done", fields, line);
}
