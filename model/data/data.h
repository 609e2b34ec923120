/* model/data/data.h: one site's training and evaluation samples. One thread uses them at a time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "model/data/text/tokenizer.h"

typedef struct rumor_data rumor_data;

typedef enum { RUMOR_SPLIT_IID, RUMOR_SPLIT_LABEL, RUMOR_SPLIT_DIRICHLET } rumor_split;

typedef enum { RUMOR_TASK_AUTO, RUMOR_TASK_CLASSIFICATION, RUMOR_TASK_REGRESSION } rumor_data_task;
typedef enum { RUMOR_DECIMAL_AUTO, RUMOR_DECIMAL_POINT, RUMOR_DECIMAL_COMMA } rumor_decimal;

typedef struct {
    const char *path;      /* A file or folder that docs/data.md describes, or "fashion-mnist". */
    const char *eval_path; /* NULL: the test files beside `path`, or else a held-out share. */
    const char *classes;   /* "A,B,...", or NULL for those that the samples show. */
    uint32_t shard_index;  /* Keep this one of `shard_count` disjoint parts of the training set. */
    uint32_t shard_count;  /* 0 or 1 keeps all of it. */
    rumor_split split;
    double dirichlet_alpha;
    bool eval_only;  /* Read `path` for evaluation alone: its test files if any, or else all. */
    bool unlabelled; /* As `eval_only`, but for prediction: every row counts, and no label. */
    rumor_data_task task;
    /* The rest is for tables, except that `label` also names a JSONL field (NULL: "text"). */
    const char *label; /* NULL: the job's, or for a founder "label", "target" or the last column. */
    const char *columns;   /* "A,B,..." to learn from, or NULL for all that look useful. */
    const char *ignore;    /* "A,B,..." not to learn from, or NULL. */
    rumor_decimal decimal; /* For numbers such as 1,234, where the file does not show it. */
} rumor_data_config;

/* How text becomes samples. */
typedef struct {
    size_t context;             /* Tokens in a sample; 0 for the default model's 64. */
    size_t vocabulary;          /* 0: the tokenizer's, 256 for bytes, or what token shards need. */
    rumor_tokenizer *tokenizer; /* Borrowed until the data is bound. NULL reads text as bytes. */
    int64_t end_of_text;        /* A tokenizer's id to put between documents; -1: a blank line. */
} rumor_language;

/* Nothing in `config` is kept. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_data_open(const rumor_data_config *config, rumor_data **out, rumor_error *err);
void rumor_data_close(rumor_data *data); /* Accepts NULL. */

bool rumor_data_is_images(const rumor_data *data);
bool rumor_data_is_text(const rumor_data *data); /* Text, JSONL or token shards. */
/* Call it before asking for a schema or binding, after which the job's context and vocabulary rule.
 * Data that is not text ignores it. */
void rumor_data_set_language(rumor_data *data, const rumor_language *language);

/* Data that could join a job may be unable to found one, as when its last column makes no label. */
rumor_status rumor_data_check_founder(const rumor_data *data, rumor_error *err);
/* The schema that a founder with this data gives its job: a new reference, or NULL. */
json_t *rumor_data_schema(const rumor_data *data);
/* Maps the samples onto a job's schema, which may come from a peer. RUMOR_REFUSED, with the place
 * and both sides' values, if they do not fit. After a failure the data is not bound. */
rumor_status rumor_data_bind(rumor_data *data, const json_t *schema, rumor_error *err);

const char *rumor_data_default_model(const rumor_data *data);
unsigned rumor_data_default_epochs(const rumor_data *data); /* The same for every shard. */

/* The rest, like a step or an evaluation, needs bound data. */
uint64_t rumor_data_train_count(const rumor_data *data);
uint64_t rumor_data_eval_count(const rumor_data *data); /* May be 0. */
uint64_t rumor_data_digest(const rumor_data *data);     /* Of the training samples. */

/* The scores, on the evaluation samples, of the best answer that ignores the input. */
typedef struct {
    double loss, accuracy, rmse; /* As in rumor_metrics. */
} rumor_baseline;

rumor_baseline rumor_data_baseline(const rumor_data *data); /* Not for text. */

/* Borrowed. One line for people: the samples, where those for evaluation come from, and the task.
 */
const char *rumor_data_summary(const rumor_data *data);
/* Borrowed. What people should be told, one line for each index from 0, and then NULL. */
const char *rumor_data_warning(const rumor_data *data, size_t index);
/* Borrowed. NULL until a batch shows a fault that was not seen before, as in a huge token shard. */
const char *rumor_data_late_warning(const rumor_data *data);
/* Borrowed. The file of an evaluation sample, or NULL unless each has its own. */
const char *rumor_data_eval_file(const rumor_data *data, size_t index);
