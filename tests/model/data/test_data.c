#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "model/data/data.h"
#include "tests/model/fixtures.h"

TestSuite(data, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

static const rumor_data_config FOLDER = {.path = "d"};

static void expect_bad(rumor_data_config config, const char *words) {
    rumor_error err;
    rumor_data *data;
    cr_assert_eq(rumor_data_open(&config, &data, &err), RUMOR_BAD_INPUT, "for '%s'", words);
    cr_assert_null(data);
    cr_assert(strstr(err.message, words), "'%s' lacks '%s'", err.message, words);
}

static void expect_counts(rumor_data_config config, uint64_t train_count, uint64_t eval_count,
                          const char *words) {
    rumor_data *data = open_data(config);
    cr_assert_eq(rumor_data_train_count(data), train_count);
    cr_assert_eq(rumor_data_eval_count(data), eval_count);
    cr_assert(strstr(rumor_data_summary(data), words), "%s", rumor_data_summary(data));
    rumor_data_close(data);
}

static uint64_t digest_of(const char *path) {
    rumor_data *data = open_data((rumor_data_config){.path = path});
    uint64_t digest = rumor_data_digest(data);
    rumor_data_close(data);
    return digest;
}

static void write_header(const char *path, uint32_t magic, uint32_t count, uint32_t rows,
                         uint32_t columns) {
    uint32_t words[] = {htonl(magic), htonl(count), htonl(rows), htonl(columns)};
    write_bytes(path, words, sizeof words);
}

static off_t size_of(const char *path) {
    struct stat info;
    cr_assert_eq(stat(path, &info), 0);
    return info.st_size;
}

Test(data, every_common_spelling_gives_the_same_samples) {
    write_folder("plain", 30, 0, 3);
    write_folder("torchvision/raw", 30, 0, 3);
    write_images("gzipped/" TRAIN_IMAGES ".gz", 30, 3);
    write_labels("gzipped/" TRAIN_LABELS ".gz", 30, 3);
    write_images("kaggle/train-images.idx3-ubyte", 30, 3);
    write_labels("kaggle/train-labels.idx1-ubyte", 30, 3);
    write_text("kaggle/" TRAIN_IMAGES "/a-folder-with-the-name", "");
    write_images("upper/TRAIN-IMAGES-IDX3-UBYTE.GZ", 30, 3);
    write_labels("upper/Train_Labels_idx1_ubyte", 30, 3);
    write_folder("both", 30, 0, 3);
    write_text("both/" TRAIN_IMAGES ".gz", "an abandoned download");
    static const char *const folders[] = {"torchvision", "gzipped/", "kaggle", "upper", "both"};
    for (size_t i = 0; i < RUMOR_COUNT(folders); i++)
        cr_assert_eq(digest_of(folders[i]), digest_of("plain"), "%s", folders[i]);

    write_labels("both/" TRAIN_LABELS, 30, 2);
    cr_assert_neq(digest_of("both"), digest_of("plain"));
}

Test(data, evaluation_prefers_its_own_path_then_test_files_then_a_held_out_tenth) {
    write_folder("d", 50, 7, 3);
    write_folder("bare", 40, 0, 3);
    expect_counts((rumor_data_config){.path = "d", .eval_path = "bare"}, 50, 40, "bare/train");
    expect_counts((rumor_data_config){.path = "bare", .eval_path = "d"}, 40, 7, "d/t10k");
    expect_counts(FOLDER, 50, 7, "d/t10k");
    expect_counts((rumor_data_config){.path = "bare"}, 36, 4, "4 held out");
    expect_counts((rumor_data_config){.path = "d", .eval_only = true}, 0, 7, "d/t10k");
    expect_counts((rumor_data_config){.path = "bare", .eval_only = true}, 0, 40, "bare/train");
}

Test(data, a_missing_file_or_folder_is_named) {
    expect_bad(FOLDER, "d: No such file");
    write_text("d/README", "");
    expect_bad(FOLDER, "d: no IDX files");
    expect_bad((rumor_data_config){.path = "d/README"}, "d/README: the file is empty");
    write_images("d/" TEST_IMAGES, 5, 3);
    expect_bad(FOLDER, "d: " TEST_LABELS " (or .gz) is missing");
    write_labels("d/" TEST_LABELS, 5, 3);
    expect_bad(FOLDER, "d: only test samples");
    write_labels("d/" TRAIN_LABELS, 5, 3);
    cr_assert_eq(symlink("nowhere", "d/" TRAIN_IMAGES), 0);
    expect_bad(FOLDER, "d/" TRAIN_IMAGES ": No such file");
}

Test(data, a_file_cut_at_any_byte_is_reported_as_truncated) {
    static const char *const paths[] = {"d/" TRAIN_IMAGES ".gz", "d/" TRAIN_LABELS};
    for (size_t i = 0; i < RUMOR_COUNT(paths); i++) {
        write_images(paths[0], 3, 3);
        write_labels(paths[1], 3, 3);
        char words[64];
        snprintf(words, sizeof words, "%s: truncated", paths[i]);
        for (off_t size = size_of(paths[i]); size-- > 0;) {
            cr_assert_eq(truncate(paths[i], size), 0);
            expect_bad(FOLDER, words);
        }
    }
}

Test(data, a_wrong_gzip_checksum_is_reported) {
    const char *path = "d/" TRAIN_IMAGES ".gz";
    write_images(path, 30, 3);
    write_labels("d/" TRAIN_LABELS, 30, 3);
    FILE *file = fopen(path, "r+b");
    cr_assert(file && fseek(file, -8, SEEK_END) == 0 && fputs("oops", file) >= 0);
    cr_assert_eq(fclose(file), 0);
    expect_bad(FOLDER, "d/" TRAIN_IMAGES ".gz: the gzip data is corrupt");
}

Test(data, files_that_do_not_belong_together_are_refused) {
    write_folder("d", 30, 0, 3);
    write_labels("d/" TRAIN_LABELS, 29, 3);
    expect_bad(FOLDER, "has 30 images, but d/" TRAIN_LABELS " has 29 labels");
    write_images("d/" TRAIN_LABELS, 30, 3);
    expect_bad(FOLDER, TRAIN_LABELS ": holds images, not labels");
    write_labels("d/" TRAIN_IMAGES, 30, 3);
    expect_bad(FOLDER, TRAIN_IMAGES ": holds labels, not images");

    write_folder("d", 30, 1, 3);
    write_header("d/" TEST_IMAGES, 0x803, 1, IMAGE_COLUMNS, IMAGE_ROWS);
    cr_assert_eq(truncate("d/" TEST_IMAGES, 16 + IMAGE_BYTES), 0);
    expect_bad(FOLDER, TEST_IMAGES ": the data's shape is 5x4, but the job's is 4x5");
    write_folder("d", 30, 1, 3);
    cr_assert_eq(truncate("d/" TRAIN_IMAGES, size_of("d/" TRAIN_IMAGES) + 1), 0);
    expect_bad(FOLDER, "goes on after the 30 samples");
}

Test(data, an_impossible_header_is_refused_with_its_cause) {
    static const struct {
        uint32_t magic, count, rows, columns;
        const char *words;
    } cases[] = {
        {0x3c68746d, 1, 1, 1, "not an IDX file"},
        {0xd03, 1, 1, 1, "only unsigned bytes"},
        {0x803, 0, 1, 1, "holds no samples"},
        {0x803, UINT32_MAX, 1, 1, "the limit is 67108864"},
        {0x803, 1, 28, 0, "dimension of size 0"},
        {0x803, 1, 65536, 65536, "limit of 1048576 values"},
    };
    write_labels("d/" TRAIN_LABELS, 1, 3);
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        write_header("d/" TRAIN_IMAGES, cases[i].magic, cases[i].count, cases[i].rows,
                     cases[i].columns);
        expect_bad(FOLDER, cases[i].words);
    }
}

