/* A file is a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes,
 * which the header's offsets must cover exactly. */
#include "model/learner/safetensors.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "values are stored as they are in memory");

/* The format allows 100 MB, but parsed JSON takes up to 80 times the room of its text. */
enum { MAX_HEADER_BYTES = 4 << 20, HEADER_ALIGNMENT = 8 };

static const char METADATA[] = "__metadata__";

typedef struct {
    const char *name;
    size_t bytes;
    rumor_dtype dtype;
} dtype_info;

static const dtype_info DTYPES[] = {
    [RUMOR_DTYPE_F32] = {"F32", 4, RUMOR_DTYPE_F32},
    [RUMOR_DTYPE_U8] = {"U8", 1, RUMOR_DTYPE_U8},
    [RUMOR_DTYPE_F16] = {"F16", 2, RUMOR_DTYPE_F16},
    [RUMOR_DTYPE_BF16] = {"BF16", 2, RUMOR_DTYPE_BF16},
    {"BOOL", 1, RUMOR_DTYPE_OTHER},
    {"I8", 1, RUMOR_DTYPE_OTHER},
    {"F8_E4M3", 1, RUMOR_DTYPE_OTHER},
    {"F8_E5M2", 1, RUMOR_DTYPE_OTHER},
    {"I16", 2, RUMOR_DTYPE_OTHER},
    {"U16", 2, RUMOR_DTYPE_OTHER},

    {"I32", 4, RUMOR_DTYPE_OTHER},
    {"U32", 4, RUMOR_DTYPE_OTHER},
    {"I64", 8, RUMOR_DTYPE_OTHER},
    {"U64", 8, RUMOR_DTYPE_OTHER},
    {"F64", 8, RUMOR_DTYPE_OTHER},
};

struct rumor_safetensors {
    json_t *header; /* Owns the names. */
    size_t count;
    rumor_tensor *tensors;
};

