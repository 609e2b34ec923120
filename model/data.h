/* model/data.h: one site's training and evaluation samples. One thread uses them at a time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct rumor_data rumor_data;

typedef enum { RUMOR_SPLIT_IID, RUMOR_SPLIT_LABEL, RUMOR_SPLIT_DIRICHLET } rumor_split;

typedef struct {
    const char *path;      /* A folder of IDX files, or "fashion-mnist". */
    const char *eval_path; /* NULL: the test files beside `path`, or else a held-out share. */
    const char *classes;   /* "A,B,...", or NULL for those that the samples show. */
    uint32_t shard_index;  /* Keep this one of `shard_count` disjoint parts of the training set. */
    uint32_t shard_count;  /* 0 or 1 keeps all of it. */
    rumor_split split;
    double dirichlet_alpha;
    bool eval_only; /* Read `path` for evaluation alone: its test files if any, or else all. */
} rumor_data_config;

/* Nothing in `config` is kept. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_data_open(const rumor_data_config *config, rumor_data **out, rumor_error *err);
void rumor_data_close(rumor_data *data); /* Accepts NULL. */

/* The schema that a founder with this data gives its job: a new reference, or NULL. */
json_t *rumor_data_schema(const rumor_data *data);
/* Maps the samples onto a job's schema, which may come from a peer. Needed before a step or an
 * evaluation. RUMOR_REFUSED, with both sides' values, if they do not fit. */
rumor_status rumor_data_bind(rumor_data *data, const json_t *schema, rumor_error *err);

const char *rumor_data_default_model(const rumor_data *data);
uint64_t rumor_data_train_count(const rumor_data *data);
uint64_t rumor_data_eval_count(const rumor_data *data); /* May be 0. */
uint64_t rumor_data_digest(const rumor_data *data);     /* Of the training samples. */
/* Borrowed. One line for people: the counts, the shape, and where evaluation samples come from. */
const char *rumor_data_summary(const rumor_data *data);