Test(data, a_claim_of_terabytes_is_found_out_without_allocating_them) {
    enum { CLAIMED = 3000000 };
    write_labels("d/" TRAIN_LABELS, CLAIMED, 3);
    write_header("d/" TRAIN_IMAGES, 0x803, CLAIMED, 1024, 1024);
    cr_assert_eq(truncate("d/" TRAIN_IMAGES, 16 + 2 * 1024 * 1024), 0);
    expect_bad(FOLDER, "it ends after 2 of 3000000 samples");
}

static rumor_status bind_text(rumor_data *data, const char *text, rumor_error *err) {
    json_t *schema = json_loads(text, JSON_ALLOW_NUL, NULL);
    cr_assert_not_null(schema, "%s", text);
    rumor_status status = rumor_data_bind(data, schema, err);
    json_decref(schema);
    return status;
}

#define SCHEMA(shape, classes) "{\"input\":\"pixels\",\"shape\":" shape ",\"classes\":" classes "}"

static void expect_schema(rumor_data_config config, const char *wanted) {
    rumor_data *data = open_data(config);
    json_t *schema = rumor_data_schema(data);
    char *text = json_dumps(schema, JSON_COMPACT);
    cr_assert_str_eq(text, wanted);
    free(text);
    json_decref(schema);
    rumor_data_close(data);
}