static json_t *describe_tensor(const rumor_tensor *tensor, size_t offset) {
    json_t *shape = json_array();
    for (size_t i = 0; i < tensor->rank; i++) {
        if (json_array_append_new(shape, json_integer((json_int_t)tensor->shape[i])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    size_t end = offset + tensor->bytes;
    return json_pack("{ss so s[II]}", "dtype", DTYPES[tensor->dtype].name, "shape", shape,
                     "data_offsets", (json_int_t)offset, (json_int_t)end);
}

/* The header's text, to be freed, or NULL. */
static char *describe_file(const rumor_tensor *tensors, size_t count, const json_t *metadata) {
    json_t *header = json_object();
    int failed = metadata ? json_object_set_new(header, METADATA, json_deep_copy(metadata)) : 0;
    for (size_t i = 0, offset = 0; i < count; offset += tensors[i++].bytes)
        failed |=
            json_object_set_new(header, tensors[i].name, describe_tensor(&tensors[i], offset));
    char *text = failed ? NULL : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

static rumor_status write_header(FILE *file, const char *header, rumor_error *err) {
    uint64_t length = rumor_round_up(strlen(header), HEADER_ALIGNMENT);
    if (length > MAX_HEADER_BYTES)
        return rumor_fail(err, RUMOR_FAILED, "the header is over the limit of %d bytes",
                          MAX_HEADER_BYTES);
    if (fwrite(&length, sizeof length, 1, file) != 1 ||
        fprintf(file, "%-*s", (int)length, header) < 0)
        return rumor_fail(err, RUMOR_FAILED, "%s", strerror(errno));
    return RUMOR_OK;
}

rumor_status rumor_safetensors_write_header(FILE *file, const rumor_tensor *tensors, size_t count,
                                            const json_t *metadata, rumor_error *err) {
    for (size_t i = 0; i < count; i++)
        if (tensors[i].dtype == RUMOR_DTYPE_OTHER)
            return rumor_fail(err, RUMOR_FAILED, "tensor %s has a type that cannot be written",
                              tensors[i].name);
    char *header = describe_file(tensors, count, metadata);
    if (!header)
        return rumor_out_of_memory(err);
    rumor_status status = write_header(file, header, err);
    free(header);
    return status;
}

rumor_status rumor_safetensors_write(FILE *file, const rumor_tensor *tensors, size_t count,
                                     const json_t *metadata, rumor_error *err) {
    RUMOR_TRY(rumor_safetensors_write_header(file, tensors, count, metadata, err));
    bool written = true;
    for (size_t i = 0; written && i < count; i++)
        written = tensors[i].bytes == 0 || fwrite(tensors[i].data, tensors[i].bytes, 1, file) == 1;
    if (!written || fflush(file) != 0)
        return rumor_fail(err, RUMOR_FAILED, "%s", strerror(errno));
    return RUMOR_OK;
}

static const dtype_info *find_dtype(const char *name) {
    for (size_t i = 0; name && i < RUMOR_COUNT(DTYPES); i++)
        if (strcmp(name, DTYPES[i].name) == 0)
            return &DTYPES[i];
    return NULL;
}

static bool read_size(const json_t *array, size_t index, size_t *out) {
    const json_t *item = json_array_get(array, index);
    json_int_t value = json_integer_value(item);
    *out = (size_t)value;
    return json_is_integer(item) && value >= 0 && (json_int_t)*out == value;
}

static rumor_status parse_tensor(const json_t *entry, const uint8_t *data, size_t data_size,
                                 rumor_tensor *tensor, rumor_error *err) {
    const dtype_info *type = find_dtype(json_string_value(json_object_get(entry, "dtype")));
    if (!type)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its dtype is missing or unknown");
    tensor->dtype = type->dtype;
    tensor->bytes = type->bytes;

    const json_t *shape = json_object_get(entry, "shape");
    if (!json_is_array(shape) || json_array_size(shape) > RUMOR_MAX_RANK)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its shape is not a list of up to %d sizes",
                          RUMOR_MAX_RANK);
    tensor->rank = json_array_size(shape);
    for (size_t i = 0; i < tensor->rank; i++)
        if (!read_size(shape, i, &tensor->shape[i]) ||
            __builtin_mul_overflow(tensor->bytes, tensor->shape[i], &tensor->bytes))
            return rumor_fail(err, RUMOR_BAD_INPUT, "its shape has an impossible size");

    const json_t *offsets = json_object_get(entry, "data_offsets");
    size_t begin, end;
    if (json_array_size(offsets) != 2 || !read_size(offsets, 0, &begin) ||
        !read_size(offsets, 1, &end) || end < begin || end - begin != tensor->bytes)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its offsets do not fit its shape");
    if (end > data_size)
        return rumor_fail(err, RUMOR_BAD_INPUT, "truncated: the file ends before the tensor does");
    tensor->data = data + begin;
    return RUMOR_OK;
}

static rumor_status check_metadata(json_t *metadata, rumor_error *err) {
    bool valid = json_is_object(metadata) || json_is_null(metadata);
    const char *key;
    const json_t *value;
    json_object_foreach(metadata, key, value) {
        valid = valid && json_is_string(value);
    }
    return valid ? RUMOR_OK
                 : rumor_fail(err, RUMOR_BAD_INPUT, "the metadata is not an object of strings");
}

/* An empty tensor sorts before the one that starts at the same place. */
static int by_place(const void *left, const void *right) {
    const rumor_tensor *a = left, *b = right;
    if (a->data != b->data)
        return a->data < b->data ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static rumor_status parse_entries(rumor_safetensors *file, const uint8_t *data, size_t data_size,
                                  rumor_error *err) {
    file->tensors = calloc(json_object_size(file->header) + 1, sizeof *file->tensors);
    if (!file->tensors)
        return rumor_out_of_memory(err);
    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry) {
        if (strcmp(name, METADATA) == 0) {
            RUMOR_TRY(check_metadata(entry, err));
            continue;
        }
        rumor_tensor *tensor = &file->tensors[file->count++];
        tensor->name = name;
        if (parse_tensor(entry, data, data_size, tensor, err) != RUMOR_OK)
            return rumor_wrap(err, "tensor %.100s", name);
    }

    qsort(file->tensors, file->count, sizeof *file->tensors, by_place);
    size_t covered = 0;
    for (size_t i = 0; i < file->count; covered += file->tensors[i++].bytes)
        if (file->tensors[i].data != data + covered)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "tensor %.100s overlaps another or follows a gap",
                              file->tensors[i].name);
    if (covered != data_size)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%zu bytes follow the last tensor",
                          data_size - covered);
    return RUMOR_OK;
}

static rumor_status parse_file(rumor_safetensors *file, const uint8_t *bytes, size_t size,
                               rumor_error *err) {
    uint64_t length;
    if (size < sizeof length)
        return rumor_fail(err, RUMOR_BAD_INPUT, "truncated: too short for a safetensors file");
    memcpy(&length, bytes, sizeof length);
    bytes += sizeof length;
    size -= sizeof length;
    if (length > MAX_HEADER_BYTES)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "not a safetensors file, or its header is over the limit of %d bytes",
                          MAX_HEADER_BYTES);
    if (length > size)
        return rumor_fail(err, RUMOR_BAD_INPUT, "truncated: the file ends within its header");

    json_error_t json_error;
    file->header = json_loadb((const char *)bytes, length, JSON_REJECT_DUPLICATES, &json_error);
    if (!file->header)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the header is not valid JSON: %s",
                          json_error.text);
    if (!json_is_object(file->header))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the header is not a JSON object");
    return parse_entries(file, bytes + length, size - length, err);
}

rumor_status rumor_safetensors_parse(const void *bytes, size_t size, rumor_safetensors **out,
                                     rumor_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    rumor_status status = parse_file(*out, bytes, size, err);
    if (status != RUMOR_OK) {
        rumor_text_clean(err->message); /* It may quote the file. */
        rumor_safetensors_free(*out);
        *out = NULL;
    }
    return status;
}

void rumor_safetensors_free(rumor_safetensors *file) {
    if (!file)
        return;
    json_decref(file->header);
    free(file->tensors);
    free(file);
}

const rumor_tensor *rumor_safetensors_tensors(const rumor_safetensors *file, size_t *count) {
    *count = file->count;
    return file->tensors;
}

const rumor_tensor *rumor_safetensors_find(const rumor_safetensors *file, const char *name) {
    for (size_t i = 0; i < file->count; i++)
        if (strcmp(file->tensors[i].name, name) == 0)
            return &file->tensors[i];
    return NULL;
}

const char *rumor_safetensors_metadata(const rumor_safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}
