/* node/watch/fields.h: reading a JSON object that may lack any field. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

/* NaN unless it is a number. */
static inline double rumor_field_number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Borrowed; "" unless it is a string. */
static inline const char *rumor_field_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline bool rumor_field_is(const json_t *object, const char *key, const char *text) {
    return !strcmp(rumor_field_text(object, key), text);
}
