/* tests/model/fixtures.h: small files and learners for tests. Free of Criterion, so that plain
 * programs can use it. Whatever fails in here ends the process. */
#pragma once

#include "model/learner/learner.h"

enum { IMAGE_ROWS = 4, IMAGE_COLUMNS = 5, IMAGE_BYTES = IMAGE_ROWS * IMAGE_COLUMNS };

#define TRAIN_IMAGES "train-images-idx3-ubyte"
#define TRAIN_LABELS "train-labels-idx1-ubyte"
#define TEST_IMAGES "t10k-images-idx3-ubyte"
#define TEST_LABELS "t10k-labels-idx1-ubyte"

#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
_Noreturn void fail_at(const char *file, int line, const char *condition);

/* Makes a temporary folder the working directory, and removes it again. */
void enter_scratch(void);
void leave_scratch(void);

/* These make the folders on the way. A name that ends in .gz, in any case, is gzipped. */
void write_bytes(const char *path, const void *bytes, size_t size);
void write_text(const char *path, const char *text);
/* Sample i has the label i % classes, which one bright pixel gives away, and carries its number. */
void write_images(const char *path, uint32_t count, uint8_t classes);
void write_labels(const char *path, uint32_t count, uint8_t classes);
/* With `test_count` 0 there are no test files. */
void write_folder(const char *folder, uint32_t train_count, uint32_t test_count, uint8_t classes);

/* A few thousand bytes of text that is easy to learn. */
void write_verse(const char *path);

/* The number that an image of write_images carries. */
size_t image_number(const uint8_t *pixels);

/* Bound to its own schema. */
rumor_data *open_data(rumor_data_config config);
/* For the schema of `data`, with weights from seed 1. The batch defaults to 16. */
rumor_learner *new_learner(const rumor_data *data, rumor_learner_config config);
/* Returns the last step's loss. */
float train(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor, int steps,
            size_t batch);
bool same_weights(rumor_learner *a, rumor_learner *b);

size_t array_size(const rumor_learner *learner, rumor_learner_array array);
/* The whole array, in pieces of `piece` values. Free what is read. */
float *read_array(rumor_learner *learner, rumor_learner_array array, size_t piece);
void write_array(rumor_learner *learner, rumor_learner_array array, size_t piece, float *values);
void copy_array(rumor_learner *from, rumor_learner *to, rumor_learner_array array, size_t piece);
bool same_array(rumor_learner *a, rumor_learner *b, rumor_learner_array array); /* Bit for bit. */
