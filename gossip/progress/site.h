/* gossip/progress/site.h: what a job knows of one node's data. It outlives the node's process. */
#pragma once

#include <stdbool.h>

#include "gossip/wire/wire.h"

enum { RUMOR_MAX_SITES = 65536, RUMOR_SIGNATURE_WORDS = 4 };

enum {
    RUMOR_SITE_AWAY = 1,     /* It has no seat, or had none when the budget ran out. */
    RUMOR_SITE_ALIKE = 2,    /* Its data has been compared, and is like the others'... */
    RUMOR_SITE_UNLIKE = 4,   /* ...or is not. */
    RUMOR_SITE_EXCUSED = 8,  /* A user has told the job to go on without it. */
    RUMOR_SITE_SERVED = 16,  /* This node has seen it hold the result. */
    RUMOR_SITE_REVOKED = 32, /* It will never be back, so nobody waits for it. */
};

/* The way in which a site's deltas differ from the mean: the sign of each value of a sketch. */
typedef struct {
    uint64_t positive[RUMOR_SIGNATURE_WORDS], negative[RUMOR_SIGNATURE_WORDS];
} rumor_signature;

/* It travels, and is stored, as it is. */
typedef struct {
    uint64_t id, rows, flags;
    uint64_t seen_ms;      /* The job's training time when it last took part. */
    double samples;        /* Its share of the job's. */
    double former_samples; /* Those from before it last gained many rows. */
    rumor_signature signature;
    char name[RUMOR_MAX_NAME + 1]; /* A peer's bytes. */
} rumor_site;

_Static_assert(sizeof(rumor_site) == 176, "checkpoints hold this layout");
