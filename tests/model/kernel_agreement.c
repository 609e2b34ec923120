/* Runs each layer's kernels on awkward shapes, with one table and then with the portable one. Both
 * start from the same random memory, and must leave the same. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/model/kernel_checks.h"

extern const rumor_kernels rumor_kernels_portable;

enum { MEMORY = 1 << 17, SCRATCH = 1 << 17, SUMS = 1 << 16 };

typedef struct {
    const rumor_kernels *kernels;
    float *memory;
    size_t used;
} bench;

static _Alignas(64) float scratch[SCRATCH], shared[SCRATCH], sums[SUMS];

static rumor_buffer take(bench *b, size_t count) {
    b->used += count;
    if (b->used > MEMORY)
        abort();
    return (rumor_buffer){b->memory, .offset = b->used - count};
}

/* The first `width` sums go into the memory. */
static void run(bench *b, rumor_kernel *kernel, const void *op, size_t items, size_t width) {
    memset(sums, 0, sizeof sums);
    kernel(op, (rumor_part){.end = items, .scratch = scratch, .sums = sums, .shared = shared});
    memcpy(rumor_floats(take(b, width)), sums, width * sizeof(float));
}

static void convolve(bench *b, rumor_convolution op) {
    op.samples = 2, op.height = 7, op.width = 6;
    size_t x = op.samples * op.height * op.width * op.inputs;
    size_t y =
        op.samples * rumor_convolved(&op, op.height) * rumor_convolved(&op, op.width) * op.outputs;
    size_t weights = op.size * op.size * op.inputs * op.outputs;
    op.x = take(b, x), op.d_x = take(b, x);
    op.y = take(b, y), op.d_y = take(b, y), op.choices = take(b, y);
    op.weight = take(b, weights), op.d_weight = take(b, weights);
    op.bias = take(b, op.outputs), op.d_bias = take(b, op.outputs);
    rumor_needs needs = b->kernels->convolution_needs(&op);
    if (needs.scratch > SCRATCH || needs.shared > SCRATCH || needs.sums > SUMS)
        abort();
    b->kernels->pack_filters(&op, false, shared);
    run(b, b->kernels->convolution, &op, op.samples, 0);
    b->kernels->pack_filters(&op, true, shared);
    run(b, b->kernels->convolution_back, &op, op.samples, 0);
    b->kernels->unpack_filter_sums(&op, sums);

    /* As a first layer, which has no gradient to pass on. Its filters' gradients are the same. */
    const float *wanted = rumor_floats(op.d_weight);
    op.d_x = (rumor_buffer){0}, op.d_weight = take(b, weights);
    run(b, b->kernels->convolution_back, &op, op.samples, 0);
    b->kernels->unpack_filter_sums(&op, sums);
    for (size_t i = 0; i < weights; i++)
        if (rumor_floats(op.d_weight)[i] != wanted[i])
            abort();
}

/* Whether the way back is sparse depends on the vectors' width, so dense meets sparse here. */
static void convolutions(bench *b) {
    static const size_t inputs[] = {1, 4, 8, 16, 80};
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        convolve(b, (rumor_convolution){.inputs = inputs[i],
                                        .outputs = 19,
                                        .size = 3,
                                        .stride = 1,
                                        .pooled = true,
                                        .adds_to_d_x = i % 2});
    convolve(b, (rumor_convolution){.inputs = 5, .outputs = 67, .size = 3, .stride = 2});
    convolve(b, (rumor_convolution){.inputs = 67, .outputs = 5, .size = 1, .stride = 2});
}

static void attention(bench *b) {
    enum { LENGTH = 53, HEADS = 4, SIZE = 18, WIDTH = HEADS * SIZE, Q = LENGTH * WIDTH };
    rumor_attention op = {.samples = 1,
                          .length = LENGTH,
                          .heads = HEADS,
                          .kv_heads = 2,
                          .head_size = SIZE,
                          .q_stride = WIDTH,
                          .kv_stride = WIDTH};
    op.q = take(b, Q), op.k = take(b, Q), op.v = take(b, Q), op.y = take(b, Q);
    op.d_q = take(b, Q), op.d_k = take(b, Q), op.d_v = take(b, Q), op.d_y = take(b, Q);
    op.log_sums = take(b, HEADS * LENGTH);
    rumor_rotation turn = {.heads = HEADS,
                           .head_size = SIZE,
                           .length = LENGTH,
                           .x = op.q,
                           .angles = take(b, LENGTH * SIZE)};
    run(b, b->kernels->rotate, &turn, LENGTH, 0);
    run(b, b->kernels->attention, &op, op.kv_heads, 0);
    run(b, b->kernels->attention_back, &op, op.kv_heads, 0);
    op.past = LENGTH - 1, op.length = 1;
    run(b, b->kernels->attention, &op, op.kv_heads, 0);
}

enum { ROWS = 6, COLUMNS = 71, ALL = ROWS * COLUMNS };

