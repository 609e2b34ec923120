/* gossip/wire/summary.h: what nodes say of themselves, and one member's snapshot of the cluster. */
#pragma once

#include "gossip/wire/wire.h"

enum { RUMOR_MAX_DEVICE = 47 };

typedef enum {
    RUMOR_PHASE_JOINING, /* No job yet. */
    RUMOR_PHASE_COPYING, /* Weights are coming from members. */
    RUMOR_PHASE_WAITING, /* For more members, or for sites that are missing. */
    RUMOR_PHASE_TRAINING,
    RUMOR_PHASE_SETTLING,
    /* The node has left the cluster, and the weights will not change again. */
    RUMOR_PHASE_FINISHED,  /* They are the cluster's result. */
    RUMOR_PHASE_UNSETTLED, /* The budget is spent, but the result could not be had. */
    RUMOR_PHASE_STOPPED,   /* As asked. */
    RUMOR_PHASE_DIVERGED,  /* They are not finite, and no member has sound ones. */
    RUMOR_PHASE_STRANDED,  /* They were given up for others that then vanished: resume afresh. */
} rumor_phase;

static inline bool rumor_phase_is_over(rumor_phase phase) {
    return phase >= RUMOR_PHASE_FINISHED;
}

/* What a node makes of its disagreement. */
enum { RUMOR_AGREEMENT_UNKNOWN, RUMOR_AGREEMENT_HEALTHY, RUMOR_AGREEMENT_POOR };

/* A figure that is not known is NaN. The doubles travel as 32-bit floats. */
typedef struct {
    char device[RUMOR_MAX_DEVICE + 1];
    uint64_t step, samples; /* This node's. */
    double samples_per_s, loss, lr;
    double eval_loss, accuracy, rmse;
    double balanced_accuracy, auc, majority_share, lowest_recall;
    uint64_t held_out;     /* The samples that a classifier was scored on, or 0. */
    uint64_t confusion[4]; /* [true class, predicted class] of a job with two classes, or zeros. */
    double eval_age_s;     /* Of those scores, when this was published. */
    uint64_t agreement;
    double progress, seconds_left; /* The cluster's, as this node sees them. */

    /* Gossip fills these in, whatever is published. */
    uint64_t phase; /* A rumor_phase. */
    uint64_t members, exchanges, cluster_samples;
    double disagreement;
    uint64_t bytes_sent, bytes_received; /* As of the last `rumor_peer_publish`. */
} rumor_summary;

rumor_summary rumor_summary_blank(void); /* Zeros and NaNs. */

/* A summary on its way. Clocks are never compared: each holder adds the time that it held it. */
typedef struct {
    uint64_t id;
    uint64_t serial; /* The higher is the newer. */
    uint64_t age_ms;
    rumor_summary summary;
} rumor_dated_summary;

enum { RUMOR_MAX_SUMMARY_BYTES = 256 };

/* A payload holds any number of these, one after another. */
void rumor_wire_write_summary(rumor_writer *out, const rumor_dated_summary *dated);
/* False at the end of the input, or if it is malformed. */
bool rumor_wire_read_summary(rumor_reader *in, rumor_dated_summary *out);

/* `name` and `summary.device` are a peer's bytes: clean or escape them before showing them. */
typedef struct {
    uint64_t id; /* New at each process start. Names need not be unique. */
    char name[RUMOR_MAX_NAME + 1];
    char address[RUMOR_MAX_ADDRESS + 1]; /* "" if it only dials out. */
    rumor_member_state state;
    bool is_relay, is_invited;
    bool has_summary; /* If not, `summary` is blank. */
    uint64_t age_ms;  /* Since its node published the summary. */
    rumor_summary summary;
} rumor_member_snapshot;

rumor_member_snapshot rumor_member_snapshot_of(const rumor_record *record); /* Without a summary. */
void rumor_member_snapshot_add_summary(rumor_member_snapshot *entry,
                                       const rumor_dated_summary *dated);

enum { RUMOR_NAMED_SITES = 16 };

/* The sites that a member misses. It travels as it is, and its texts are a peer's bytes. */
typedef struct {
    uint64_t count;
    char names[RUMOR_NAMED_SITES][RUMOR_MAX_NAME + 1]; /* Of the first. */
    char wait[448];                                    /* What it waits for, in words; or "". */
} rumor_absence;

_Static_assert(sizeof(rumor_absence) <= RUMOR_MAX_ABSENCE, "it travels in one field");

rumor_absence rumor_absence_read(rumor_span bytes); /* Empty if they are malformed. */

/* One allocation: release it with `free`. The first node is the member whose snapshot it is, and
 * the rest are in order of id. The departed are there too, unless their site runs again. */
typedef struct {
    rumor_absence absence;
    size_t count;
    rumor_member_snapshot nodes[];
} rumor_cluster_snapshot;
