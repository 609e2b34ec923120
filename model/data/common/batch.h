/* model/data/common/batch.h: samples on their way to a learner. */
#pragma once

#include "model/data/common/schema.h"

enum { RUMOR_AUGMENT_SHIFT = 1, RUMOR_AUGMENT_FLIP = 2, RUMOR_AUGMENT_CROP = 4 };

#define RUMOR_NO_TARGET UINT32_MAX /* In place of a next token that is not to be learned. */

/* The size of one conversation. */
typedef struct {
    size_t tokens, targets;
} rumor_extent;

/* A place in the endless sequence of shuffled passes over a site's samples. */
typedef struct {
    uint64_t random_seed;
    uint64_t position; /* Samples drawn so far. */
} rumor_cursor;

/* The caller sets `count`, and provides the two arrays that the job's schema calls for. */
typedef struct {
    size_t count;
    const uint8_t **pixels; /* A pointer for each sample, borrowed from the data, */
    float *values;          /* or [count, features], */
    uint32_t *tokens;       /* or [count, context]. */
    uint32_t *classes;      /* Indices into the schema's classes, or each token's next one, */
    float *targets;         /* or scaled numbers. */
    size_t *lengths;        /* For conversations only: each one's tokens. They lie end to end. */
} rumor_batch;