static void norms(bench *b) {
    rumor_layer_norm layer = {.width = COLUMNS, .epsilon = 1e-5F, .adds_to_d_x = true};
    layer.x = take(b, ALL), layer.y = take(b, ALL), layer.d_x = take(b, ALL),
    layer.d_y = take(b, ALL);
    layer.weight = take(b, COLUMNS), layer.bias = take(b, COLUMNS),
    layer.statistics = take(b, 2 * ROWS);
    run(b, b->kernels->layer_norm, &layer, ROWS, 0);
    run(b, b->kernels->layer_norm_back, &layer, ROWS, 2 * COLUMNS);

    rumor_batch_norm batch = {.rows = ROWS,
                              .channels = COLUMNS,
                              .training = true,
                              .relu = true,
                              .x = layer.x,
                              .weight = layer.weight,
                              .bias = layer.bias};
    batch.y = take(b, ALL), batch.addend = take(b, ALL), batch.d_x = take(b, ALL),
    batch.d_y = take(b, ALL);
    batch.statistics = take(b, 2 * COLUMNS);
    run(b, b->kernels->channel_moments, &batch, ROWS, 2 * COLUMNS);
    run(b, b->kernels->batch_norm, &batch, ROWS, 0);
    run(b, b->kernels->channel_gradients, &batch, ROWS, 2 * COLUMNS);
    memcpy(shared, sums, 2 * COLUMNS * sizeof(float));
    run(b, b->kernels->batch_norm_back, &batch, ROWS, 0);
}

static void winograd(bench *b) {
    enum { HEIGHT = 5, WIDTH = 7, CHANNELS = 32, TILES = 4, PLANE = TILES * CHANNELS };
    const rumor_kernels *k = b->kernels;
    rumor_kernel *const transforms[] = {k->winograd_inputs, k->winograd_outputs,
                                        k->winograd_outputs_back, k->winograd_filters,
                                        k->winograd_filters_back};
    for (size_t i = 0; i < sizeof transforms / sizeof *transforms; i++) {
        rumor_winograd w = {HEIGHT, WIDTH, CHANNELS, .plane_floats = PLANE, .adds = true};
        w.array = rumor_floats(take(b, 9 * PLANE));
        w.planes = rumor_floats(take(b, 36 * PLANE));
        run(b, transforms[i], &w, TILES, 0);
    }
}

static void windows(bench *b) {
    enum { HEIGHT = 5, WIDTH = 6, X = HEIGHT * WIDTH * COLUMNS, Y = 3 * 3 * COLUMNS };
    rumor_max_pool pool = {1, HEIGHT, WIDTH, COLUMNS, .x = take(b, X)};
    pool.y = take(b, Y), pool.choices = take(b, Y), pool.d_y = take(b, Y), pool.d_x = take(b, X);
    run(b, b->kernels->max_pool, &pool, 3, 0);
    run(b, b->kernels->max_pool_back, &pool, HEIGHT, 0);
    rumor_patches patches = {
        .op = {1, HEIGHT, WIDTH, COLUMNS, .size = 3, .stride = 2, .x = pool.x}};
    patches.op.d_x = take(b, X), patches.values = rumor_floats(take(b, 9 * Y));
    run(b, b->kernels->unfold, &patches, 3, 0);
    run(b, b->kernels->fold, &patches, HEIGHT, 0);
}

static void others(bench *b) {
    rumor_buffer x = take(b, ALL), y = take(b, ALL), targets = take(b, ROWS);
    memcpy(rumor_floats(targets), (uint32_t[ROWS]){0, 70, 3, 64, 15, 16}, ROWS * sizeof(uint32_t));
    rumor_cross_entropy loss = {.classes = COLUMNS, .share = 10, .logits = x, .targets = targets};
    loss.losses = take(b, ROWS), loss.hits = take(b, ROWS), loss.d_logits = take(b, ALL);
    run(b, b->kernels->cross_entropy, &loss, ROWS, 0);

    rumor_swiglu glu = {.gate = x, .up = y, .d_y = y};
    glu.y = take(b, ALL), glu.d_gate = take(b, ALL), glu.d_up = take(b, ALL);
    run(b, b->kernels->swiglu, &glu, ALL, 0);
    run(b, b->kernels->swiglu_back, &glu, ALL, 0);

    rumor_average mean = {.pixels = ROWS / 2, .channels = COLUMNS, .x = x, .d_y = y};
    mean.y = take(b, 2 * COLUMNS), mean.d_x = take(b, ALL);
    run(b, b->kernels->average, &mean, 2, 0);
    run(b, b->kernels->average_back, &mean, 2, 0);

    rumor_dropout drop = {.key = 7, .threshold = 1U << 31, .scale = 2, .x = x, .y = take(b, ALL)};
    run(b, b->kernels->dropout, &drop, ALL, 0);
    run(b, b->kernels->sum_squares, &(rumor_rescale){.x = x}, ALL, 1);
    run(b, b->kernels->blend, &(rumor_blend){.a = 2, .b = 3, .x = x, .y = y, .out = y}, ALL, 0);
}

bool check_agreement(const rumor_kernels *kernels) {
    static void (*const groups[])(bench *) = {convolutions, attention, norms,
                                              winograd,     windows,   others};
    bool ok = true;
    for (size_t group = 0; ok && group < sizeof groups / sizeof *groups; group++) {
        bench ours = {kernels, random_floats(MEMORY, group), 0};
        bench portable = {&rumor_kernels_portable, random_floats(MEMORY, group), 0};
        groups[group](&ours);
        groups[group](&portable);
        for (size_t i = 0; ok && i < MEMORY; i++) {
            double got = ours.memory[i], wanted = portable.memory[i];
            ok = fabs(got - wanted) <= 5e-5 * (1 + fabs(wanted));
            if (!ok)
                fprintf(stderr, "group %zu: value %zu is %.9g, not %.9g\n", group, i, got, wanted);
        }
        free(ours.memory), free(portable.memory);
    }
    return ok;
}
