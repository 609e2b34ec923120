#include "model/data/common/schema.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "model/data/common/name.h"

rumor_status rumor_shape_append(rumor_shape *shape, long long size, rumor_error *err) {
    if (shape->rank == RUMOR_MAX_SAMPLE_RANK)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a sample has more than %d dimensions",
                          RUMOR_MAX_SAMPLE_RANK);
    if (size < 1)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a sample has a dimension of size %lld", size);
    if (size > (long long)(RUMOR_MAX_FEATURES / rumor_shape_features(shape)))
        return rumor_fail(err, RUMOR_BAD_INPUT, "a sample has more than the limit of %d values",
                          RUMOR_MAX_FEATURES);
    shape->sizes[shape->rank++] = (size_t)size;
    return RUMOR_OK;
}

size_t rumor_shape_features(const rumor_shape *shape) {
    size_t features = 1;
    for (size_t i = 0; i < shape->rank; i++)
        features *= shape->sizes[i];
    return features;
}

bool rumor_shape_equal(const rumor_shape *a, const rumor_shape *b) {
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, a->rank * sizeof a->sizes[0]) == 0;
}

rumor_phrase rumor_shape_phrase(const rumor_shape *shape) {
    rumor_phrase phrase = {""};
    for (size_t i = 0; i < shape->rank; i++)
        rumor_text_append(phrase.text, sizeof phrase.text, "%s%zu", i ? "x" : "", shape->sizes[i]);
    return phrase;
}

rumor_status rumor_classes_append(rumor_classes *classes, const char *name, size_t length,
                                  rumor_error *err) {
    if (classes->count == RUMOR_MAX_CLASSES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "more than %d classes", RUMOR_MAX_CLASSES);
    if (length == 0 || length >= RUMOR_CLASS_NAME_SIZE)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a class name must have 1 to %d bytes",
                          RUMOR_CLASS_NAME_SIZE - 1);
    char *copy = classes->names[classes->count];
    memcpy(copy, name, length);
    copy[length] = '\0';
    rumor_text_clean(copy);
    if (strlen(copy) != length || memcmp(copy, name, length) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "class name '%s' is not plain text", copy);
    if (rumor_classes_find(classes, copy) >= 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "class '%s' is named twice", copy);
    classes->keys[classes->count++] = rumor_name_key_cased(copy, classes->case_sensitive);
    return RUMOR_OK;
}

rumor_status rumor_classes_parse(const char *list, rumor_classes *out, rumor_error *err) {
    out->count = 0;
    out->case_sensitive = true;
    do {
        const char *name = list + strspn(list, " ");
        size_t length = strcspn(name, ",");
        list = name + length;
        while (length > 0 && name[length - 1] == ' ')
            length--;
        RUMOR_TRY(rumor_classes_append(out, name, length, err));
    } while (*list++ == ',');
    rumor_classes_set_case(out, false);
    for (size_t i = 0; i < out->count; i++)
        if (rumor_classes_find(out, out->names[i]) != (int)i)
            rumor_classes_set_case(out, true);
    return RUMOR_OK;
}

void rumor_classes_set_case(rumor_classes *classes, bool case_sensitive) {
    classes->case_sensitive = case_sensitive;
    for (size_t i = 0; i < classes->count; i++)
        classes->keys[i] = rumor_name_key_cased(classes->names[i], case_sensitive);
}

int rumor_classes_find(const rumor_classes *classes, const char *name) {
    uint64_t key = rumor_name_key_cased(name, classes->case_sensitive);
    for (size_t i = 0; i < classes->count; i++)
        if (classes->keys[i] == key)
            return (int)i;
    return -1;
}

bool rumor_classes_equal(const rumor_classes *a, const rumor_classes *b) {
    for (size_t i = 0; i < a->count; i++)
        if (rumor_classes_find(b, a->names[i]) < 0)
            return false;
    return a->count == b->count;
}

rumor_phrase rumor_classes_phrase(const rumor_classes *classes) {
    rumor_phrase phrase = {""};
    for (size_t i = 0; i < classes->count; i++) {
        bool fits =
            strlen(phrase.text) + strlen(classes->names[i]) + sizeof ",,..." <= sizeof phrase.text;
        rumor_text_append(phrase.text, sizeof phrase.text, "%s%s", i ? "," : "",
                          fits ? classes->names[i] : "...");
        if (!fits)
            break;
    }
    return phrase;
}

