/* model/data/common/schema.h: what a job expects of its samples, as a struct and as JSON. Any
 * thread.
 *
 *     {"input": "pixels", "shape": [28, 28], "classes": ["0", "1", "2"]}
 *     {"input": "tokens", "shape": [64], "vocabulary": 256}
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "model/data/common/resizing.h"
#include "model/data/common/scaling.h"

enum {
    RUMOR_MAX_SAMPLES = 1 << 26, /* In one file. */
    RUMOR_MAX_SAMPLE_RANK = 3,
    RUMOR_MAX_FEATURES = 1 << 20, /* Values in one sample. */
    RUMOR_MAX_CLASSES = 256,
    RUMOR_CLASS_NAME_SIZE = 64, /* With the terminator. */
    RUMOR_MAX_COLUMNS = 2048,
    RUMOR_COLUMN_NAME_SIZE = 256,
    RUMOR_MAX_COLUMN_CATEGORIES = 256,
    RUMOR_RESERVED_BUCKETS = 4, /* Inputs that a column's other categories share, by their hash. */
    RUMOR_MAX_CLASS_WEIGHT = 1000,
    RUMOR_MAX_CATEGORIES = 1 << 14, /* In all columns; more would not fit the next limit either. */
    RUMOR_MAX_VOCABULARY = 1 << 22,
    RUMOR_BYTE_VOCABULARY = 256,     /* Without a tokenizer, this size always means bytes. */
    RUMOR_MAX_SCHEMA_BYTES = 150000, /* As JSON. A job must fit in one message. */
};

typedef struct {
    size_t rank;
    size_t sizes[RUMOR_MAX_SAMPLE_RANK];
} rumor_shape;

typedef struct {
    size_t count;
    char names[RUMOR_MAX_CLASSES][RUMOR_CLASS_NAME_SIZE]; /* In the order of a model's outputs. */
    uint64_t keys[RUMOR_MAX_CLASSES];                     /* Of the names. */
    bool case_sensitive; /* In a schema, it holds for the categories too. */
} rumor_classes;

typedef enum {
    RUMOR_INPUT_PIXELS,  /* Bytes, divided by 255. */
    RUMOR_INPUT_NUMBERS, /* Scaled by nameless columns: one for each value, or one for all. */
    RUMOR_INPUT_COLUMNS, /* A table's, side by side. */
    RUMOR_INPUT_TOKENS,  /* A sequence, of shape [context]. The next tokens are its labels. */
} rumor_input;

typedef struct {
    char name[RUMOR_COLUMN_NAME_SIZE];
    size_t first_category, category_count; /* In the schema's. With none, it holds numbers: */
    rumor_scaling scaling;
    bool gaps; /* Some site lacked some, so a second input says when one is missing. */
} rumor_column;

/* Large: keep it off the stack. */
typedef struct {
    rumor_input input;
    rumor_shape shape;                  /* Of the model's input. */
    rumor_resizing resizing;            /* Of image files. */
    size_t vocabulary;                  /* Of tokens, which have no classes, target or columns. */
    rumor_classes classes;              /* None for regression, */
    rumor_scaling target;               /* which predicts the label scaled by this. */
    char label[RUMOR_COLUMN_NAME_SIZE]; /* Its column, or "". */
    char group[RUMOR_COLUMN_NAME_SIZE]; /* The column whose rows are held out together, or "". */
    bool is_weighted;
    double class_weights[RUMOR_MAX_CLASSES]; /* 1 to RUMOR_MAX_CLASS_WEIGHT, if it is weighted. */
    size_t column_count, category_count;
    rumor_column columns[RUMOR_MAX_COLUMNS];
    uint32_t categories[RUMOR_MAX_CATEGORIES]; /* Hashes, ascending within each column. */
} rumor_schema;

/* Short enough for a message, and returned by value so that it can be an argument of one. */
typedef struct {
    char text[160];
} rumor_phrase;

/* Adds a dimension to `shape`, within the limits. */
rumor_status rumor_shape_append(rumor_shape *shape, long long size, rumor_error *err);
size_t rumor_shape_features(const rumor_shape *shape);
bool rumor_shape_equal(const rumor_shape *a, const rumor_shape *b);
rumor_phrase rumor_shape_phrase(const rumor_shape *shape); /* "28x28" */

/* Adds the `length` bytes at `name`, if they are plain text, new and within the limits. */
rumor_status rumor_classes_append(rumor_classes *classes, const char *name, size_t length,
                                  rumor_error *err);
/* Reads "A,B,...". Spaces around a name are dropped. The classes are case-sensitive if two names
 * differ by nothing else. */
rumor_status rumor_classes_parse(const char *list, rumor_classes *out, rumor_error *err);
void rumor_classes_set_case(rumor_classes *classes, bool case_sensitive);
int rumor_classes_find(const rumor_classes *classes, const char *name);   /* The index, or -1. */
bool rumor_classes_equal(const rumor_classes *a, const rumor_classes *b); /* In any order. */
void rumor_classes_sort(rumor_classes *classes);
rumor_phrase rumor_classes_phrase(const rumor_classes *classes); /* "0,1,2" */

/* Copies a column's name with its spaces tidied, if it is plain text within the limit. */
rumor_status rumor_column_name(const char *name, char out[RUMOR_COLUMN_NAME_SIZE],
                               rumor_error *err);
size_t rumor_column_width(const rumor_column *column); /* The model's inputs that it fills. */

rumor_status rumor_schema_add_column(rumor_schema *schema, const char *name, rumor_column **added,
                                     rumor_error *err);
/* To the last column, in ascending order. */
rumor_status rumor_schema_add_category(rumor_schema *schema, uint32_t hash, rumor_error *err);
/* So that the order of a file's columns does not change the job. */
void rumor_schema_sort_columns(rumor_schema *schema);
/* Sets the shape of a table's schema, once it has all its columns. */
rumor_status rumor_schema_measure_columns(rumor_schema *schema, rumor_error *err);
/* Which of the column's inputs stands for a category: its own, or a bucket after those. */
uint32_t rumor_schema_category_place(const rumor_schema *schema, const rumor_column *column,
                                     uint32_t hash);

/* Refuses the data at `path`, which is `input`, unless the job takes that. */
rumor_status rumor_schema_expect(const rumor_schema *job, rumor_input input, const char *path,
                                 rumor_error *err);

rumor_status rumor_schema_check_size(const rumor_schema *schema, rumor_error *err);
json_t *rumor_schema_to_json(const rumor_schema *schema); /* A new reference, or NULL. */
/* `json` may come from a peer. */
rumor_status rumor_schema_from_json(const json_t *json, rumor_schema *out, rumor_error *err);
