/* gossip/averaging/delta.h: what one member, or a set of them, brings to a round. It is coded
 * values and a report, from which every member works out the same plan for the next round. */
#pragma once

#include "base/table.h"
#include "gossip/averaging/sketch.h"
#include "gossip/progress/site.h"

enum { RUMOR_MOST_DELTAS = 5 }; /* Deltas that are merged at once. */

enum {
    RUMOR_SEAT_GRADIENTS = 1, /* It can share gradients. */
    RUMOR_SEAT_UNLIKE = 2,    /* Its data is unlike the others'. */
    RUMOR_SEAT_DONE = 4,      /* Its loop has ended. */
    RUMOR_SEAT_NEW = 8,       /* It has just been admitted, and must first copy the weights. */
    RUMOR_SEAT_ABSENT = 16,   /* Only in reports: it brought nothing... */
    RUMOR_SEAT_OUTLIER = 32,  /* ...or its weights are not the others'. */
    RUMOR_SEAT_INSISTS = 64, /* Its user wants to go on with `wait_for` members, whoever is away. */
    RUMOR_SEAT_SPENDS_ALL = 128, /* Its user wants the whole budget spent. */
    RUMOR_SEAT_ACQUITTED = 256,  /* Only in reports: more readings show its data to be alike. */
    RUMOR_SEAT_REVOKED = 512,    /* Only in reports, where its id is that of a site. */
};

/* A member's place in the rounds. In a report that does not admit it, only id and flags count, and
 * the signature that comes with UNLIKE. */
typedef struct {
    uint64_t id, flags;
    uint64_t site, rows, held_out, batch, wait_for;
    rumor_signature signature;
    char name[RUMOR_MAX_NAME + 1];
} rumor_seat;

rumor_seat rumor_seat_of(const rumor_record *record);
rumor_table rumor_seats_empty(void);
/* Fills an empty table. False if the bytes are malformed, or without memory. */
bool rumor_seats_read(rumor_table *seats, rumor_span bytes);

/* It travels as it is. The comments say how several are merged. */
typedef struct {
    uint64_t nonce;         /* Random for each member. Hashed together. */
    uint64_t rows, samples; /* Added. Values weigh by `rows`, and without rows there are none. */
    uint64_t
        scored_rows; /* Added, in a round that scores the weights: the scoring sites' rows... */
    double loss, best_loss; /* ...and their mean held-out losses times those, of both weights. */
    uint64_t budget, elapsed_ms, waited_ms; /* The largest. */
    uint64_t compute_us, slowest;           /* The longest, and whose it is. */
    uint64_t coding_us;                     /* The longest. */
    /* Of the rounds before. The shortest, since it holds no wait for a slower member. */
    uint64_t exchange_ms;

    /* These are one member's, and are not merged. */
    uint64_t steps;
    double norm;
    rumor_fingerprint weights;
} rumor_report_head;

typedef struct {
    rumor_report_head head;
    rumor_table changes; /* Of rumor_seat. */
} rumor_round_report;

rumor_round_report rumor_report_empty(void);
void rumor_report_amend(rumor_round_report *report, rumor_seat change);
void rumor_report_merge(rumor_round_report *into, const rumor_round_report *part);

/* It never changes. Only one thread may hold and release it, while any may read it. */
typedef struct {
    size_t holders;
    rumor_round_report report;
    rumor_span bytes;  /* As they travel. */
    rumor_span values; /* The first of them. */
} rumor_delta;

/* Each takes what it is given, and returns NULL without memory or if `bytes` are malformed. */
rumor_delta *rumor_delta_make(rumor_round_report *report, char *values, size_t size);
rumor_delta *rumor_delta_read(char *bytes, size_t size);

rumor_delta *rumor_delta_hold(rumor_delta *delta); /* Both accept NULL. */
void rumor_delta_release(rumor_delta *delta);
