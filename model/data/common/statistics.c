#include "model/data/common/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/data/common/json_chain.h"
#include "model/data/common/number.h"

static const char *const KINDS[RUMOR_COLUMN_KINDS] = {"absent", "sparse", "unsuited", "numbers",
                                                      "categories"};

static int by_hash(const void *a, const void *b) {
    const rumor_category *x = a, *y = b;
    return (x->hash > y->hash) - (x->hash < y->hash);
}

static int commonest_first(const void *a, const void *b) {
    const rumor_category *x = a, *y = b;
    return x->rows == y->rows ? by_hash(a, b) : x->rows > y->rows ? -1 : 1;
}

size_t rumor_categories_keep_commonest(rumor_category *items, size_t count) {
    qsort(items, count, sizeof *items, commonest_first);
    size_t kept = rumor_min(count, RUMOR_MAX_COLUMN_CATEGORIES);
    qsort(items, kept, sizeof *items, by_hash);
    return kept;
}

size_t rumor_categories_merge(rumor_category *items, size_t count) {
    qsort(items, count, sizeof *items, by_hash);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && items[kept - 1].hash == items[i].hash)
            items[kept - 1].rows += items[i].rows;
        else
            items[kept++] = items[i];
    }
    return kept;
}

static json_t *tally_to_json(const rumor_tally *tally) {
    return json_pack("{sI sf sf}", "count", (json_int_t)tally->count, "mean", tally->mean,
                     "squares", tally->squares);
}

json_t *rumor_column_statistics_to_json(const rumor_column_statistics *column) {
    const char *kind = KINDS[column->kind];
    if (column->kind == RUMOR_COLUMN_NUMBERS)
        return json_pack("{so}", kind, tally_to_json(&column->numbers));
    if (column->kind != RUMOR_COLUMN_CATEGORIES)
        return json_string(kind);
    json_t *list = json_array();
    for (size_t i = 0; i < column->category_count; i++)
        list = appended(list, json_pack("[II]", (json_int_t)column->categories[i].hash,
                                        (json_int_t)column->categories[i].rows));
    return json_pack("{so}", kind, list);
}

json_t *rumor_label_statistics_to_json(const rumor_label_statistics *label) {
    json_t *list = json_array();
    for (size_t i = 0; i < label->classes.count; i++)
        list = appended(list,
                        json_pack("[sI]", label->classes.names[i], (json_int_t)label->counts[i]));
    return json_pack("{so so}", "numbers", tally_to_json(&label->numbers), "classes", list);
}

static bool read_count(const json_t *json, uint64_t most, uint64_t *out) {
    *out = (uint64_t)json_integer_value(json);
    return json_is_integer(json) && *out <= most;
}

static bool read_tally(const json_t *json, uint64_t rows, rumor_tally *out) {
    const json_t *mean = json_object_get(json, "mean"), *squares = json_object_get(json, "squares");
    uint64_t count;
    if (!read_count(json_object_get(json, "count"), rows, &count))
        return false;
    *out = (rumor_tally){count, json_number_value(mean), .squares = json_number_value(squares)};
    return json_is_number(mean) && json_is_number(squares) &&
           fabs(out->mean) <= RUMOR_LARGEST_NUMBER && out->squares >= 0 &&
           sqrt(out->squares) <= RUMOR_LARGEST_NUMBER * sqrt((double)count);
}

static bool read_categories(const json_t *list, uint64_t rows, rumor_column_statistics *out) {
    out->category_count = json_array_size(list);
    if (out->category_count == 0 || out->category_count > RUMOR_MAX_COLUMN_CATEGORIES)
        return false;
    for (size_t i = 0; i < out->category_count; i++) {
        const json_t *pair = json_array_get(list, i);
        uint64_t hash, count;
        if (!read_count(json_array_get(pair, 0), UINT32_MAX, &hash) ||
            !read_count(json_array_get(pair, 1), rows, &count))
            return false;
        out->categories[i] = (rumor_category){(uint32_t)hash, count};
        rows -= count;
    }
    return true;
}

bool rumor_column_statistics_from_json(const json_t *json, uint64_t rows,
                                       rumor_column_statistics *out) {
    out->numbers = (rumor_tally){0};
    out->category_count = 0;
    for (out->kind = 0; json_is_string(json) && out->kind < RUMOR_COLUMN_NUMBERS; out->kind++)
        if (strcmp(json_string_value(json), KINDS[out->kind]) == 0)
            return true;
    const json_t *numbers = json_object_get(json, KINDS[RUMOR_COLUMN_NUMBERS]);
    out->kind = numbers ? RUMOR_COLUMN_NUMBERS : RUMOR_COLUMN_CATEGORIES;
    return numbers ? read_tally(numbers, rows, &out->numbers) && out->numbers.count > 0
                   : read_categories(json_object_get(json, KINDS[out->kind]), rows, out);
}

bool rumor_label_statistics_from_json(const json_t *json, uint64_t rows,
                                      rumor_label_statistics *out) {
    const json_t *list = json_object_get(json, "classes");
    out->classes.count = 0;
    out->classes.case_sensitive = true;
    if (!read_tally(json_object_get(json, "numbers"), rows, &out->numbers))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *pair = json_array_get(list, i), *name = json_array_get(pair, 0);
        if (rumor_classes_append(&out->classes, json_string_value(name), json_string_length(name),
                                 &(rumor_error){0}) != RUMOR_OK ||
            !read_count(json_array_get(pair, 1), rows, &out->counts[i]))
            return false;
        rows -= out->counts[i];
    }
    return true;
}
