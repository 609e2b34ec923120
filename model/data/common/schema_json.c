/* A schema to and from JSON. docs/data.md gives the format. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/data/common/json_chain.h"
#include "model/data/common/name.h"
#include "model/data/common/number.h"
#include "model/data/common/schema.h"

enum { HASH_DIGITS = 8 };

static const char *const INPUTS[] = {[RUMOR_INPUT_PIXELS] = "pixels",
                                     [RUMOR_INPUT_NUMBERS] = "numbers",
                                     [RUMOR_INPUT_COLUMNS] = "columns",
                                     [RUMOR_INPUT_TOKENS] = "tokens"};

static const char *const FILTERS[] = {[RUMOR_FILTER_AREA] = "area",
                                      [RUMOR_FILTER_BILINEAR] = "bilinear",
                                      [RUMOR_FILTER_BICUBIC] = "bicubic"};

static json_t *with_scaling(json_t *object, rumor_scaling scaling) {
    return with(with(object, "mean", json_real(scaling.mean)), "scale", json_real(scaling.scale));
}

static json_t *column_to_json(const rumor_schema *schema, const rumor_column *column) {
    json_t *json = *column->name ? json_pack("{ss}", "name", column->name) : json_object();
    if (column->category_count == 0) {
        json = with_scaling(json, column->scaling);
        return column->gaps ? with(json, "gaps", json_true()) : json;
    }
    const uint32_t *hashes = schema->categories + column->first_category;
    json_t *list = json_array();
    for (size_t i = 0; i < column->category_count; i++)
        list = appended(list, json_sprintf("%0*x", HASH_DIGITS, hashes[i]));
    return with(json, "categories", list);
}

static json_t *with_resizing(json_t *json, const rumor_resizing *resizing) {
    if (resizing->filter != RUMOR_FILTER_AREA)
        json = with(json, "filter", json_string(FILTERS[resizing->filter]));
    if (resizing->crop > 0)
        json = with(json, "crop", json_real(resizing->crop));
    return resizing->white ? with(json, "white", json_integer(resizing->white)) : json;
}

json_t *rumor_schema_to_json(const rumor_schema *schema) {
    json_t *json = json_pack("{ss}", "input", INPUTS[schema->input]);
    if (schema->input == RUMOR_INPUT_COLUMNS) {
        json = with(json, "label", json_string(schema->label));
        if (*schema->group)
            json = with(json, "group", json_string(schema->group));
    } else {
        json_t *shape = json_array();
        for (size_t i = 0; i < schema->shape.rank; i++)
            shape = appended(shape, json_integer((json_int_t)schema->shape.sizes[i]));
        json = with(json, "shape", shape);
    }
    if (schema->input == RUMOR_INPUT_TOKENS)
        return with(json, "vocabulary", json_integer((json_int_t)schema->vocabulary));
    if (schema->classes.case_sensitive)
        json = with(json, "case_sensitive", json_true());
    if (schema->input == RUMOR_INPUT_PIXELS) {
        json = with_resizing(json, &schema->resizing);
    } else {
        json_t *columns = json_array();
        for (size_t i = 0; i < schema->column_count; i++)
            columns = appended(columns, column_to_json(schema, &schema->columns[i]));
        json = with(json, "columns", columns);
    }
    if (schema->classes.count == 0)
        return with(json, "target", with_scaling(json_object(), schema->target));
    json_t *classes = json_array();
    for (size_t i = 0; i < schema->classes.count; i++)
        classes = appended(classes, json_string(schema->classes.names[i]));
    json = with(json, "classes", classes);
    if (!schema->is_weighted)
        return json;
    json_t *weights = json_array();
    for (size_t i = 0; i < schema->classes.count; i++)
        weights = appended(weights, json_real(schema->class_weights[i]));
    return with(json, "class_weights", weights);
}

static rumor_status check_json_size(const json_t *json, rumor_error *err) {
    size_t bytes = json_dumpb(json, NULL, 0, JSON_COMPACT);
    if (bytes < RUMOR_MAX_SCHEMA_BYTES)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "the schema takes %zu bytes, but must stay under %d; leave columns out with "
                      "--ignore or --columns",
                      bytes, RUMOR_MAX_SCHEMA_BYTES);
}

rumor_status rumor_schema_check_size(const rumor_schema *schema, rumor_error *err) {
    json_t *json = rumor_schema_to_json(schema);
    rumor_status status = json ? check_json_size(json, err) : rumor_out_of_memory(err);
    json_decref(json);
    return status;
}

/* "" unless it is a string without a NUL inside. */
static const char *text_of(const json_t *json) {
    const char *text = json_string_value(json);
    return text && strlen(text) == json_string_length(json) ? text : "";
}

