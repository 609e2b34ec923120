#include "python/watch.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* A loop has no budget, so its start, in which disagreement is not judged, is this many steps. */
enum { WARM_STEPS = 200 };

rumor_status rumor_loop_watch_open(rumor_loop_watch *watch, rumor_peer *peer, const char *http,
                                   rumor_error *err) {
    watch->peer = peer;
    if (http && rumor_dashboard_open(http, peer, &watch->dashboard, err) != RUMOR_OK)
        return rumor_wrap(err, "http");
    return RUMOR_OK;
}

void rumor_loop_watch_close(rumor_loop_watch *watch) {
    rumor_dashboard_close(watch->dashboard);
    *watch = (rumor_loop_watch){0};
}

static rumor_symptoms symptoms_of(const rumor_loop_reading *r,
                                  const rumor_cluster_snapshot *snapshot) {
    rumor_symptoms symptoms = {
        .now_s = rumor_seconds(),
        .is_training = r->view.phase == RUMOR_PHASE_TRAINING,
        .is_waiting = r->view.phase == RUMOR_PHASE_WAITING && !snapshot->absence.count,
        .step = r->summary.step,
        .exchanges = r->view.exchanges,
        .bytes = r->traffic.sent + r->traffic.received,
        .progress = r->view.phase == RUMOR_PHASE_FINISHED ? 1
                    : r->cluster_steps < WARM_STEPS       ? 0
                                                          : 0.5,
        .disagreement = r->view.disagreement,
        .loss = r->mean_loss > 0 ? r->mean_loss : NAN, /* The rule compares losses by a ratio. */
        .untrained_loss = NAN,
        .lr = r->summary.lr,
        .stall_s = r->stall_s,
    };
    for (size_t i = 0; i < snapshot->count; i++) {
        const rumor_member_snapshot *member = &snapshot->nodes[i];
        bool is_alive = member->state == RUMOR_ALIVE;
        symptoms.members += is_alive || member->state == RUMOR_SUSPECT;
        symptoms.partners += i && is_alive && member->summary.phase == RUMOR_PHASE_TRAINING;
        symptoms.dead += member->state == RUMOR_DEAD;
    }
    return symptoms;
}

/* An alert is a finding, a semicolon, and a remedy in terms of the program's flags. */
static rumor_alert reworded(const rumor_alert *alert, rumor_alert_kind kind) {
    static const char *const remedies[RUMOR_ALERT_KINDS] = {
        [RUMOR_NO_PEERS] = "check that the others run, have the same seed and key, and reach it",
        [RUMOR_DIVERGING] = "lower the learning rate, and look for extreme values in the data",
        [RUMOR_DISAGREEING] = "lower the learning rate or exchange_every, or use a faster link",
        [RUMOR_SLOW_LINK] = "use a faster link, a smaller model or adapters",
    };
    rumor_alert own = *alert;
    char *remedy = strchr(own.advice, ';');
    if (remedy && remedies[kind])
        snprintf(remedy, sizeof own.advice - (size_t)(remedy - own.advice), "; %s", remedies[kind]);
    return own;
}

uint64_t rumor_loop_watch_read(rumor_loop_watch *watch, const rumor_loop_reading *reading) {
    rumor_cluster_snapshot *snapshot = rumor_peer_snapshot(watch->peer);
    if (!snapshot)
        return RUMOR_AGREEMENT_UNKNOWN;
    rumor_symptoms symptoms = symptoms_of(reading, snapshot);
    rumor_diagnose(&watch->diagnosis, &symptoms);
    for (rumor_alert_kind kind = 0; kind < RUMOR_ALERT_KINDS; kind++)
        watch->alerts[kind] = reworded(&watch->diagnosis.alerts[kind], kind);
    if (watch->dashboard)
        rumor_dashboard_record(watch->dashboard, snapshot, "a Python loop", watch->alerts);
    free(snapshot);
    if (isnan(symptoms.disagreement) || symptoms.members < 2)
        return RUMOR_AGREEMENT_UNKNOWN;
    return *watch->alerts[RUMOR_DISAGREEING].advice ? RUMOR_AGREEMENT_POOR
                                                    : RUMOR_AGREEMENT_HEALTHY;
}
