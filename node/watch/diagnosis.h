/* node/watch/diagnosis.h: recognises a bad run from its figures, and says what to do. It does no
 * I/O and reads no clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    RUMOR_NO_PEERS,
    RUMOR_DIVERGING,
    RUMOR_DISAGREEING,
    RUMOR_SLOW_LINK,
    RUMOR_ALERT_KINDS,
} rumor_alert_kind;

/* The node as it is now. Counts are totals, and a figure that is not known is NaN. */
typedef struct {
    double now_s;
    bool is_training, is_waiting;
    uint64_t members, dead; /* The members include this node. */
    uint64_t partners;      /* The other members that are alive and train. */
    uint64_t step, exchanges, bytes;
    double progress, disagreement;
    double loss;           /* The mean since the last symptoms that had one. */
    double untrained_loss; /* On the evaluation data, if nobody has taken a step yet. */
    double lr;             /* The job's. */
    double stall_s;
} rumor_symptoms;

typedef struct {
    char advice[320]; /* Empty unless the run has this fault now. */
    bool is_new;      /* Say it: it is new, or was last said long ago. */
    double say_at_s, pause_s;
} rumor_alert;

/* All zeros is a node that has just started. Only `alerts` is for the caller. */
typedef struct {
    rumor_alert alerts[RUMOR_ALERT_KINDS];

    rumor_symptoms last;
    double alone_since_s; /* 0 while it is not alone. */
    bool lost_peers;
    struct {
        double untrained, best, sum; /* The first two are 0 until known. */
        uint64_t steps;
        unsigned strikes;
    } loss;
    struct {
        double least;
        uint64_t from_exchange;
        unsigned strikes;
    } disagreement;
    double link_wait_s; /* Since the last exchange: the trainer's wait while bytes moved. */
} rumor_diagnosis;

/* Call about once a second. */
void rumor_diagnose(rumor_diagnosis *diagnosis, const rumor_symptoms *now);

const char *rumor_alert_name(rumor_alert_kind kind); /* "no_peers" */
