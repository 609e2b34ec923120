/* node/run/report.h: what each of a node's events looks like in the two logs. */
#pragma once

#include "gossip/peer/peer.h"
#include "model/learner/learner.h"
#include "node/system/log.h"

/* A node's figures at one moment. Those not yet known are NaN. */
typedef struct {
    uint64_t step, samples, cluster_samples, members, exchanges;
    double progress, loss, lr, samples_per_s, disagreement, seconds_left;
    rumor_traffic traffic;
    rumor_metrics metrics;
    double evaluated_s; /* When, by rumor_seconds. */
    double train_s, stall_s;
} rumor_figures;

rumor_figures rumor_figures_unknown(void);

/* How a run has ended. All but the reason may be NULL or NaN, if it had no weights to save. */
typedef struct {
    const char *reason, *model_hash, *path;
    const rumor_roll *roll;
    double kept_progress;
} rumor_end;

/* A relay has no learner. */
void rumor_report_start(rumor_log *log, const rumor_peer *peer, const rumor_learner *learner);
void rumor_report_notice(rumor_log *log, const rumor_notice *notice); /* Any but OTHER_JOB. */
void rumor_report_error(rumor_log *log, const rumor_error *err);      /* `main` tells people. */
void rumor_report_relay_done(rumor_log *log, rumor_traffic traffic);
/* A terminal gets a bar. Elsewhere people get a line only if `aloud`. */
void rumor_report_progress(rumor_log *log, const rumor_figures *figures, bool aloud);
void rumor_report_eval(rumor_log *log, const rumor_figures *figures);
void rumor_report_done(rumor_log *log, const rumor_figures *figures, const rumor_end *end);
