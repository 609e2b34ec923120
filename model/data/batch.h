/* model/data/batch.h: how a learner takes samples from data that is bound to a schema. */
#pragma once

#include "model/data.h"

/* The caller provides both arrays and sets `count`. The pixels are borrowed from the data. */
typedef struct {
    size_t count;
    const uint8_t **pixels; /* One pointer for each sample. */
    uint32_t *classes;      /* Indices into the schema's classes. */
} rumor_batch;

/* The training samples from `position` on, in the endless sequence of shuffled passes that
 * `random_seed` names. */
void rumor_data_train_batch(const rumor_data *data, uint64_t random_seed, uint64_t position,
                            rumor_batch *batch);
/* The evaluation samples from `first` on, in the order of their file. */
void rumor_data_eval_batch(const rumor_data *data, size_t first, rumor_batch *batch);
