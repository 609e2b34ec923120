/* model/data/text/bpe/json.h: what the readers of a tokenizer.json share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#include "base/error.h"

/* "" unless the field is a string. */
static inline const char *rumor_json_string(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline bool rumor_json_flag(const json_t *object, const char *key, bool otherwise) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

static inline bool rumor_json_has_type(const json_t *object, const char *type) {
    return strcmp(rumor_json_string(object, "type"), type) == 0;
}

#define rumor_unsupported(err, format, ...)                                                        \
    rumor_fail(                                                                                    \
        err, RUMOR_BAD_INPUT,                                                                      \
        format                                                                                     \
        " is not supported; rumor reads BPE, at the level of bytes or with a fallback to them",    \
        __VA_ARGS__)
