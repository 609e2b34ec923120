/* model/data/common/json_chain.h: building JSON with one check at the end. Both functions take
 * `value`. If that or the container is NULL, or memory runs out, they free both and give NULL. */
#pragma once

#include <jansson.h>

static inline json_t *with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static inline json_t *appended(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}
