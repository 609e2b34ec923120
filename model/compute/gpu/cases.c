/* What is compared: each operation, forward and back, with its options. A thorough case whose first
 * size is odd also has its arrays at odd addresses. */
#include "base/util.h"
#include "model/compute/gpu/compare.h"

#define EXACT(count) rumor_trial_exact(t, count)
#define VALUES(count) rumor_trial_activations(t, count)
#define NONE ((rumor_buffer){0})

static void test_loads(rumor_trial *t, const size_t *n) {
    enum { ROWS = 5, MOST_FEATURES = 1024 };
    uint8_t bytes[ROWS][MOST_FEATURES];
    const uint8_t *rows[ROWS];
    for (size_t i = 0; i < ROWS; i++) {
        rows[i] = bytes[ROWS - 1 - i];
        for (size_t j = 0; j < n[0]; j++)
            bytes[i][j] = (uint8_t)rumor_random_next(&t->rng);
    }
    rumor_buffer pixels = VALUES(ROWS * n[0]);
    t->ops->load_pixels(t->device, ROWS, n[0], rows, pixels);
    t->ops->copy_rows(t->device, &(rumor_row_copy){ROWS, n[1], n[0], pixels, EXACT(ROWS * n[1])});
    t->ops->zero(t->device, n[0], VALUES(n[0]));
}

/* The three matmuls of a layer, and its bias's gradient. */
static void test_dense(rumor_trial *t, const size_t *sizes) {
    size_t m = sizes[0], n = sizes[1], k = sizes[2];
    rumor_activation_fn activation = (rumor_activation_fn)sizes[3];
    rumor_buffer x = VALUES(m * k), w = EXACT(k * n), y = VALUES(m * n), d_y = VALUES(m * n);
    rumor_buffer memo = activation == RUMOR_GELU ? rumor_trial_opaque(t, VALUES(m * n)) : NONE;
    t->ops->matmul(t->device,
                   &(rumor_matmul){m, n, k, x, w, y, .bias = EXACT(n),
                                   .addend = activation ? NONE : VALUES(m * n),
                                   .activation = activation, .memo = memo, .fits_fp16 = true});
    rumor_buffer gate = activation == RUMOR_RELU ? VALUES(m * n) : memo;
    t->ops->matmul(t->device,
                   &(rumor_matmul){m, n, k, VALUES(m * k), w, VALUES(m * n), .b_transposed = true,
                                   .activation = activation, .gate = gate, .fits_fp16 = true});
    rumor_buffer d_w = EXACT(k * n);
    t->ops->matmul(t->device,
                   &(rumor_matmul){k, n, m, x, d_y, d_w, .a_transposed = true,
                                   .addend = activation ? NONE : d_w, .fits_fp16 = true});
    t->ops->sum_rows(t->device, &(rumor_row_sum){m, n, d_y, EXACT(n)});
}

/* Every choice of bias, activation and addend. */
static void test_epilogues(rumor_trial *t, const size_t *sizes) {
    size_t m = sizes[0], n = sizes[1], k = sizes[2];
    rumor_buffer a = VALUES(m * k), b = EXACT(k * n), bias = EXACT(n), addend = VALUES(m * n);
    for (unsigned i = 0; i < 2 * 3 * 3; i++) {
        rumor_matmul op = {m, n, k, a, b, VALUES(m * n), sizes[3], sizes[4], .activation = i % 3};
        op.bias = i / 3 % 2 ? bias : NONE;
        op.addend = i / 6 == 0 ? NONE : i / 6 == 1 ? addend : op.c;
        t->ops->matmul(t->device, &op);
    }
}

