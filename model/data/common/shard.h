/* model/data/common/shard.h: decides which rows of a training file a site trains on and which it
 * holds out. There is no seed to choose, so machines with the same file agree: their shards are
 * disjoint and cover all that is not held out. Any thread. */
#pragma once

#include <stddef.h>

#include "model/data/common/config.h"

enum { RUMOR_MAX_SHARDS = 1 << 16, RUMOR_LABEL_VALUES = UINT8_MAX + 1 };

typedef enum { RUMOR_ROW_SKIP, RUMOR_ROW_TRAIN, RUMOR_ROW_EVAL } rumor_row_use;

typedef struct {
    size_t rows;
    size_t held_out;
    uint32_t index, count;
    rumor_split split;
    /* Dirichlet only: each class is spread over [0, 1), and this shard takes [from, to) of it. */
    struct {
        double from, to;
    } shares[RUMOR_LABEL_VALUES];
} rumor_shard;

/* Checks the fields of `config` that name a shard. */
rumor_status rumor_shard_check(const rumor_data_config *config, rumor_error *err);
/* Plans for a file with these `labels`, `held_out` of whose `rows` are for evaluation. */
void rumor_shard_plan(rumor_shard *shard, const rumor_data_config *config, const uint8_t *labels,
                      size_t rows, size_t held_out);
rumor_row_use rumor_shard_use(const rumor_shard *shard, size_t row, uint8_t label);
