/* model/data/common/config.h: what a user says about a site's data. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "model/data/common/name.h"
#include "model/data/common/resizing.h"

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
    bool case_sensitive;                /* Of classes and categories. */
    uint32_t image_width, image_height; /* 0: the job's, or for a founder the default. */
    rumor_image_preference images;      /* Of a founder's model. */
    /* The rest is for tables, except that `label` also names a JSONL field (NULL: "text"). */
    const char *label; /* NULL: the job's, or for a founder "label", "target" or the last column. */
    const char *columns;   /* "A,B,..." to learn from, or NULL for all that look useful. */
    const char *ignore;    /* "A,B,..." not to learn from, or NULL. */
    rumor_decimal decimal; /* For numbers such as 1,234, where the file does not show it. */
    bool no_header;
    const char *group;         /* The column whose rows are held out together, or NULL. */
    const char *class_weights; /* "balanced", "A=1,B=5", or NULL. */
} rumor_data_config;

/* Whether the flags allow learning from a table's column of that name. */
static inline bool rumor_data_offers_column(const rumor_data_config *config, const char *name) {
    return !rumor_name_in_list(name, config->ignore) &&
           !(config->group && rumor_name_equal(name, config->group)) &&
           (!config->columns || rumor_name_in_list(name, config->columns));
}