/* A frozen matrix in both directions, and as an embedding's words. */
static void test_frozen(rumor_trial *t, const size_t *sizes) {
    size_t m = sizes[0], n = sizes[1], k = sizes[2];
    rumor_buffer w;
    if (t->ops->alloc_frozen(t->device, (rumor_precision)sizes[3], n * k, &w, &t->failure))
        return;
    for (size_t i = 0; i < n * k; i++) /* Values that bf16 holds exactly. */
        t->staging[i] = (float)rumor_random_below(&t->rng, 257) / 128 - 1;
    t->ops->load_frozen(t->device, n * k, t->staging, w);
    /* A device that holds bf16 as narrow memory rounds the other operand too. */
    rumor_buffer x = VALUES(m * k), d_y = VALUES(m * n);
    if (t->narrow || sizes[3] != RUMOR_BF16) {
        t->ops->matmul(t->device,
                       &(rumor_matmul){m, n, k, x, w, VALUES(m * n), .b_transposed = true});
        t->ops->matmul(t->device, &(rumor_matmul){m, k, n, d_y, w, .c = VALUES(m * k)});
    }
    rumor_buffer tokens = rumor_trial_indices(t, m, n);
    t->ops->embedding(t->device, &(rumor_embedding){m, k, m, 0, tokens, w, .y = VALUES(m * k)});
    t->ops->release(t->device, w);
}

static void test_batches(rumor_trial *t, const size_t *sizes) {
    size_t m = sizes[0], n = sizes[1], k = sizes[2], batch = sizes[3];
    rumor_buffer a = EXACT(batch * m * k), b = EXACT(batch * k * n), addend = EXACT(batch * m * n);
    for (unsigned i = 0; i < 3; i++)
        t->ops->matmul(t->device,
                       &(rumor_matmul){m, n, k, a, b, EXACT(batch * m * n), i == 1, i == 2,
                                       .addend = i ? NONE : addend, .batch = batch});
}

static void convolve(rumor_trial *t, const size_t *n, bool is_large) {
    rumor_convolution op = {
        n[0], n[1], n[2], n[3], n[4], n[5], n[6], .pooled = n[7], .is_large = is_large};
    size_t x_count = n[0] * n[1] * n[2] * n[3], weights = n[4] * n[5] * n[5] * n[3];
    size_t y_count = n[0] * rumor_convolved(&op, n[1]) * rumor_convolved(&op, n[2]) * n[4];
    op.x = EXACT(x_count), op.d_x = EXACT(x_count);
    op.y = EXACT(y_count), op.d_y = EXACT(y_count);
    op.weight = EXACT(weights), op.d_weight = EXACT(weights);
    op.adds_to_d_x = op.adds_to_d_weight = n[0] % 2;
    if (op.pooled) {
        op.bias = EXACT(n[4]), op.d_bias = EXACT(n[4]);
        op.choices = rumor_trial_opaque(t, EXACT(y_count));
    }
    if (t->ops->prepare_convolution(t->device, &op, &t->failure) != RUMOR_OK)
        return;
    t->ops->convolution(t->device, &op);
    t->ops->convolution_back(t->device, &op);
}

static void test_convolution(rumor_trial *t, const size_t *n) {
    convolve(t, n, false);
}

static void test_large_convolution(rumor_trial *t, const size_t *n) {
    convolve(t, n, true);
}

static void test_max_pool(rumor_trial *t, const size_t *n) {
    size_t x_count = n[0] * n[1] * n[2] * n[3];
    size_t y_count = n[0] * rumor_pooled(n[1]) * rumor_pooled(n[2]) * n[3];
    rumor_max_pool op = {n[0], n[1], n[2], n[3], .x = EXACT(x_count)};
    op.y = EXACT(y_count), op.choices = EXACT(y_count);
    op.d_y = EXACT(y_count), op.d_x = EXACT(x_count);
    t->ops->max_pool(t->device, &op);
    t->ops->max_pool_back(t->device, &op);
}

static void test_batch_norm(rumor_trial *t, const size_t *n) {
    size_t count = n[0] * n[1];
    rumor_batch_norm op = {n[0], n[1], .training = n[2], .relu = n[3], .epsilon = 1e-5F};
    op.momentum = 0.1F;
    op.x = EXACT(count), op.y = EXACT(count), op.addend = n[3] ? EXACT(count) : NONE;
    op.weight = EXACT(n[1]), op.bias = EXACT(n[1]), op.statistics = EXACT(2 * n[1]);
    op.running_mean = EXACT(n[1]), op.running_variance = EXACT(n[1]);
    op.d_y = EXACT(count), op.d_x = EXACT(count);
    op.d_weight = EXACT(n[1]), op.d_bias = EXACT(n[1]);
    t->ops->batch_norm(t->device, &op);
    t->ops->batch_norm_back(t->device, &op);
}