static rumor_status read_scaling(const json_t *json, rumor_scaling *out, rumor_error *err) {
    const json_t *mean = json_object_get(json, "mean");
    *out =
        (rumor_scaling){json_number_value(mean), json_number_value(json_object_get(json, "scale"))};
    if (json_is_number(mean) && out->scale > 0 &&
        fmax(fabs(out->mean), out->scale) <= 2 * RUMOR_LARGEST_NUMBER)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT, "a mean or scale is missing or out of range");
}

static rumor_status read_column(const json_t *json, rumor_schema *out, rumor_error *err) {
    rumor_column *column;
    RUMOR_TRY(rumor_schema_add_column(out, text_of(json_object_get(json, "name")), &column, err));
    const json_t *categories = json_object_get(json, "categories");
    if (json_array_size(categories) == 0) {
        column->gaps = json_is_true(json_object_get(json, "gaps"));
        return read_scaling(json, &column->scaling, err);
    }
    for (size_t i = 0; i < json_array_size(categories); i++) {
        const char *hash = text_of(json_array_get(categories, i));
        if (strspn(hash, "0123456789abcdef") != HASH_DIGITS || hash[HASH_DIGITS])
            return rumor_fail(err, RUMOR_BAD_INPUT, "a category is not %d hex digits", HASH_DIGITS);
        RUMOR_TRY(rumor_schema_add_category(out, (uint32_t)strtoul(hash, NULL, 16), err));
    }
    return RUMOR_OK;
}

static rumor_status read_table(const json_t *json, rumor_schema *out, rumor_error *err) {
    const json_t *columns = json_object_get(json, "columns");
    RUMOR_TRY(rumor_column_name(text_of(json_object_get(json, "label")), out->label, err));
    const json_t *group = json_object_get(json, "group");
    if (group)
        RUMOR_TRY(rumor_column_name(text_of(group), out->group, err));
    uint64_t keys[1 + RUMOR_MAX_COLUMNS] = {rumor_name_key(out->label)};
    for (size_t i = 0; i < json_array_size(columns); i++) {
        RUMOR_TRY(read_column(json_array_get(columns, i), out, err));
        const char *name = out->columns[i].name;
        keys[i + 1] = rumor_name_key(name);
        for (size_t j = 0; j <= i; j++)
            if (keys[j] == keys[i + 1])
                return rumor_fail(err, RUMOR_BAD_INPUT, "column '%s' is named twice", name);
    }
    return rumor_schema_measure_columns(out, err);
}

static rumor_status read_resizing(const json_t *json, rumor_resizing *out, rumor_error *err) {
    const json_t *name = json_object_get(json, "filter");
    size_t filter = 0;
    while (name && filter < RUMOR_COUNT(FILTERS) && strcmp(text_of(name), FILTERS[filter]) != 0)
        filter++;
    double crop = json_number_value(json_object_get(json, "crop"));
    json_int_t white = json_integer_value(json_object_get(json, "white"));
    bool can_crop = filter != RUMOR_FILTER_AREA && crop >= RUMOR_LEAST_CROP && crop <= 1;
    if (filter == RUMOR_COUNT(FILTERS) || (crop != 0 && !can_crop) || white < 0 ||
        white > UINT16_MAX)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its filter, crop or white level is out of range");
    *out = (rumor_resizing){(rumor_filter)filter, crop, (uint16_t)white};
    return RUMOR_OK;
}

