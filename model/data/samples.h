/* model/data/samples.h: labelled images as bytes in memory, and loading them from a pair of IDX
 * files. Memory grows with what has really been read, never with what a header claims. */
#pragma once

#include "model/data/folder.h"
#include "model/data/schema.h"
#include "model/data/shard.h"

enum {
    RUMOR_HOLD_OUT_ONE_IN = 10,
    RUMOR_MOST_HELD_OUT = 10000, /* More would slow each evaluation and barely sharpen it. */
};

/* A zeroed set is an empty one. */
typedef struct {
    rumor_shape shape;
    size_t count, capacity;
    uint8_t *pixels; /* [count, features] */
    uint8_t *labels; /* [count] */
} rumor_samples;

typedef struct {
    const rumor_data_config *shard; /* Train on the shard that this names. NULL: on no row. */
    bool hold_out;                  /* With a shard: set some rows aside for evaluation. */
    rumor_samples *train;           /* Needed with a shard. */
    rumor_samples *eval;            /* Gets the rows held out, or all of them without a shard. */
    bool *label_seen; /* [RUMOR_LABEL_VALUES], set for the labels of all rows, kept or not. */
} rumor_load;

/* Fills the empty sets in `load`. Free them afterwards, even if this fails. */
rumor_status rumor_samples_load(const rumor_file_pair *files, const rumor_load *load,
                                rumor_error *err);
void rumor_samples_free(rumor_samples *samples);

/* Tells sets apart. It is not a cryptographic hash. */
uint64_t rumor_samples_digest(const rumor_samples *samples);
