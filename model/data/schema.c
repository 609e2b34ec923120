#include "model/data/schema.h"

#include <string.h>

#include "base/text.h"

static const char PIXELS[] = "pixels"; /* Bytes, divided by 255. */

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
    classes->count++;
    return RUMOR_OK;
}

rumor_status rumor_classes_parse(const char *list, rumor_classes *out, rumor_error *err) {
    out->count = 0;
    do {
        const char *name = list + strspn(list, " ");
        size_t length = strcspn(name, ",");
        list = name + length;
        while (length > 0 && name[length - 1] == ' ')
            length--;
        RUMOR_TRY(rumor_classes_append(out, name, length, err));
    } while (*list++ == ',');
    return RUMOR_OK;
}

int rumor_classes_find(const rumor_classes *classes, const char *name) {
    for (size_t i = 0; i < classes->count; i++)
        if (strcmp(classes->names[i], name) == 0)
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

json_t *rumor_schema_to_json(const rumor_schema *schema) {
    json_t *shape = json_array(), *classes = json_array();
    int failed = 0;
    for (size_t i = 0; i < schema->shape.rank; i++)
        failed |= json_array_append_new(shape, json_integer((json_int_t)schema->shape.sizes[i]));
    for (size_t i = 0; i < schema->classes.count; i++)
        failed |= json_array_append_new(classes, json_string(schema->classes.names[i]));
    json_t *json =
        failed ? NULL
               : json_pack("{ss sO sO}", "input", PIXELS, "shape", shape, "classes", classes);
    json_decref(shape);
    json_decref(classes);
    return json;
}

static rumor_status read_schema(const json_t *json, rumor_schema *out, rumor_error *err) {
    const char *input = json_string_value(json_object_get(json, "input"));
    const json_t *shape = json_object_get(json, "shape");
    const json_t *classes = json_object_get(json, "classes");
    if (!input || strcmp(input, PIXELS) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "its input is not of a kind that this version reads");
    if (json_array_size(shape) == 0 || json_array_size(classes) == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "it lacks a shape or classes");

    out->shape.rank = out->classes.count = 0;
    for (size_t i = 0; i < json_array_size(shape); i++)
        RUMOR_TRY(
            rumor_shape_append(&out->shape, json_integer_value(json_array_get(shape, i)), err));
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *name = json_array_get(classes, i);
        RUMOR_TRY(rumor_classes_append(&out->classes, json_string_value(name),
                                       json_string_length(name), err));
    }
    return RUMOR_OK;
}

rumor_status rumor_schema_from_json(const json_t *json, rumor_schema *out, rumor_error *err) {
    rumor_status status = read_schema(json, out, err);
    if (status != RUMOR_OK)
        rumor_wrap(err, "the job's data schema");
    return status;
}
