/* model/data/schema.h: what a job expects of its samples, as a struct and as JSON. Any thread.
 *
 *     {"input": "pixels", "shape": [28, 28], "classes": ["0", "1", "2"]}
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

enum {
    RUMOR_MAX_SAMPLE_RANK = 3,
    RUMOR_MAX_FEATURES = 1 << 20, /* Values in one sample. */
    RUMOR_MAX_CLASSES = 256,
    RUMOR_CLASS_NAME_SIZE = 64, /* With the terminator. */
};

typedef struct {
    size_t rank;
    size_t sizes[RUMOR_MAX_SAMPLE_RANK];
} rumor_shape;

typedef struct {
    size_t count;
    char names[RUMOR_MAX_CLASSES][RUMOR_CLASS_NAME_SIZE]; /* In the order of a model's outputs. */
} rumor_classes;

typedef struct {
    rumor_shape shape;
    rumor_classes classes;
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
/* Reads "A,B,...". Spaces around a name are dropped. */
rumor_status rumor_classes_parse(const char *list, rumor_classes *out, rumor_error *err);
int rumor_classes_find(const rumor_classes *classes, const char *name);   /* The index, or -1. */
bool rumor_classes_equal(const rumor_classes *a, const rumor_classes *b); /* In any order. */
rumor_phrase rumor_classes_phrase(const rumor_classes *classes);          /* "0,1,2" */

json_t *rumor_schema_to_json(const rumor_schema *schema); /* A new reference, or NULL. */
/* `json` may come from a peer. */
rumor_status rumor_schema_from_json(const json_t *json, rumor_schema *out, rumor_error *err);
