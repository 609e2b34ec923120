/* model/data/common/statistics.h: the sums and counts that a site reports of its table before a job
 * exists, as structs and as JSON. docs/tables.md gives the format. Any thread. */
#pragma once

#include "model/data/common/schema.h"

enum {
    RUMOR_FEWEST_REPORTED = 10, /* The sums of fewer values would say too much about each. */
    RUMOR_MAX_REPORT_BYTES = RUMOR_MAX_SCHEMA_BYTES,
};

typedef struct {
    uint32_t hash;
    uint64_t rows;
} rumor_category;

/* Sorts by hash, after keeping the commonest that a column can have. Returns how many are left. */
size_t rumor_categories_keep_commonest(rumor_category *items, size_t count);
/* Adds up those with one hash. Returns how many are left. */
size_t rumor_categories_merge(rumor_category *items, size_t count);

typedef enum {
    RUMOR_COLUMN_ABSENT,
    RUMOR_COLUMN_SPARSE,   /* It has too few values to report. */
    RUMOR_COLUMN_UNSUITED, /* As IDs, dates and free text are. */
    RUMOR_COLUMN_NUMBERS,
    RUMOR_COLUMN_CATEGORIES,
    RUMOR_COLUMN_KINDS,
} rumor_column_kind;

typedef struct {
    rumor_column_kind kind;
    rumor_tally numbers; /* Only its count, mean and squares travel. */
    size_t category_count;
    rumor_category categories[RUMOR_MAX_COLUMN_CATEGORIES];
} rumor_column_statistics;

typedef struct {
    rumor_tally numbers;   /* Empty unless every label is a number. */
    rumor_classes classes; /* None if the labels are amounts. */
    uint64_t counts[RUMOR_MAX_CLASSES];
} rumor_label_statistics;

/* Each returns a new reference, or NULL. */
json_t *rumor_column_statistics_to_json(const rumor_column_statistics *column);
json_t *rumor_label_statistics_to_json(const rumor_label_statistics *label);

/* `json` may come from a peer. False unless it is sound for a table of so many rows. */
bool rumor_column_statistics_from_json(const json_t *json, uint64_t rows,
                                       rumor_column_statistics *out);
bool rumor_label_statistics_from_json(const json_t *json, uint64_t rows,
                                      rumor_label_statistics *out);