Test(data, classes_default_to_those_of_training_and_evaluation_together) {
    write_folder("d", 10, 10, 2);
    write_labels("d/" TEST_LABELS, 10, 3);
    expect_schema(FOLDER, SCHEMA("[4,5]", "[\"0\",\"1\",\"2\"]"));
    expect_schema((rumor_data_config){.path = "d", .classes = "7, 2 ,1,0"},
                  SCHEMA("[4,5]", "[\"7\",\"2\",\"1\",\"0\"]"));
    expect_bad((rumor_data_config){.path = "d", .classes = "0,1"}, "has class 2");
    expect_bad((rumor_data_config){.path = "d", .classes = "0,1,2,1"}, "'1' is named twice");
    expect_bad((rumor_data_config){.path = "d", .classes = "0,,1"}, "--classes: a class name");
}

Test(data, classes_are_matched_by_name) {
    write_folder("d", 10, 2, 2);
    rumor_data *data = open_data(FOLDER);
    rumor_error err;
    cr_assert_eq(bind_text(data, SCHEMA("[4,5]", "[\"9\",\"1\",\"0\"]"), &err), RUMOR_OK);
    const uint8_t *pixels[2];
    uint32_t classes[2];
    rumor_data_eval_batch(data, 0,
                          &(rumor_batch){.count = 2, .pixels = pixels, .classes = classes});
    cr_assert(classes[0] == 2 && classes[1] == 1);
    rumor_data_close(data);
}

Test(data, a_job_that_does_not_fit_is_refused_with_both_sides) {
    static const char *const cases[][2] = {
        {SCHEMA("[28,28]", "[\"0\",\"1\"]"), "shape is 4x5, but the job's is 28x28"},
        {SCHEMA("[4,5]", "[\"0\",\"5\"]"), "class 1, but the job's classes are 0,5"},
        {SCHEMA("[4,5]", "[\"0\"]"), "--classes"},
        {SCHEMA("[4,5]", "[]"), "lacks a shape or classes"},
        {SCHEMA("[4,5]", "[0,1]"), "a class name must have"},
        {SCHEMA("[4,5]", "[\"0\",\"1\",\"a\\nb\"]"), "'a?b' is not plain text"},
        {SCHEMA("[4,5]", "[\"0\\u0000x\",\"1\"]"), "not plain text"},
        {SCHEMA("[-4,-5]", "[\"0\",\"1\"]"), "dimension of size -4"},
        {SCHEMA("[4,4611686018427387909]", "[\"0\",\"1\"]"), "more than the limit"},
        {SCHEMA("[4,5,1,1]", "[\"0\",\"1\"]"), "more than 3 dimensions"},
        {"[]", "not of a kind that this version reads"},
    };
    write_folder("d", 10, 0, 2);
    rumor_data *data = open_data(FOLDER);
    rumor_error err;
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        cr_assert_eq(bind_text(data, cases[i][0], &err), RUMOR_REFUSED, "%s", cases[i][0]);
        cr_assert(strstr(err.message, cases[i][1]), "%s", err.message);
    }
    rumor_data_close(data);
}