static void test_average(rumor_trial *t, const size_t *n) {
    rumor_average op = {n[0], n[1], n[2], .x = EXACT(n[0] * n[1] * n[2])};
    op.y = EXACT(n[0] * n[2]), op.d_y = EXACT(n[0] * n[2]), op.d_x = EXACT(n[0] * n[1] * n[2]);
    t->ops->average(t->device, &op);
    t->ops->average_back(t->device, &op);
}

static void test_layer_norm(rumor_trial *t, const size_t *n) {
    size_t count = n[0] * n[1];
    rumor_layer_norm op = {n[0], n[1], 1e-5F, .adds_to_d_x = n[0] % 2};
    op.x = VALUES(count), op.y = VALUES(count), op.d_y = VALUES(count), op.d_x = VALUES(count);
    op.weight = EXACT(n[1]), op.d_weight = EXACT(n[1]), op.statistics = EXACT(2 * n[0]);
    if (n[2])
        op.bias = EXACT(n[1]), op.d_bias = EXACT(n[1]);
    t->ops->layer_norm(t->device, &op);
    t->ops->layer_norm_back(t->device, &op);
}

static void test_embedding(rumor_trial *t, const size_t *n) {
    size_t rows = n[0] * n[1], width = n[2], words = n[3], past = n[4];
    rumor_embedding op = {rows, width, n[1], past, .tokens = rumor_trial_indices(t, rows, words)};
    op.words = EXACT(words * width), op.d_words = EXACT(words * width);
    op.y = VALUES(rows * width), op.d_y = VALUES(rows * width);
    if (n[5])
        op.places = EXACT((past + n[1]) * width), op.d_places = EXACT(n[1] * width);
    t->ops->embedding(t->device, &op);
    if (past == 0)
        t->ops->embedding_back(t->device, &op);
}

/* q lies within wider rows, as GPT-2's does. */
static void test_attention(rumor_trial *t, const size_t *n) {
    rumor_attention op = {n[0], n[1], n[2], n[3], n[4], n[5], .kv_stride = n[4] * n[5]};
    op.q_stride = n[3] * n[5] + 8;
    op.window = n[6];
    size_t rows = n[0] * n[1], kv_count = n[0] * (n[1] + n[2]) * op.kv_stride;
    op.q = VALUES(rows * op.q_stride), op.d_q = VALUES(rows * op.q_stride);
    op.k = VALUES(kv_count), op.d_k = VALUES(kv_count);
    op.v = VALUES(kv_count), op.d_v = VALUES(kv_count);
    op.y = VALUES(rows * n[3] * n[5]), op.d_y = VALUES(rows * n[3] * n[5]);
    op.log_sums = EXACT(rows * n[3]);
    if (t->ops->prepare_attention(t->device, &op, &t->failure) != RUMOR_OK)
        return;
    /* Scores near zero would give nearly even weights, whatever was done to them. */
    t->ops->blend(t->device, &(rumor_blend){kv_count, 4, 4, op.k, op.k, op.k});
    t->ops->attention(t->device, &op);
    if (op.past == 0)
        t->ops->attention_back(t->device, &op);
}

static void test_rotate(rumor_trial *t, const size_t *n) {
    rumor_rotation op = {n[0] * n[1], n[2], n[3],
                         n[1],        n[4], .angles = EXACT((n[1] + n[4]) * n[3])};
    for (int backwards = 0; backwards < 2; backwards++) {
        op.backwards = backwards;
        op.x = VALUES(op.rows * n[2] * n[3]);
        t->ops->rotate(t->device, &op);
    }
}