static int compare_names(const void *a, const void *b) {
    return rumor_name_compare(a, b);
}

void rumor_classes_sort(rumor_classes *classes) {
    qsort(classes->names, classes->count, sizeof classes->names[0], compare_names);
    rumor_classes_set_case(classes, classes->case_sensitive);
}

rumor_status rumor_column_name(const char *name, char out[RUMOR_COLUMN_NAME_SIZE],
                               rumor_error *err) {
    char tidy[RUMOR_COLUMN_NAME_SIZE];
    size_t length = rumor_name_tidy(name, tidy, sizeof tidy);
    memcpy(out, tidy, strlen(tidy) + 1);
    rumor_text_clean(out);
    if (length > 0 && length < sizeof tidy && strcmp(out, tidy) == 0)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "column name '%.100s' is not 1 to %d bytes of plain text", out,
                      RUMOR_COLUMN_NAME_SIZE - 1);
}

size_t rumor_column_width(const rumor_column *column) {
    return column->category_count > 0 ? column->category_count + RUMOR_RESERVED_BUCKETS
                                      : 1U + column->gaps;
}

rumor_status rumor_schema_add_column(rumor_schema *schema, const char *name, rumor_column **added,
                                     rumor_error *err) {
    if (schema->column_count == RUMOR_MAX_COLUMNS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "more than %d columns", RUMOR_MAX_COLUMNS);
    *added = &schema->columns[schema->column_count++];
    **added = (rumor_column){.first_category = schema->category_count};
    return rumor_column_name(name, (*added)->name, err);
}

rumor_status rumor_schema_add_category(rumor_schema *schema, uint32_t hash, rumor_error *err) {
    rumor_column *column = &schema->columns[schema->column_count - 1];
    if (schema->category_count == RUMOR_MAX_CATEGORIES)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "with so many categories the schema cannot stay under %d bytes; leave "
                          "columns out with --ignore or --columns",
                          RUMOR_MAX_SCHEMA_BYTES);
    if (column->category_count == RUMOR_MAX_COLUMN_CATEGORIES ||
        (column->category_count > 0 && hash <= schema->categories[schema->category_count - 1]))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the categories of '%s' are too many or out of order", column->name);
    schema->categories[schema->category_count++] = hash;
    column->category_count++;
    return RUMOR_OK;
}

static int by_name(const void *a, const void *b) {
    return rumor_name_compare(((const rumor_column *)a)->name, ((const rumor_column *)b)->name);
}

void rumor_schema_sort_columns(rumor_schema *schema) {
    qsort(schema->columns, schema->column_count, sizeof *schema->columns, by_name);
}

rumor_status rumor_schema_measure_columns(rumor_schema *schema, rumor_error *err) {
    size_t width = 0;
    for (size_t i = 0; i < schema->column_count; i++)
        width += rumor_column_width(&schema->columns[i]);
    return rumor_shape_append(&schema->shape, (long long)width, err);
}

static int compare_hashes(const void *a, const void *b) {
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

uint32_t rumor_schema_category_place(const rumor_schema *schema, const rumor_column *column,
                                     uint32_t hash) {
    const uint32_t *known = schema->categories + column->first_category;
    const uint32_t *found =
        bsearch(&hash, known, column->category_count, sizeof hash, compare_hashes);
    return found ? (uint32_t)(found - known)
                 : (uint32_t)column->category_count + hash % RUMOR_RESERVED_BUCKETS;
}

rumor_status rumor_schema_expect(const rumor_schema *job, rumor_input input, const char *path,
                                 rumor_error *err) {
    static const char *const nouns[] = {[RUMOR_INPUT_PIXELS] = "8-bit images",
                                        [RUMOR_INPUT_NUMBERS] = "an array of numbers",
                                        [RUMOR_INPUT_COLUMNS] = "a table",
                                        [RUMOR_INPUT_TOKENS] = "text"};
    if (job->input == input)
        return RUMOR_OK;
    const char *hint = "";
    if (input == RUMOR_INPUT_TOKENS && job->input == RUMOR_INPUT_COLUMNS)
        hint = "; a table's name should end in .csv";
    if (input == RUMOR_INPUT_COLUMNS && job->input == RUMOR_INPUT_TOKENS)
        hint = "; a file whose name ends in .text is always read as text";
    return rumor_fail(err, RUMOR_REFUSED, "%s: the data is %s, but the job takes %s%s", path,
                      nouns[input], nouns[job->input], hint);
}
