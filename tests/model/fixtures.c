#include "tests/model/fixtures.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/random.h"
#include "base/util.h"

enum { NUMBER_AT = IMAGE_BYTES - 2 };

static char scratch[PATH_MAX];

void fail_at(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

void enter_scratch(void) {
    const char *base = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/rumor-model-XXXXXX", base ? base : "/tmp");
    REQUIRE(mkdtemp(scratch) && chdir(scratch) == 0);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)info, (void)type, (void)walk;
    return remove(path);
}

void leave_scratch(void) {
    REQUIRE(chdir("/") == 0 && nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

void write_bytes(const char *path, const void *bytes, size_t size) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        REQUIRE(mkdir(folder, 0700) == 0 || errno == EEXIST);
    }
    gzFile file = gzopen(path, strcasestr(path, ".gz") ? "wb" : "wbT");
    REQUIRE(file && gzfwrite(bytes, 1, size, file) == size && gzclose(file) == Z_OK);
}

void write_text(const char *path, const char *text) {
    write_bytes(path, text, strlen(text));
}

void write_images(const char *path, uint32_t count, uint8_t classes) {
    uint32_t header[] = {htonl(0x803), htonl(count), htonl(IMAGE_ROWS), htonl(IMAGE_COLUMNS)};
    size_t size = sizeof header + (size_t)count * IMAGE_BYTES;
    uint8_t *bytes = malloc(size);
    REQUIRE(bytes);
    memcpy(bytes, header, sizeof header);
    rumor_random rng = {count};
    for (size_t i = 0; i < count; i++) {
        uint8_t *image = bytes + sizeof header + i * IMAGE_BYTES;
        for (size_t j = 0; j < NUMBER_AT; j++)
            image[j] = j == i % classes ? 255 : (uint8_t)rumor_random_below(&rng, 64);
        image[NUMBER_AT] = (uint8_t)(i >> 8);
        image[NUMBER_AT + 1] = (uint8_t)i;
    }
    write_bytes(path, bytes, size);
    free(bytes);
}

size_t image_number(const uint8_t *pixels) {
    return (size_t)pixels[NUMBER_AT] << 8 | pixels[NUMBER_AT + 1];
}

void write_labels(const char *path, uint32_t count, uint8_t classes) {
    uint32_t header[] = {htonl(0x801), htonl(count)};
    uint8_t *bytes = malloc(sizeof header + count);
    REQUIRE(bytes);
    memcpy(bytes, header, sizeof header);
    for (size_t i = 0; i < count; i++)
        bytes[sizeof header + i] = (uint8_t)(i % classes);
    write_bytes(path, bytes, sizeof header + count);
    free(bytes);
}

static void write_pair(const char *folder, const char *images, const char *labels, uint32_t count,
                       uint8_t classes) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, images);
    write_images(path, count, classes);
    snprintf(path, sizeof path, "%s/%s", folder, labels);
    write_labels(path, count, classes);
}

void write_folder(const char *folder, uint32_t train_count, uint32_t test_count, uint8_t classes) {
    write_pair(folder, TRAIN_IMAGES, TRAIN_LABELS, train_count, classes);
    if (test_count > 0)
        write_pair(folder, TEST_IMAGES, TEST_LABELS, test_count, classes);
}

void write_verse(const char *path) {
    static const char line[] = "A rumor goes from mouth to ear.\n";
    char text[100 * (sizeof line - 1)];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = line[i % (sizeof line - 1)];
    write_bytes(path, text, sizeof text);
}

static void require_ok(rumor_status status, const rumor_error *err) {
    if (status != RUMOR_OK)
        fail_at(__FILE__, __LINE__, err->message);
}

rumor_data *open_data(rumor_data_config config) {
    rumor_error err;
    rumor_data *data;
    require_ok(rumor_data_open(&config, &data, &err), &err);
    json_t *schema = rumor_data_schema(data);
    require_ok(rumor_data_bind(data, schema, &err), &err);
    json_decref(schema);
    return data;
}

rumor_learner *new_learner(const rumor_data *data, rumor_learner_config config) {
    json_t *schema = rumor_data_schema(data);
    config.schema = schema;
    config.batch = config.batch ? config.batch : 16;
    rumor_error err;
    rumor_learner *learner;
    require_ok(rumor_learner_new(&config, &learner, &err), &err);
    json_decref(schema);
    rumor_learner_initialize(learner, 1);
    return learner;
}

float train(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor, int steps,
            size_t batch) {
    float loss = 0;
    for (int i = 0; i < steps; i++)
        loss = rumor_learner_step(learner, data, cursor, batch, 0.02F);
    return loss;
}

bool same_weights(rumor_learner *a, rumor_learner *b) {
    const void *bytes = rumor_learner_weights(a);
    return memcmp(bytes, rumor_learner_weights(b), rumor_learner_parameters(a) * sizeof(float)) ==
           0;
}

size_t array_size(const rumor_learner *learner, rumor_learner_array array) {
    return array == RUMOR_LEARNER_WEIGHTS     ? rumor_learner_parameters(learner)
           : array == RUMOR_LEARNER_GRADIENTS ? rumor_learner_trainable(learner)
                                              : rumor_learner_optimizer_size(learner);
}

static void access_all(rumor_learner *learner, rumor_learner_array array, size_t piece,
                       float *values, bool writing) {
    size_t size = array_size(learner, array);
    for (size_t done = 0; done < size; done += piece)
        REQUIRE(rumor_learner_access(learner, array, done, rumor_min(piece, size - done),
                                     values + done, writing));
}

float *read_array(rumor_learner *learner, rumor_learner_array array, size_t piece) {
    float *values = calloc(array_size(learner, array), sizeof *values);
    REQUIRE(values);
    access_all(learner, array, piece, values, false);
    return values;
}

void write_array(rumor_learner *learner, rumor_learner_array array, size_t piece, float *values) {
    access_all(learner, array, piece, values, true);
}

void copy_array(rumor_learner *from, rumor_learner *to, rumor_learner_array array, size_t piece) {
    float *values = read_array(from, array, piece);
    write_array(to, array, piece, values);
    free(values);
}

bool same_array(rumor_learner *a, rumor_learner *b, rumor_learner_array array) {
    size_t size = array_size(a, array);
    void *first = read_array(a, array, size), *second = read_array(b, array, size);
    bool same = memcmp(first, second, size * sizeof(float)) == 0;
    free(second);
    free(first);
    return same;
}