static void test_swiglu(rumor_trial *t, const size_t *n) {
    rumor_swiglu op = {.count = n[0], .gelu = n[1]};
    op.gate = VALUES(n[0]), op.up = VALUES(n[0]), op.y = VALUES(n[0]);
    op.d_y = VALUES(n[0]), op.d_gate = VALUES(n[0]), op.d_up = VALUES(n[0]);
    t->ops->swiglu(t->device, &op);
    t->ops->swiglu_back(t->device, &op);
}

static void test_dropout(rumor_trial *t, const size_t *n) {
    rumor_dropout op = {n[0], 0x1234567, UINT32_MAX / 4, 4 / 3.0F, .x = VALUES(n[0])};
    op.y = VALUES(n[0]);
    t->ops->dropout(t->device, &op);
    op.y = op.addend = VALUES(n[0]);
    t->ops->dropout(t->device, &op);
}

static void test_cross_entropy(rumor_trial *t, const size_t *n) {
    rumor_cross_entropy op = {n[0], n[1], 0.5F, .logits = VALUES(n[0] * (n[1] + n[2])),
                              .padding = n[2]};
    op.targets = rumor_trial_indices(t, n[0], n[1]);
    /* Large enough for exp to overflow, unless the largest is taken out. */
    t->ops->blend(t->device, &(rumor_blend){n[1], 64, 64, op.logits, op.logits, op.logits});
    for (int pass = 0; pass < 2; pass++, op.d_logits = op.logits) {
        op.losses = EXACT(n[0]), op.hits = EXACT(n[0]);
        t->ops->cross_entropy(t->device, &op);
    }
}

static void test_squared_error(rumor_trial *t, const size_t *n) {
    rumor_squared_error op = {n[0], 0.25F, .outputs = EXACT(n[0])};
    op.targets = EXACT(n[0]), op.losses = EXACT(n[0]), op.d_outputs = op.outputs;
    t->ops->squared_error(t->device, &op);
}

static void test_optimizers(rumor_trial *t, const size_t *n) {
    rumor_adamw op = {n[0], 0.9F, 0.95F, 0.99F, 0.1F, 1e-3F, .w = EXACT(n[0])};
    op.g = EXACT(n[0]), op.m = EXACT(n[0]), op.v = EXACT(n[0]);
    t->ops->zero(t->device, n[0], op.v);
    for (int step = 0; step < 2; step++) {
        t->ops->adamw(t->device, &op);
        t->ops->blend(t->device, &(rumor_blend){n[0], 0.5F, -0.25F, op.g, EXACT(n[0]), op.g});
    }
    for (int i = 0; i < 4; i++)
        t->ops->rescale(t->device,
                        &(rumor_rescale){n[0], i % 2 ? 1e4F : 0.5F, i / 2, .x = EXACT(n[0])});
}

/* The same commands with new numbers, often enough for every slot's graph to be replayed. */
static void test_steps(rumor_trial *t, const size_t *sizes) {
    size_t n = sizes[0];
    rumor_buffer x = EXACT(n * n), y = EXACT(n * n), sum = EXACT(n * n);
    for (unsigned step = 0; step < 4 * RUMOR_SLOTS; step++) {
        for (size_t i = 0; i < n * n; i++)
            t->staging[i] = (float)rumor_random_below(&t->rng, 5) - 2;
        t->ops->load_values(t->device, n * n, t->staging, x);
        t->ops->matmul(t->device, &(rumor_matmul){n, n, n, .a = x, .b = x, .c = y});
        t->ops->dropout(t->device, &(rumor_dropout){n * n, step, UINT32_MAX / 2, 2, y, .y = x});
        t->ops->blend(t->device, &(rumor_blend){n * n, 1, (float)step, sum, x, sum});
        if (t->ops->submit)
            t->ops->submit(t->device);
    }
}

enum {
    BF16 = RUMOR_FAST_BF16,
    LIBRARY = RUMOR_FAST_MATMULS | RUMOR_FAST_FUSION,
    QUICK = RUMOR_CASE_QUICK,
    FULL = RUMOR_CASE_FULL_SIZE,
};

