#include "base/table.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

void rumor_table_clear(rumor_table *table) {
    free(table->items);
    *table = (rumor_table){.item_size = table->item_size, .limit = table->limit};
}

void *rumor_table_at(const rumor_table *table, size_t index) {
    return table->items + index * table->item_size;
}

static uint64_t key_at(const rumor_table *table, size_t index) {
    return *(const uint64_t *)rumor_table_at(table, index);
}

size_t rumor_table_rank(const rumor_table *table, uint64_t key) {
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (key_at(table, middle) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void *rumor_table_find(const rumor_table *table, uint64_t key) {
    size_t index = rumor_table_rank(table, key);
    bool found = index < table->count && key_at(table, index) == key;
    return found ? rumor_table_at(table, index) : NULL;
}

static bool make_room(rumor_table *table) {
    if (table->count < table->capacity)
        return true;
    size_t capacity = rumor_min(rumor_max(8, 2 * table->capacity), table->limit);
    char *items = capacity > table->count ? realloc(table->items, capacity * table->item_size) : 0;
    if (!items)
        return false;
    table->items = items;
    table->capacity = capacity;
    return true;
}

void *rumor_table_put(rumor_table *table, uint64_t key) {
    size_t index = rumor_table_rank(table, key);
    if (index < table->count && key_at(table, index) == key)
        return rumor_table_at(table, index);
    if (!make_room(table))
        return NULL;
    char *item = rumor_table_at(table, index);
    memmove(item + table->item_size, item, (table->count++ - index) * table->item_size);
    memset(item, 0, table->item_size);
    memcpy(item, &key, sizeof key);
    return item;
}

void rumor_table_remove(rumor_table *table, uint64_t key) {
    char *item = rumor_table_find(table, key);
    if (!item)
        return;
    char *end = rumor_table_at(table, --table->count);
    memmove(item, item + table->item_size, (size_t)(end - item));
}