Test(data, given_classes_must_be_the_jobs_in_any_order) {
    write_folder("d", 10, 0, 2);
    rumor_data *data = open_data((rumor_data_config){.path = "d", .classes = "0,1,2"});
    rumor_error err;
    cr_assert_eq(bind_text(data, SCHEMA("[4,5]", "[\"2\",\"1\",\"0\"]"), &err), RUMOR_OK);
    cr_assert_eq(bind_text(data, SCHEMA("[4,5]", "[\"0\",\"1\"]"), &err), RUMOR_REFUSED);
    cr_assert_str_eq(err.message, "--classes is 0,1,2 here, but 0,1 in the job");
    rumor_data_close(data);
}

Test(data, each_pass_is_a_fresh_shuffle_that_seed_and_position_decide) {
    enum { ROWS = 101 };
    write_folder("d", ROWS, 1, 3);
    rumor_data *data = open_data(FOLDER);
    const uint8_t *passes[2 * ROWS], *other[ROWS];
    uint32_t classes[2 * ROWS];
    rumor_data_train_batch(
        data, 7, 0,
        &(rumor_batch){.count = RUMOR_COUNT(passes), .pixels = passes, .classes = classes});
    size_t seen[ROWS] = {0};
    for (size_t i = 0; i < RUMOR_COUNT(passes); i++) {
        cr_assert_eq(seen[image_number(passes[i])]++, i / ROWS);
        cr_assert_eq(classes[i], image_number(passes[i]) % 3);
    }
    cr_assert_arr_neq(passes, passes + ROWS, sizeof other);

    rumor_data_train_batch(data, 7, 50,
                           &(rumor_batch){.count = ROWS, .pixels = other, .classes = classes});
    cr_assert_arr_eq(other, passes + 50, sizeof other);
    rumor_data_train_batch(data, 8, 0,
                           &(rumor_batch){.count = ROWS, .pixels = other, .classes = classes});
    cr_assert_arr_neq(other, passes, sizeof other);
    cr_assert_arr_neq(other, passes + ROWS, sizeof other);
    rumor_data_close(data);
}

/* A BMP of one grey pixel. */
static void write_grey(size_t number) {
    uint8_t file[58] = {
        'B', 'M', 58, [10] = 54, [14] = 40, [18] = 1, [22] = 1, [26] = 1, [28] = 24};
    memset(file + 54, (int)number, 3);
    char path[64];
    snprintf(path, sizeof path, "photos/%zu/%zu.bmp", number % 2, number);
    write_bytes(path, file, sizeof file);
}

Test(data, images_too_many_to_hold_come_from_disk_and_a_lost_one_is_a_fault) {
    enum { FILES = 130, SIDE = 1024, BATCH = 3 }; /* 130 MiB. */
    for (size_t i = 0; i < FILES; i++)
        write_grey(i);
    rumor_error err;
    rumor_data *data;
    cr_assert_eq(
        rumor_data_open(&(rumor_data_config){.path = "photos", .eval_only = true}, &data, &err),
        RUMOR_OK);
    rumor_data_prefer_images(
        data, &(rumor_image_preference){.width = SIDE, .height = SIDE, .channels = 1});
    json_t *schema = rumor_data_schema(data);
    cr_assert_eq(rumor_data_bind(data, schema, &err), RUMOR_OK, "%s", err.message);
    json_decref(schema);

    const uint8_t *pixels[BATCH];
    uint32_t classes[BATCH];
    rumor_batch batch = {.count = BATCH, .pixels = pixels, .classes = classes};
    static const size_t firsts[] = {0, 3, 30, 1}; /* On, elsewhere and back. */
    for (size_t k = 0; k < sizeof firsts / sizeof *firsts; k++) {
        rumor_data_eval_batch(data, firsts[k], &batch);
        for (size_t i = 0; i < BATCH; i++)
            cr_assert_eq(pixels[i][SIDE * SIDE - 1], 2 * (firsts[k] + i));
    }
    cr_assert_eq(rumor_data_check(data, &err), RUMOR_OK);

    cr_assert_eq(truncate("photos/1/129.bmp", 20), 0);
    rumor_data_eval_batch(data, FILES - BATCH, &batch);
    cr_assert_eq(rumor_data_check(data, &err), RUMOR_FAILED);
    cr_assert(strstr(err.message, "photos/1/129.bmp can no longer be read"), "%s", err.message);
    cr_assert_str_eq(rumor_data_late_warning(data), err.message);
    rumor_data_close(data);
}
