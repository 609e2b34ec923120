/* base/array.h: arrays that grow. */
#pragma once

#include <stdlib.h>

#include "base/util.h"

/* Returns `items`, perhaps moved, with room for `count` > 0 items of `size` bytes. If memory runs
 * out, it returns NULL and changes nothing. */
static inline void *rumor_array_reserve(void *items, size_t *capacity, size_t count, size_t size) {
    if (count <= *capacity)
        return items;
    size_t wanted = rumor_max(count, *capacity + *capacity / 2 + 8);
    void *grown = reallocarray(items, wanted, size);
    if (grown)
        *capacity = wanted;
    return grown;
}