#define TEST(name, text, paths)                                                                    \
    static const rumor_operation_test name = {#name, text, test_##name, .fast = (paths)}

TEST(loads, "%zu features, %zu copied", BF16);
TEST(dense, "%zu x %zu x %zu, activation %zu", LIBRARY | BF16 | RUMOR_FAST_FP16);
TEST(frozen, "%zu x %zu x %zu, precision %zu", LIBRARY | BF16);
TEST(batches, "%zu x %zu x %zu, %zu times", RUMOR_FAST_MATMULS | RUMOR_FAST_BATCHES);
TEST(epilogues, "%zu x %zu x %zu, transposed %zu %zu", LIBRARY | BF16);
TEST(convolution, "%zu x %zu x %zu x %zu to %zu, size %zu, stride %zu, pooled %zu", LIBRARY);
TEST(large_convolution, "%zu x %zu x %zu x %zu to %zu, size %zu, stride %zu", LIBRARY);
TEST(max_pool, "%zu x %zu x %zu x %zu", 0);
TEST(batch_norm, "%zu x %zu, training %zu, relu %zu", 0);
TEST(average, "%zu x %zu x %zu", 0);
TEST(layer_norm, "%zu x %zu, centred %zu", BF16);
TEST(embedding, "%zu x %zu x %zu of %zu, past %zu, places %zu", BF16);
TEST(attention, "%zu x %zu, past %zu, %zu heads on %zu of %zu, window %zu",
     BF16 | RUMOR_FAST_ATTENTION | RUMOR_FAST_WARPGROUPS);
TEST(rotate, "%zu x %zu x %zu x %zu, past %zu", BF16);
TEST(swiglu, "%zu, gelu %zu", BF16);
TEST(dropout, "%zu", BF16);
TEST(cross_entropy, "%zu x %zu, padding %zu", BF16);
TEST(squared_error, "%zu", 0);
TEST(optimizers, "%zu", 0);
TEST(steps, "%zu", RUMOR_FAST_GRAPHS);

#define CASE(test, use, ...)                                                                       \
    { &(test), {__VA_ARGS__}, (int)(use) }

const rumor_case rumor_cases[] = {
    CASE(loads, QUICK, 784, 100),
    CASE(loads, 0, 13, 13),
    CASE(dense, QUICK, 40, 72, 24, RUMOR_IDENTITY),
    CASE(dense, QUICK, 40, 72, 24, RUMOR_RELU),
    CASE(dense, QUICK, 40, 72, 24, RUMOR_GELU),
    CASE(dense, QUICK, 9, 11, 5, RUMOR_GELU),
    CASE(dense, 0, 1040, 16, 8, RUMOR_IDENTITY),
    CASE(dense, 0, 1, 1, 1, RUMOR_IDENTITY),
    CASE(dense, 0, 65, 129, 17, RUMOR_RELU),
    CASE(dense, 0, 131, 3, 257, RUMOR_GELU),
    CASE(dense, 0, 128, 256, 64, RUMOR_GELU),
    CASE(epilogues, QUICK, 16, 24, 8, false, false),
    CASE(epilogues, 0, 7, 33, 19, false, true),
    CASE(epilogues, 0, 33, 7, 19, true, false),
    CASE(frozen, QUICK, 8, 24, 64, RUMOR_INT4),
    CASE(frozen, 0, 5, 37, 96, RUMOR_INT8),
    CASE(frozen, 0, 2, 7, 33, RUMOR_BF16),
    CASE(batches, QUICK, 8, 16, 24, 3),
    CASE(batches, 0, 5, 7, 9, 2),
    CASE(convolution, QUICK, 2, 8, 6, 3, 8, 3, 1, true),
    CASE(convolution, 0, 3, 7, 9, 1, 5, 3, 1, true),
    CASE(convolution, 0, 3, 7, 5, 3, 17, 3, 1, false),
    CASE(convolution, 0, 2, 9, 8, 5, 4, 3, 2, false),
    CASE(convolution, 0, 1, 8, 7, 6, 3, 1, 2, false),
    CASE(convolution, 0, 2, 5, 6, 16, 24, 3, 1, true),
    CASE(large_convolution, 0, 2, 11, 10, 3, 8, 7, 2),
    CASE(large_convolution, 0, 3, 7, 5, 16, 32, 3, 1),
    CASE(large_convolution, 0, 3, 4, 5, 9, 7, 1, 1),
    CASE(max_pool, QUICK, 2, 6, 7, 16),
    CASE(max_pool, 0, 3, 5, 4, 11),
    CASE(batch_norm, QUICK, 100, 16, true, true),
    CASE(batch_norm, 0, 1501, 7, true, false),
    CASE(batch_norm, 0, 33, 261, false, true),
    CASE(average, QUICK, 3, 49, 16),
    CASE(average, 0, 37, 1, 9),
    CASE(layer_norm, QUICK, 20, 96, true),
    CASE(layer_norm, 0, 77, 33, false),
    CASE(layer_norm, 0, 3, 1001, true),
    CASE(layer_norm, 0, 200, 264, true),
    CASE(layer_norm, 0, 1100, 24, true),
    CASE(embedding, QUICK, 3, 20, 16, 11, 0, true),
    CASE(embedding, 0, 5, 61, 7, 301, 0, false),
    CASE(embedding, 0, 1, 3, 33, 5, 9, true),
    CASE(attention, QUICK, 2, 20, 0, 2, 1, 24),
    CASE(attention, 0, 1, 1, 0, 1, 1, 2),
    CASE(attention, 0, 3, 37, 0, 3, 3, 17),
    CASE(attention, 0, 1, 5, 30, 4, 2, 32),
    CASE(attention, 0, 1, 17, 0, 1, 1, 256),
    CASE(attention, 0, 2, 3, 0, 2, 2, 64),
    CASE(attention, 0, 1, 131, 0, 2, 1, 72),
    CASE(attention, 0, 1, 70, 61, 1, 1, 8),
    CASE(attention, 0, 17, 3, 0, 2, 2, 32),
    CASE(attention, 0, 1, 150, 0, 2, 1, 8, 20),
    CASE(attention, 0, 1, 3, 70, 1, 1, 8, 5),
    CASE(attention, RUMOR_CASE_TENSOR, 2, 50, 0, 4, 2, 32),
    CASE(attention, RUMOR_CASE_TENSOR, 1, 150, 0, 2, 1, 64),
    CASE(attention, RUMOR_CASE_TENSOR, 1, 70, 0, 1, 1, 128),
    CASE(rotate, QUICK, 2, 10, 3, 16, 0),
    CASE(rotate, 0, 1, 7, 5, 6, 11),
    CASE(swiglu, QUICK, 1000),
    CASE(swiglu, 0, 257, true),
    CASE(dropout, QUICK, 1000),
    CASE(dropout, 0, 4097),
    CASE(cross_entropy, QUICK, 50, 10, 6),
    CASE(cross_entropy, 0, 9, 5003, 53),
    CASE(cross_entropy, 0, 4, 4200),
    CASE(cross_entropy, 0, 301, 2),
    CASE(squared_error, QUICK, 100),
    CASE(squared_error, 0, 259),
    CASE(optimizers, QUICK, 1000),
    CASE(optimizers, 0, 20011),
    CASE(steps, QUICK, 16),

    CASE(dense, FULL, 2048, 3072, 768, RUMOR_GELU),
    CASE(dense, FULL, 2048, 768, 3072, RUMOR_IDENTITY),
    CASE(dense, FULL, 128, 50304, 256, RUMOR_IDENTITY),
    CASE(batches, FULL, 768, 768, 3072, 4),
    CASE(convolution, FULL, 64, 14, 14, 32, 64, 3, 1, false),
    CASE(layer_norm, FULL, 8192, 768, true),
    CASE(embedding, FULL, 8, 1024, 256, 50257, 0, true),
    CASE(attention, FULL, 4, 1024, 0, 12, 12, 64),
    CASE(attention, FULL, 2, 1000, 0, 12, 2, 128),
    CASE(attention, FULL, 2, 2048, 0, 4, 4, 32),
    CASE(cross_entropy, FULL, 512, 50257, 47),
    CASE(optimizers, FULL, 4000000),
};

const size_t rumor_case_count = RUMOR_COUNT(rumor_cases);
