/* The table, and the operations that are no more than a launch or two. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/compute/gpu/gpu.h"

void rumor_gpu_copy(rumor_gpu *gpu, size_t count, rumor_buffer from, rumor_buffer to) {
    rumor_count_shape shape = {(unsigned)count};
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_copy_values, rumor_runs(count), shape, from, to);
}

static void zero(rumor_device *device, size_t count, rumor_buffer out) {
    rumor_gpu_copy(rumor_gpu_of(device), count, RUMOR_NONE, out);
}

static void copy_rows(rumor_device *device, const rumor_row_copy *op) {
    size_t count = op->rows * op->width;
    rumor_copy_shape shape = {(unsigned)count, (unsigned)op->width, (unsigned)op->stride};
    if (op->rows == 1)
        rumor_gpu_copy(rumor_gpu_of(device), count, op->from, op->to);
    else
        RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_copy_rows, count, shape, op->from, op->to);
}

static void average(rumor_device *device, const rumor_average *op) {
    size_t count = op->samples * op->channels;
    rumor_average_shape shape = {(unsigned)count, (unsigned)op->pixels, (unsigned)op->channels};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_average, count, shape, op->x, op->y);
}

static void average_back(rumor_device *device, const rumor_average *op) {
    size_t count = op->samples * op->pixels * op->channels;
    rumor_average_shape shape = {(unsigned)count, (unsigned)op->pixels, (unsigned)op->channels};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_average_back, count, shape, op->d_y, op->d_x);
}

static rumor_embedding_shape embedding_shape(const rumor_embedding *op) {
    return (rumor_embedding_shape){(unsigned)op->rows, (unsigned)op->width, (unsigned)op->length,
                                   (unsigned)op->past, rumor_bits_of(op->words)};
}

static void embedding(rumor_device *device, const rumor_embedding *op) {
    rumor_embedding_shape shape = embedding_shape(op);
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_embedding, op->rows * rumor_runs(op->width),
                 shape, op->tokens, op->words, op->places, op->y);
}

static void embedding_back(rumor_device *device, const rumor_embedding *op) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_embedding_shape shape = embedding_shape(op);
    rumor_buffer sorted = rumor_gpu_scratch(gpu, RUMOR_SCRATCH_SUMS, 3 * op->rows);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_sort_tokens, op->rows * RUMOR_TEAM, shape, op->tokens, sorted);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_embedding_back, op->rows * op->width, shape, op->tokens, sorted,
                 op->d_y, op->d_words);
    if (op->d_places.memory)
        rumor_gpu_sum_rows(device,
                           &(rumor_row_sum){op->rows / op->length, op->length * op->width, op->d_y,
                                            rumor_buffer_at(op->d_places, op->past * op->width)});
}

static void swiglu(rumor_device *device, const rumor_swiglu *op) {
    rumor_swiglu_shape shape = {(unsigned)op->count, op->gelu};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_swiglu, rumor_runs(op->count), shape, op->gate,
                 op->up, op->y, RUMOR_NONE, RUMOR_NONE, RUMOR_NONE);
}

static void swiglu_back(rumor_device *device, const rumor_swiglu *op) {
    rumor_swiglu_shape shape = {(unsigned)op->count, op->gelu};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_swiglu, rumor_runs(op->count), shape, op->gate,
                 op->up, RUMOR_NONE, op->d_y, op->d_gate, op->d_up);
}

static void rotate(rumor_device *device, const rumor_rotation *op) {
    size_t count = op->rows * op->heads * (op->head_size / 2);
    rumor_rope_shape shape = {.count = (unsigned)count,
                              .heads = (unsigned)op->heads,
                              .pairs = (unsigned)op->head_size / 2,
                              .length = (unsigned)op->length,
                              .past = (unsigned)op->past,
                              .sign = op->backwards ? -1.0F : 1.0F};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_rope, count, shape, op->x, op->angles);
}

static void dropout(rumor_device *device, const rumor_dropout *op) {
    rumor_dropout_shape shape = {(unsigned)op->count, op->key, op->threshold, op->scale};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_dropout, rumor_runs(op->count), shape, op->x,
                 op->addend, op->y);
}

static void cross_entropy(rumor_device *device, const rumor_cross_entropy *op) {
    rumor_loss_shape shape = {(unsigned)op->rows, (unsigned)op->classes, (unsigned)op->padding,
                              op->share};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_cross_entropy, op->rows * RUMOR_GROUP, shape,
                 op->logits, op->targets, op->losses, op->hits, op->d_logits);
}

static void squared_error(rumor_device *device, const rumor_squared_error *op) {
    rumor_loss_shape shape = {.rows = (unsigned)op->rows, .share = op->share};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_squared_error, op->rows, shape, op->outputs,
                 op->targets, op->losses, op->d_outputs);
}

static void blend(rumor_device *device, const rumor_blend *op) {
    rumor_blend_shape shape = {(unsigned)op->count, op->a, op->b};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_blend, rumor_runs(op->count), shape, op->x,
                 op->y, op->out);
}

static void rescale(rumor_device *device, const rumor_rescale *op) {
    enum { MOST_GROUPS = 1024 }; /* Every group adds up all groups' sums. */
    rumor_gpu *gpu = rumor_gpu_of(device);
    size_t groups = rumor_clamp(rumor_runs(op->count) / RUMOR_GROUP, 1, MOST_GROUPS);
    size_t threads = groups * RUMOR_GROUP;
    rumor_rescale_shape shape = {(unsigned)op->count, (unsigned)groups, op->only_down, op->norm};
    rumor_buffer sums = rumor_gpu_scratch(gpu, RUMOR_SCRATCH_SUMS, groups);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_sum_squares, threads, shape, op->x, sums);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_rescale, threads, shape, op->x, sums);
}

