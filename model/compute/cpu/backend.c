/* The CPU's table of operations. It hands their work to the context's kernels, and does itself what
 * is too small for threads or vectors to pay. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "model/compute/cpu/context.h"
#include "model/compute/cpu/large_convolution.h"
#include "model/compute/cpu/matmul.h"

static rumor_cpu_context *context_of(rumor_device *device) {
    return (rumor_cpu_context *)device;
}

static const rumor_kernels *kernels_of(rumor_device *device) {
    return context_of(device)->kernels;
}

static rumor_work_order by_rows(rumor_kernel *kernel, const void *op, size_t rows, size_t width) {
    return (rumor_work_order){.kernel = kernel,
                              .op = op,
                              .items = rows,
                              .flops = (uint64_t)rows * width * RUMOR_VALUE_FLOPS};
}

static void share_rows(rumor_device *device, rumor_kernel *kernel, const void *op, size_t rows,
                       size_t width) {
    rumor_cpu_context_share(context_of(device), by_rows(kernel, op, rows, width), 1);
}

static void share_values(rumor_device *device, rumor_kernel *kernel, const void *op, size_t count) {
    rumor_cpu_context_share(context_of(device), by_rows(kernel, op, count, 1), RUMOR_LINE_FLOATS);
}

/* Accepts no buffer. */
static void add_into(rumor_buffer buffer, const float *restrict values, size_t count) {
    float *restrict sums = rumor_floats(buffer);
    for (size_t i = 0; sums && i < count; i++)
        sums[i] += values[i];
}

static rumor_status cpu_alloc(rumor_device *device, size_t count, rumor_buffer *out,
                              rumor_error *err) {
    /* Linux would grant more than it has, and kill the process once that is used. */
    uint64_t needed = context_of(device)->buffer_bytes += count * sizeof(float);
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    *out = (rumor_buffer){0};
    if (needed > installed)
        return rumor_fail(err, RUMOR_FAILED,
                          "out of memory: the job needs %.1f GB or more, and this machine has "
                          "%.1f; a smaller --batch with --accumulate may help",
                          (double)needed / 1e9, (double)installed / 1e9);
    float *values;
    rumor_status status = rumor_cpu_context_alloc(count, &values, err);
    *out = (rumor_buffer){.memory = values};
    return status;
}

/* Its pages cost nothing until they are written, so a mapped file can take its place. */
static rumor_status cpu_alloc_frozen(rumor_device *device, rumor_precision precision, size_t count,
                                     rumor_buffer *out, rumor_error *err) {
    (void)device;
    *out = (rumor_buffer){calloc(rumor_precision_bytes(precision, count), 1), 0, precision};
    return out->memory ? RUMOR_OK
                       : rumor_fail(err, RUMOR_FAILED,
                                    "out of memory; a narrower --base-precision may help");
}

static void cpu_release(rumor_device *device, rumor_buffer buffer) {
    (void)device;
    free(buffer.memory);
}

static float *cpu_map(rumor_device *device, rumor_buffer buffer, size_t count) {
    (void)device, (void)count;
    return rumor_floats(buffer);
}

static rumor_status cpu_prepare_convolution(rumor_device *device, const rumor_convolution *op,
                                            rumor_error *err) {
    rumor_needs needs = op->is_large ? rumor_large_convolution_needs(op)
                                     : kernels_of(device)->convolution_needs(op);
    return rumor_cpu_context_reserve(context_of(device), needs, err);
}

static rumor_status cpu_prepare_attention(rumor_device *device, const rumor_attention *op,
                                          rumor_error *err) {
    rumor_needs needs = {.scratch = rumor_attention_scratch(op)};
    return rumor_cpu_context_reserve(context_of(device), needs, err);
}

static void cpu_load_pixels(rumor_device *device, size_t rows, size_t features,
                            const uint8_t *const *pixels, rumor_buffer out) {
    kernels_of(device)->load_pixels(rows, features, pixels, rumor_floats(out));
}

