#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "model/compute/backend.h"
#include "tests/model/kernel_checks.h"

static const rumor_backend *const ops = &rumor_backend_cpu;
static rumor_device *device;
static rumor_buffer buffers[8];
static size_t buffer_count;

static void open_device(void) {
    rumor_error err;
    cr_assert_eq(ops->open(&(rumor_device_config){.threads = 3}, &device, &err), RUMOR_OK);
}

static void close_device(void) {
    while (buffer_count > 0)
        ops->release(device, buffers[--buffer_count]);
    ops->close(device);
}

TestSuite(backend, .init = open_device, .fini = close_device, .timeout = 60);

static rumor_buffer buffer_of(const float *values, size_t count) {
    rumor_error err;
    rumor_buffer *buffer = &buffers[buffer_count++];
    cr_assert_eq(ops->alloc(device, count, buffer, &err), RUMOR_OK);
    memcpy(ops->map(device, *buffer, count), values, count * sizeof *values);
    return *buffer;
}

static rumor_buffer random_buffer(size_t count) {
    float *values = random_floats(count, buffer_count);
    rumor_buffer buffer = buffer_of(values, count);
    free(values);
    return buffer;
}

static void check_matmul(size_t m, size_t n, size_t k) {
    rumor_matmul op = {.m = m, .n = n, .k = k, .activation = RUMOR_RELU};
    op.a = random_buffer(m * k);
    op.b = random_buffer(k * n);
    op.c = random_buffer(m * n);
    op.bias = random_buffer(n);
    op.addend = random_buffer(m * n);
    for (int layout = 0; layout < 4; layout++) {
        op.a_transposed = layout & 1;
        op.b_transposed = layout & 2;
        ops->matmul(device, &op);
        rumor_matmul_block wanted = {
            .k = k,
            .a = rumor_matrix_dense(ops->map(device, op.a, m * k), m, k, op.a_transposed),
            .b = rumor_matrix_dense(ops->map(device, op.b, k * n), k, n, op.b_transposed),
            .c = ops->map(device, op.c, m * n),
            .c_stride = n,
            .bias = ops->map(device, op.bias, n),
            .activation = RUMOR_RELU,
            .addend = ops->map(device, op.addend, m * n)};
        bool ok = true;
        for (size_t at = 0; at < m * n; at += 23) /* Prime, so it meets every row and column. */
            ok = ok && matmul_holds_at(&wanted, at / n, at % n);
        cr_assert(ok, "layout %d", layout);
    }
}

Test(backend, a_matmul_split_by_rows_matches_the_formula) {
    check_matmul(301, 70, 131);
}

Test(backend, a_matmul_split_by_columns_matches_the_formula) {
    check_matmul(70, 301, 131);
}

Test(backend, a_matmul_large_enough_for_blis_matches_the_formula) {
    check_matmul(515, 519, 257);
}

Test(backend, cross_entropy_survives_logits_that_would_overflow) {
    static const float logits[] = {1000, 1000, -1000, 0, 500, 0};
    rumor_cross_entropy op = {
        .rows = 2, .classes = 3, .share = 0.5F, .logits = buffer_of(logits, 6)};
    op.targets = random_buffer(2);
    op.losses = random_buffer(2);
    op.hits = random_buffer(2);
    op.d_logits = random_buffer(6);
    ops->load_indices(device, 2, (const uint32_t[]){0, 2}, op.targets);
    ops->cross_entropy(device, &op);

    const float *losses = ops->map(device, op.losses, 2), *hits = ops->map(device, op.hits, 2);
    cr_assert_float_eq(losses[0], log(2), 1e-6);
    cr_assert_eq(losses[1], 500);
    cr_assert(hits[0] == 1 && hits[1] == 0);
    static const float gradient[] = {-0.25F, 0.25F, 0, 0, 0.5F, -0.5F};
    for (size_t i = 0; i < 6; i++)
        cr_assert_eq(ops->map(device, op.d_logits, 6)[i], gradient[i]);
}

Test(backend, dropout_zeroes_its_share_of_values_independently_of_other_masks) {
    enum { COUNT = 100000 };
    rumor_dropout op = {.count = COUNT, .key = 1, .threshold = 1U << 30, .scale = 2};
    op.x = random_buffer(COUNT);
    rumor_buffer first = op.y = random_buffer(COUNT);
    ops->dropout(device, &op);
    op.key = 2;
    op.y = random_buffer(COUNT);
    ops->dropout(device, &op);
    const float *x = ops->map(device, op.x, COUNT), *y = ops->map(device, first, COUNT);
    const float *other = ops->map(device, op.y, COUNT);
    double zeros = 0, in_both = 0, in_a_row = 0, wrong = 0;
    for (size_t i = 1; i < COUNT; i++) {
        zeros += y[i] == 0;
        in_both += y[i] == 0 && other[i] == 0;
        in_a_row += y[i] == 0 && y[i - 1] == 0;
        wrong += y[i] != 0 && y[i] != 2 * x[i];
    }
    cr_assert_eq(wrong, 0);
    cr_assert_float_eq(zeros / COUNT, 1 / 4., 0.005);
    cr_assert_float_eq(in_both / COUNT, 1 / 16., 0.003);
    cr_assert_float_eq(in_a_row / COUNT, 1 / 16., 0.003);
}

Test(backend, subnormals_are_flushed_only_while_the_device_is_open) {
    cr_assert(flushes_to_zero());
    close_device();
    cr_expect_not(flushes_to_zero());
    open_device();
}