static void adamw(rumor_device *device, const rumor_adamw *op) {
    rumor_adamw_shape shape = {(unsigned)op->count, op->beta1, op->beta2, op->keep, op->step,
                               op->epsilon};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_adamw, op->count, shape, op->w, op->g, op->m,
                 op->v);
}

static rumor_status prepare_convolution(rumor_device *device, const rumor_convolution *op,
                                        rumor_error *err) {
    (void)device, (void)op, (void)err; /* The scratch grows by itself. */
    return RUMOR_OK;
}

static void close_gpu(rumor_device *device) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    if (gpu->link) {
        rumor_gpu_drain(gpu);
        for (size_t i = 0; i < RUMOR_SCRATCHES; i++)
            rumor_gpu_release(device, gpu->scratch[i]);
        gpu->driver->close(gpu->link);
    }
    if (gpu->timings)
        fclose(gpu->timings);
    free(gpu);
}

static const rumor_backend BACKEND = {
    .name = "gpu",
    .close = close_gpu,
    .check = rumor_gpu_check,
    .alloc = rumor_gpu_alloc,
    .alloc_frozen = rumor_gpu_alloc_frozen,
    .release = rumor_gpu_release,
    .map = rumor_gpu_map,
    .prepare_convolution = prepare_convolution,
    .prepare_attention = rumor_gpu_prepare_attention,
    .load_pixels = rumor_gpu_load_pixels,
    .load_values = rumor_gpu_load_values,
    .load_indices = rumor_gpu_load_indices,
    .load_frozen = rumor_gpu_load_frozen,
    .zero = zero,
    .copy_rows = copy_rows,
    .matmul = rumor_gpu_matmul,
    .sum_rows = rumor_gpu_sum_rows,
    .convolution = rumor_gpu_convolution,
    .convolution_back = rumor_gpu_convolution_back,
    .max_pool = rumor_gpu_max_pool,
    .max_pool_back = rumor_gpu_max_pool_back,
    .batch_norm = rumor_gpu_batch_norm,
    .batch_norm_back = rumor_gpu_batch_norm_back,
    .average = average,
    .average_back = average_back,
    .layer_norm = rumor_gpu_layer_norm,
    .layer_norm_back = rumor_gpu_layer_norm_back,
    .embedding = embedding,
    .embedding_back = embedding_back,
    .attention = rumor_gpu_attention,
    .attention_back = rumor_gpu_attention_back,
    .swiglu = swiglu,
    .swiglu_back = swiglu_back,
    .rotate = rotate,
    .dropout = dropout,
    .cross_entropy = cross_entropy,
    .squared_error = squared_error,
    .blend = blend,
    .rescale = rescale,
    .adamw = adamw,
    .alloc_narrow = rumor_gpu_alloc_narrow,
    .view = rumor_gpu_view,
    .fetch = rumor_gpu_fetch,
    .submit = rumor_gpu_submit,
    .await = rumor_gpu_await,
};

rumor_status rumor_gpu_open(const rumor_gpu_driver *driver, size_t index,
                            const rumor_device_info *info, rumor_gpu **out, rumor_error *err) {
    rumor_gpu *gpu = calloc(1, sizeof *gpu);
    *out = NULL;
    if (!gpu)
        return rumor_out_of_memory(err);
    gpu->device.ops = &BACKEND;
    gpu->driver = driver;
    snprintf(gpu->name, sizeof gpu->name, "%s", info->name);
    snprintf(gpu->device.details, sizeof gpu->device.details, "%s", info->details);
    if (driver->open(index, &gpu->link, err) != RUMOR_OK) {
        close_gpu(&gpu->device);
        return rumor_wrap(err, "%s", info->name);
    }
    gpu->device.free_bytes = gpu->link->free_bytes;
    for (size_t i = 0; i < RUMOR_SLOTS; i++)
        gpu->slots[i].memory.handle = gpu->link->slots[i].device;
    const char *timings = getenv("RUMOR_GPU_TIMINGS");
    if (timings && !(gpu->timings = fopen(timings, "ae"))) {
        rumor_error_set(err, RUMOR_BAD_INPUT, "RUMOR_GPU_TIMINGS: cannot write %s: %s", timings,
                        strerror(errno));
        close_gpu(&gpu->device);
        return RUMOR_BAD_INPUT;
    }
    *out = gpu;
    return RUMOR_OK;
}
