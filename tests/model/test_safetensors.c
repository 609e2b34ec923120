#include <criterion/criterion.h>
#include <string.h>

#include "base/util.h"
#include "model/learner/safetensors.h"

TestSuite(safetensors, .timeout = 60);

static const float MATRIX[] = {1, 2, 3, 4, 5, 6};
static const rumor_tensor TENSORS[] = {
    {"z", RUMOR_DTYPE_U8, .rank = 1, {3}, "abc", .bytes = 3},
    {"empty", RUMOR_DTYPE_F32, .rank = 2, {0, 7}, "", .bytes = 0},
    {"matrix", RUMOR_DTYPE_F32, .rank = 2, {2, 3}, MATRIX, .bytes = sizeof MATRIX},
    {"scalar", RUMOR_DTYPE_F32, .rank = 0, {0}, MATRIX, .bytes = sizeof(float)},
};

static char *write_example(size_t *size) {
    char *bytes;
    FILE *stream = open_memstream(&bytes, size);
    json_t *metadata = json_pack("{ss}", "job", "{\"é\": 1}");
    rumor_error err;
    cr_assert_eq(rumor_safetensors_write(stream, TENSORS, RUMOR_COUNT(TENSORS), metadata, &err),
                 RUMOR_OK);
    cr_assert_eq(fclose(stream), 0);
    json_decref(metadata);
    return bytes;
}

Test(safetensors, what_is_written_is_read_back_in_order) {
    size_t size, count;
    char *bytes = write_example(&size);
    cr_assert_eq(bytes[0] % 8, 0, "the data is aligned");
    rumor_error err;
    rumor_safetensors *file;
    cr_assert_eq(rumor_safetensors_parse(bytes, size, &file, &err), RUMOR_OK, "%s", err.message);
    const rumor_tensor *got = rumor_safetensors_tensors(file, &count);
    cr_assert_eq(count, RUMOR_COUNT(TENSORS));
    for (size_t i = 0; i < count; i++) {
        const rumor_tensor *wanted = &TENSORS[i];
        cr_assert_eq(rumor_safetensors_find(file, wanted->name), &got[i]);
        cr_assert(got[i].dtype == wanted->dtype && got[i].rank == wanted->rank);
        cr_assert_arr_eq(got[i].shape, wanted->shape, sizeof wanted->shape);
        cr_assert_eq(got[i].bytes, wanted->bytes);
        cr_assert_arr_eq(got[i].data, wanted->data, wanted->bytes);
    }
    cr_assert_str_eq(rumor_safetensors_metadata(file, "job"), "{\"é\": 1}");
    cr_assert_null(rumor_safetensors_metadata(file, "other"));
    cr_assert_null(rumor_safetensors_find(file, "__metadata__"));
    rumor_safetensors_free(file);
    free(bytes);
}

Test(safetensors, a_file_cut_at_any_byte_is_reported_as_truncated) {
    size_t size;
    char *bytes = write_example(&size);
    while (size-- > 0) {
        rumor_error err;
        rumor_safetensors *file;
        cr_assert_eq(rumor_safetensors_parse(bytes, size, &file, &err), RUMOR_BAD_INPUT);
        cr_assert(!file && strstr(err.message, "truncated"), "%s", err.message);
    }
    free(bytes);
}

Test(safetensors, a_full_disk_fails_the_write) {
    FILE *full = fopen("/dev/full", "w");
    cr_assert_not_null(full);
    rumor_error err;
    cr_assert_eq(rumor_safetensors_write(full, TENSORS, 1, NULL, &err), RUMOR_FAILED);
    cr_assert_str_eq(err.message, "No space left on device");
    fclose(full);
}

#define TENSOR(name, dtype, shape, offsets)                                                        \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
#define ONE(dtype, shape, offsets) "{" TENSOR("a", dtype, shape, offsets) "}"

Test(safetensors, a_hostile_header_is_refused_with_its_cause) {
    enum { DATA_BYTES = 8 };
    static const char *const cases[][2] = {
        {"", "not valid JSON"},
        {"[]", "not a JSON object"},
        {"{\"a\\u001b\":1}", "tensor a?: its dtype"},
        {"{\"__metadata__\":{\"a\":1}}", "not an object of strings"},
        {ONE("F33", "[2]", "[0,8]"), "dtype"},
        {ONE("F32", "2", "[0,8]"), "not a list"},
        {ONE("F32", "[1,1,1,1,1,1,1,1,2]", "[0,8]"), "up to 8 sizes"},
        {ONE("F32", "[-1,-2]", "[0,8]"), "impossible size"},
        {ONE("F32", "[2.0]", "[0,8]"), "impossible size"},
        {ONE("F32", "[4611686018427387906]", "[0,8]"), "impossible size"},
        {ONE("F32", "[1]", "[0,8]"), "do not fit"},
        {ONE("F32", "[2]", "[8,0]"), "do not fit"},
        {ONE("F32", "[2]", "[-8,0]"), "do not fit"},
        {ONE("F32", "[2]", "[0,8,8]"), "do not fit"},
        {ONE("F32", "[2]", "[4,12]"), "truncated"},
        {ONE("F32", "[1]", "[4,8]"), "follows a gap"},
        {ONE("F16", "[2]", "[0,4]"), "4 bytes follow"},
        {"{" TENSOR("a", "U8", "[8]", "[0,8]") "," TENSOR("b", "U8", "[4]", "[4,8]") "}",
         "overlaps"},
        {"{" TENSOR("a", "U8", "[4]", "[0,4]") "," TENSOR("a", "U8", "[4]", "[4,8]") "}",
         "duplicate"},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        char bytes[256] = {0};
        uint64_t length = strlen(cases[i][0]);
        memcpy(bytes, &length, sizeof length);
        memcpy(bytes + sizeof length, cases[i][0], length);
        rumor_error err;
        rumor_safetensors *file;
        cr_assert_eq(
            rumor_safetensors_parse(bytes, sizeof length + length + DATA_BYTES, &file, &err),
            RUMOR_BAD_INPUT, "%s", cases[i][0]);
        cr_assert(strstr(err.message, cases[i][1]), "%s: %s", cases[i][0], err.message);
    }
}

Test(safetensors, a_header_length_that_would_wrap_around_is_refused) {
    const uint64_t bytes[] = {UINT64_MAX, 0};
    rumor_error err;
    rumor_safetensors *file;
    cr_assert_eq(rumor_safetensors_parse(bytes, sizeof bytes, &file, &err), RUMOR_BAD_INPUT);
    cr_assert(strstr(err.message, "not a safetensors file"));
}