static void cpu_load_values(rumor_device *device, size_t count, const float *values,
                            rumor_buffer out) {
    (void)device;
    memcpy(rumor_floats(out), values, count * sizeof *values);
}

static void cpu_load_indices(rumor_device *device, size_t count, const uint32_t *indices,
                             rumor_buffer out) {
    (void)device;
    memcpy(rumor_floats(out), indices, count * sizeof *indices);
}

static void cpu_load_frozen(rumor_device *device, size_t count, const float *values,
                            rumor_buffer out) {
    (void)device;
    rumor_quantize(out.precision, count, values,
                   (char *)out.memory + rumor_precision_bytes(out.precision, out.offset));
}

static void cpu_zero(rumor_device *device, size_t count, rumor_buffer out) {
    (void)device;
    memset(rumor_floats(out), 0, count * sizeof(float));
}

static void cpu_copy_rows(rumor_device *device, const rumor_row_copy *op) {
    (void)device;
    for (size_t i = 0; i < op->rows; i++)
        memcpy(rumor_floats(op->to) + i * op->width, rumor_floats(op->from) + i * op->stride,
               op->width * sizeof(float));
}

static void cpu_matmul(rumor_device *device, const rumor_matmul *op) {
    for (size_t i = 0; i < rumor_max(op->batch, 1); i++) {
        rumor_matmul one = rumor_matmul_in_batch(*op, i);
        rumor_cpu_matmul(context_of(device), &one);
    }
}

static void cpu_sum_rows(rumor_device *device, const rumor_row_sum *op) {
    rumor_work_order order = by_rows(kernels_of(device)->sum_rows, op, op->rows, op->columns / 4);
    add_into(op->sums, rumor_cpu_context_reduce(context_of(device), order, op->columns),
             op->columns);
}

static rumor_work_order by_images(rumor_device *device, const rumor_convolution *op,
                                  bool backwards) {
    const rumor_cpu_context *cpu = context_of(device);
    cpu->kernels->pack_filters(op, backwards, cpu->shared.values);
    uint64_t weights = (uint64_t)op->size * op->size * op->inputs * op->outputs;
    return (rumor_work_order){.kernel = backwards ? cpu->kernels->convolution_back
                                                  : cpu->kernels->convolution,
                              .op = op,
                              .items = op->samples,
                              .flops = 2 * weights * op->samples * op->height * op->width,
                              .shared = cpu->shared.values};
}

static void cpu_convolution(rumor_device *device, const rumor_convolution *op) {
    if (op->is_large)
        rumor_large_convolution(context_of(device), op);
    else
        rumor_cpu_context_share(context_of(device), by_images(device, op, false), 1);
}

static void cpu_convolution_back(rumor_device *device, const rumor_convolution *op) {
    if (op->is_large) {
        rumor_large_convolution_back(context_of(device), op);
        return;
    }
    size_t width = kernels_of(device)->convolution_needs(op).sums;
    const float *sums =
        rumor_cpu_context_reduce(context_of(device), by_images(device, op, true), width);
    kernels_of(device)->unpack_filter_sums(op, sums);
}

static void cpu_max_pool(rumor_device *device, const rumor_max_pool *op) {
    share_rows(device, kernels_of(device)->max_pool, op, op->samples * rumor_pooled(op->height),
               2 * op->width * op->channels);
}

static void cpu_max_pool_back(rumor_device *device, const rumor_max_pool *op) {
    share_rows(device, kernels_of(device)->max_pool_back, op, op->samples * op->height,
               op->width * op->channels);
}

