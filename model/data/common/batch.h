/* model/data/common/batch.h: how a learner takes samples from data that is bound to a schema. */
#pragma once

#include "model/data/common/schema.h"
#include "model/data/data.h"

/* The caller sets `count`, and provides the two arrays that the job's schema calls for. */
typedef struct {
    size_t count;
    const uint8_t **pixels; /* A pointer for each sample, borrowed from the data, */
    float *values;          /* or [count, features], */
    uint32_t *tokens;       /* or [count, context]. */
    uint32_t *classes;      /* Indices into the schema's classes, or each token's next one, */
    float *targets;         /* or scaled numbers. */
} rumor_batch;

const rumor_schema *rumor_data_job(const rumor_data *data); /* Borrowed: the one it is bound to. */

/* The training samples from `position` on, in the endless sequence of shuffled passes that
 * `random_seed` names. */
void rumor_data_train_batch(const rumor_data *data, uint64_t random_seed, uint64_t position,
                            rumor_batch *batch);
/* The evaluation samples from `first` on, in the order of their file. */
void rumor_data_eval_batch(const rumor_data *data, size_t first, rumor_batch *batch);