static rumor_status read_tensor(const json_t *json, rumor_schema *out, rumor_error *err) {
    const json_t *shape = json_object_get(json, "shape");
    for (size_t i = 0; i < json_array_size(shape); i++)
        RUMOR_TRY(
            rumor_shape_append(&out->shape, json_integer_value(json_array_get(shape, i)), err));
    if (out->input != RUMOR_INPUT_NUMBERS)
        return RUMOR_OK;
    const json_t *columns = json_object_get(json, "columns");
    size_t count = json_array_size(columns);
    if (count > RUMOR_MAX_COLUMNS || (count != 1 && count != rumor_shape_features(&out->shape)))
        return rumor_fail(err, RUMOR_BAD_INPUT, "its scaling does not suit its shape");
    for (size_t i = 0; i < count; i++) {
        rumor_column *column = &out->columns[out->column_count++];
        *column = (rumor_column){0};
        RUMOR_TRY(read_scaling(json_array_get(columns, i), &column->scaling, err));
    }
    return RUMOR_OK;
}

static rumor_status read_vocabulary(const json_t *json, rumor_schema *out, rumor_error *err) {
    json_int_t size = json_integer_value(json_object_get(json, "vocabulary"));
    if (out->shape.rank != 1 || size < 1 || size > RUMOR_MAX_VOCABULARY)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "tokens need a shape of one dimension and a vocabulary of 1 to %d",
                          RUMOR_MAX_VOCABULARY);
    out->vocabulary = (size_t)size;
    return RUMOR_OK;
}

static rumor_status read_class_weights(const json_t *list, rumor_schema *out, rumor_error *err) {
    out->is_weighted = list;
    for (size_t i = 0; list && i < out->classes.count; i++) {
        double weight = out->class_weights[i] = json_number_value(json_array_get(list, i));
        if (weight < 1 || weight > RUMOR_MAX_CLASS_WEIGHT)
            return rumor_fail(err, RUMOR_BAD_INPUT, "a class weight is missing or out of range");
    }
    return RUMOR_OK;
}

static rumor_status read_schema(const json_t *json, rumor_schema *out, rumor_error *err) {
    const char *input = text_of(json_object_get(json, "input"));
    size_t kind = 0;
    while (kind < RUMOR_COUNT(INPUTS) && strcmp(input, INPUTS[kind]) != 0)
        kind++;
    if (kind == RUMOR_COUNT(INPUTS))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "its input is not of a kind that this version reads");
    RUMOR_TRY(check_json_size(json, err));
    out->input = (rumor_input)kind;
    out->shape.rank = out->classes.count = out->column_count = out->category_count = 0;
    out->vocabulary = 0;
    out->label[0] = out->group[0] = '\0';
    out->is_weighted = false;
    out->classes.case_sensitive = json_is_true(json_object_get(json, "case_sensitive"));
    RUMOR_TRY(read_resizing(json, &out->resizing, err));
    RUMOR_TRY(kind == RUMOR_INPUT_COLUMNS ? read_table(json, out, err)
                                          : read_tensor(json, out, err));
    if (kind == RUMOR_INPUT_TOKENS)
        return read_vocabulary(json, out, err);

    const json_t *classes = json_object_get(json, "classes");
    const json_t *target = json_object_get(json, "target");
    if (out->shape.rank == 0 || (json_array_size(classes) == 0 && !target))
        return rumor_fail(err, RUMOR_BAD_INPUT, "it lacks a shape or classes");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *name = json_array_get(classes, i);
        RUMOR_TRY(rumor_classes_append(&out->classes, json_string_value(name),
                                       json_string_length(name), err));
    }
    return out->classes.count > 0
               ? read_class_weights(json_object_get(json, "class_weights"), out, err)
               : read_scaling(target, &out->target, err);
}

rumor_status rumor_schema_from_json(const json_t *json, rumor_schema *out, rumor_error *err) {
    rumor_status status = read_schema(json, out, err);
    if (status != RUMOR_OK)
        rumor_wrap(err, "the job's data schema");
    return status;
}