static void find_statistics(rumor_device *device, const rumor_batch_norm *op) {
    size_t channels = op->channels;
    rumor_work_order order = by_rows(kernels_of(device)->channel_moments, op, op->rows, channels);
    const float *sums =
        op->training ? rumor_cpu_context_reduce(context_of(device), order, 2 * channels) : NULL;
    float *running_mean = rumor_floats(op->running_mean), rows = (float)op->rows;
    float *running_variance = rumor_floats(op->running_variance);
    for (size_t j = 0; j < channels; j++) {
        float mean = running_mean[j], variance = fmaxf(running_variance[j], 0);
        if (sums) {
            float shift = sums[j] / rows, before = variance;
            mean = rumor_floats(op->x)[j] + shift;
            variance = fmaxf(sums[channels + j] / rows - shift * shift, 0);
            running_mean[j] += op->momentum * (mean - running_mean[j]);
            running_variance[j] =
                before + op->momentum * (variance * rows / fmaxf(rows - 1, 1) - before);
        }
        rumor_floats(op->statistics)[j] = mean;
        rumor_floats(op->statistics)[channels + j] = 1 / sqrtf(variance + op->epsilon);
    }
}

static void cpu_batch_norm(rumor_device *device, const rumor_batch_norm *op) {
    find_statistics(device, op);
    share_rows(device, kernels_of(device)->batch_norm, op, op->rows, op->channels);
}

static void cpu_batch_norm_back(rumor_device *device, const rumor_batch_norm *op) {
    size_t channels = op->channels;
    rumor_work_order order = by_rows(kernels_of(device)->channel_gradients, op, op->rows, channels);
    order.shared = rumor_cpu_context_reduce(context_of(device), order, 2 * channels);
    order.kernel = kernels_of(device)->batch_norm_back;
    rumor_cpu_context_share(context_of(device), order, 1);
    add_into(op->d_weight, order.shared, channels);
    add_into(op->d_bias, order.shared + channels, channels);
}

static void cpu_average(rumor_device *device, const rumor_average *op) {
    share_rows(device, kernels_of(device)->average, op, op->samples, op->pixels * op->channels);
}

static void cpu_average_back(rumor_device *device, const rumor_average *op) {
    share_rows(device, kernels_of(device)->average_back, op, op->samples,
               op->pixels * op->channels);
}

static void cpu_layer_norm(rumor_device *device, const rumor_layer_norm *op) {
    share_rows(device, kernels_of(device)->layer_norm, op, op->rows, op->width);
}

static void cpu_layer_norm_back(rumor_device *device, const rumor_layer_norm *op) {
    rumor_work_order order = by_rows(kernels_of(device)->layer_norm_back, op, op->rows, op->width);
    const float *sums = rumor_cpu_context_reduce(context_of(device), order, 2 * op->width);
    add_into(op->d_weight, sums, op->width);
    add_into(op->d_bias, sums + op->width, op->width);
}

static void cpu_embedding(rumor_device *device, const rumor_embedding *op) {
    size_t width = op->width;
    for (size_t i = 0; i < op->rows; i++) {
        rumor_buffer y = rumor_buffer_at(op->y, i * width);
        rumor_buffer word = rumor_buffer_at(op->words, rumor_indices(op->tokens)[i] * width);
        kernels_of(device)->widen(word, width, 0, rumor_floats(y));
        if (op->places.memory)
            add_into(y, rumor_floats(op->places) + (op->past + i % op->length) * width, width);
    }
}

static void cpu_embedding_back(rumor_device *device, const rumor_embedding *op) {
    (void)device;
    size_t width = op->width;
    for (size_t i = 0; i < op->rows; i++) {
        const float *d_y = rumor_floats(op->d_y) + i * width;
        add_into(rumor_buffer_at(op->d_words, rumor_indices(op->tokens)[i] * width), d_y, width);
        add_into(rumor_buffer_at(op->d_places, i % op->length * width), d_y, width);
    }
}

static void share_heads(rumor_device *device, rumor_kernel *kernel, const rumor_attention *op) {
    uint64_t scores = (uint64_t)op->samples * op->heads * op->length * (op->past + op->length);
    rumor_work_order order = {.kernel = kernel,
                              .op = op,
                              .items = op->samples * op->kv_heads,
                              .flops = 4 * scores * op->head_size};
    rumor_cpu_context_share(context_of(device), order, 1);
}

static void cpu_attention(rumor_device *device, const rumor_attention *op) {
    share_heads(device, kernels_of(device)->attention, op);
}

static void cpu_attention_back(rumor_device *device, const rumor_attention *op) {
    share_heads(device, kernels_of(device)->attention_back, op);
}

