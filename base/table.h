/* base/table.h: a bounded array of equal-sized items, sorted by the uint64_t that each
 * begins with. Adding or removing an item moves the others. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t item_size, limit; /* Set these; the rest starts at zero. */
    size_t count, capacity;
    char *items;
} rumor_table;

void rumor_table_clear(rumor_table *table); /* Frees its memory; the table stays usable. */
void *rumor_table_at(const rumor_table *table, size_t index);
/* The index of the first item whose key is `key` or more. */
size_t rumor_table_rank(const rumor_table *table, uint64_t key);
void *rumor_table_find(const rumor_table *table, uint64_t key);
/* Finds the item or adds it, zeroed but for its key. NULL at the limit or if memory is short. */
void *rumor_table_put(rumor_table *table, uint64_t key);
void rumor_table_remove(rumor_table *table, uint64_t key); /* Accepts an absent key. */
