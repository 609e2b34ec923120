/* Attention, on tensor cores where its shape and memory allow. */
#include <math.h>

#include "model/compute/gpu/gpu.h"

typedef struct {
    unsigned path;
    unsigned head_size, rows; /* Any size if 0; and the rows that a group owns. */
    rumor_gpu_kernel forward, queries, keys;
} variant;

#define KERNELS(suffix)                                                                            \
    RUMOR_KERNEL_attention##suffix, RUMOR_KERNEL_attention_queries##suffix,                        \
        RUMOR_KERNEL_attention_keys##suffix

static const variant SHARED = {0, 0, RUMOR_MATMUL_TILE, KERNELS()};
static const variant TENSOR[] = {
    /* The fastest first. */
    {RUMOR_FAST_WARPGROUPS, 64, RUMOR_TENSOR_ROWS, KERNELS(_warpgroup)},
    {RUMOR_FAST_ATTENTION, 32, RUMOR_TENSOR_ROWS, KERNELS(_32)},
    {RUMOR_FAST_ATTENTION, 64, RUMOR_TENSOR_ROWS, KERNELS(_64)},
    {RUMOR_FAST_ATTENTION, 128, RUMOR_TENSOR_ROWS, KERNELS(_128)},
};

static const variant *choose(const rumor_gpu *gpu, const rumor_attention *op,
                             const rumor_buffer *arrays, size_t count) {
    enum { ALIGNMENT = 8 }; /* Values: 16 bytes. */
    bool fits = op->past == 0 && op->q_stride % ALIGNMENT == 0 && op->kv_stride % ALIGNMENT == 0;
    fits &= !op->window || op->window >= op->length;
    for (size_t i = 0; i < count; i++)
        fits &= rumor_is_narrow(arrays[i]) && arrays[i].offset % ALIGNMENT == 0;
    for (size_t i = 0; fits && i < RUMOR_COUNT(TENSOR); i++)
        if (TENSOR[i].head_size == op->head_size && gpu->link->fast & TENSOR[i].path)
            return &TENSOR[i];
    return &SHARED;
}

static rumor_attention_shape shape_of(const rumor_attention *op) {
    return (rumor_attention_shape){.samples = (unsigned)op->samples,
                                   .length = (unsigned)op->length,
                                   .past = (unsigned)op->past,
                                   .heads = (unsigned)op->heads,
                                   .kv_heads = (unsigned)op->kv_heads,
                                   .head_size = (unsigned)op->head_size,
                                   .q_stride = (unsigned)op->q_stride,
                                   .kv_stride = (unsigned)op->kv_stride,
                                   .scale = 1 / sqrtf((float)op->head_size),
                                   .window = (unsigned)op->window};
}

static size_t threads_for_a_head(const rumor_attention *op, const variant *kernels) {
    size_t slices = kernels->head_size ? 1 : rumor_divide_up(op->head_size, RUMOR_MATMUL_TILE);
    return op->samples * rumor_divide_up(op->length, kernels->rows) * slices * RUMOR_GROUP;
}

rumor_status rumor_gpu_prepare_attention(rumor_device *device, const rumor_attention *op,
                                         rumor_error *err) {
    if (op->head_size > RUMOR_MAX_HEAD_SIZE)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: heads of %zu values, and the most on a GPU is %d; use --device cpu",
                          rumor_gpu_of(device)->name, op->head_size, RUMOR_MAX_HEAD_SIZE);
    return RUMOR_OK;
}

void rumor_gpu_attention(rumor_device *device, const rumor_attention *op) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_buffer arrays[] = {op->q, op->k, op->v, op->y};
    const variant *kernels = choose(gpu, op, arrays, RUMOR_COUNT(arrays));
    rumor_attention_shape shape = shape_of(op);
    RUMOR_LAUNCH(gpu, kernels->forward, op->heads * threads_for_a_head(op, kernels), shape, op->q,
                 op->k, op->v, op->y, op->log_sums);
}

void rumor_gpu_attention_back(rumor_device *device, const rumor_attention *op) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_buffer arrays[] = {op->q, op->k, op->v, op->y, op->d_y, op->d_q, op->d_k, op->d_v};
    const variant *kernels = choose(gpu, op, arrays, RUMOR_COUNT(arrays));
    rumor_attention_shape shape = shape_of(op);
    size_t softmaxes = op->samples * op->heads * op->length;
    size_t threads = threads_for_a_head(op, kernels);
    rumor_buffer dots = rumor_gpu_scratch(gpu, RUMOR_SCRATCH_SUMS, softmaxes);
    RUMOR_LAUNCH(gpu, kernels->queries, op->heads * threads, shape, op->q, op->k, op->v, op->d_y,
                 op->log_sums, dots, op->y, op->d_q);
    RUMOR_LAUNCH(gpu, kernels->keys, op->kv_heads * threads, shape, op->q, op->k, op->v, op->d_y,
                 op->log_sums, dots, op->d_k, op->d_v);
}