static void cpu_swiglu(rumor_device *device, const rumor_swiglu *op) {
    share_values(device, kernels_of(device)->swiglu, op, op->count);
}

static void cpu_swiglu_back(rumor_device *device, const rumor_swiglu *op) {
    share_values(device, kernels_of(device)->swiglu_back, op, op->count);
}

static void cpu_rotate(rumor_device *device, const rumor_rotation *op) {
    share_rows(device, kernels_of(device)->rotate, op, op->rows, op->heads * op->head_size);
}

static void cpu_dropout(rumor_device *device, const rumor_dropout *op) {
    share_values(device, kernels_of(device)->dropout, op, op->count);
}

static void cpu_cross_entropy(rumor_device *device, const rumor_cross_entropy *op) {
    share_rows(device, kernels_of(device)->cross_entropy, op, op->rows, op->classes);
}

static void cpu_squared_error(rumor_device *device, const rumor_squared_error *op) {
    (void)device;
    const float *outputs = rumor_floats(op->outputs), *targets = rumor_floats(op->targets);
    float *losses = rumor_floats(op->losses), *d_outputs = rumor_floats(op->d_outputs);
    for (size_t i = 0; i < op->rows; i++) {
        float error = outputs[i] - targets[i];
        losses[i] = error * error;
        if (d_outputs)
            d_outputs[i] = 2 * error * op->share;
    }
}

static void cpu_blend(rumor_device *device, const rumor_blend *op) {
    share_values(device, kernels_of(device)->blend, op, op->count);
}

static void cpu_rescale(rumor_device *device, const rumor_rescale *op) {
    rumor_work_order order = by_rows(kernels_of(device)->sum_squares, op, op->count, 1);
    float length = sqrtf(*rumor_cpu_context_reduce(context_of(device), order, 1));
    float scale = op->norm / (length < 1e-7F ? 1e-7F : length);
    if (!(op->only_down && scale >= 1))
        cpu_blend(
            device,
            &(rumor_blend){.count = op->count, .a = scale, .x = op->x, .y = op->x, .out = op->x});
}

static void cpu_adamw(rumor_device *device, const rumor_adamw *op) {
    share_values(device, kernels_of(device)->adamw, op, op->count);
}

const rumor_backend rumor_backend_cpu = {
    .name = "cpu",
    .open = rumor_cpu_context_open,
    .close = rumor_cpu_context_close,
    .alloc = cpu_alloc,
    .alloc_frozen = cpu_alloc_frozen,
    .release = cpu_release,
    .map = cpu_map,
    .prepare_convolution = cpu_prepare_convolution,
    .prepare_attention = cpu_prepare_attention,
    .load_pixels = cpu_load_pixels,
    .load_values = cpu_load_values,
    .load_indices = cpu_load_indices,
    .load_frozen = cpu_load_frozen,
    .zero = cpu_zero,
    .copy_rows = cpu_copy_rows,
    .matmul = cpu_matmul,
    .sum_rows = cpu_sum_rows,
    .convolution = cpu_convolution,
    .convolution_back = cpu_convolution_back,
    .max_pool = cpu_max_pool,
    .max_pool_back = cpu_max_pool_back,
    .batch_norm = cpu_batch_norm,
    .batch_norm_back = cpu_batch_norm_back,
    .average = cpu_average,
    .average_back = cpu_average_back,
    .layer_norm = cpu_layer_norm,
    .layer_norm_back = cpu_layer_norm_back,
    .embedding = cpu_embedding,
    .embedding_back = cpu_embedding_back,
    .attention = cpu_attention,
    .attention_back = cpu_attention_back,
    .swiglu = cpu_swiglu,
    .swiglu_back = cpu_swiglu_back,
    .rotate = cpu_rotate,
    .dropout = cpu_dropout,
    .cross_entropy = cpu_cross_entropy,
    .squared_error = cpu_squared_error,
    .blend = cpu_blend,
    .rescale = cpu_rescale,
    .adamw = cpu_adamw,
};
