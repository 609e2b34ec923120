/* Convolutions as matmuls with the unfolded patches, of as many samples at a time as fit. */
#include "model/compute/gpu/gpu.h"

enum { MOST_PATCH_VALUES = 1 << 25 }; /* Unless one sample has more. */

/* Some samples of a convolution. Its arrays start at the first of them. */
typedef struct {
    rumor_convolution op;
    rumor_image_shape folding, pooling;
    size_t rows, depth; /* Of the patches. */
    rumor_buffer patches, unpooled;
} slice;

static slice slice_from(rumor_gpu *gpu, const rumor_convolution *op, size_t first) {
    size_t height = (op->height - 1) / op->stride + 1, width = (op->width - 1) / op->stride + 1;
    size_t y_height = rumor_convolved(op, op->height), y_width = rumor_convolved(op, op->width);
    size_t x_each = op->height * op->width * op->inputs, y_each = y_height * y_width * op->outputs;
    slice s = {.op = *op, .depth = op->size * op->size * op->inputs};
    s.op.samples =
        rumor_clamp(MOST_PATCH_VALUES / (height * width * s.depth), 1, op->samples - first);
    s.rows = s.op.samples * height * width;
    s.op.x = rumor_buffer_at(op->x, first * x_each);
    s.op.d_x = rumor_buffer_at(op->d_x, first * x_each);
    s.op.y = rumor_buffer_at(op->y, first * y_each);
    s.op.d_y = rumor_buffer_at(op->d_y, first * y_each);
    s.op.choices = rumor_buffer_at(op->choices, first * y_each);
    s.op.adds_to_d_weight |= first > 0;
    s.folding = (rumor_image_shape){.height = (unsigned)op->height,
                                    .width = (unsigned)op->width,
                                    .channels = (unsigned)op->inputs,
                                    .size = (unsigned)op->size,
                                    .stride = (unsigned)op->stride,
                                    .out_height = (unsigned)height,
                                    .out_width = (unsigned)width,
                                    .adds = op->adds_to_d_x};
    s.pooling = (rumor_image_shape){.height = (unsigned)height,
                                    .width = (unsigned)width,
                                    .channels = (unsigned)op->outputs,
                                    .out_height = (unsigned)y_height,
                                    .out_width = (unsigned)y_width};
    s.patches = rumor_gpu_scratch(gpu, RUMOR_SCRATCH_PATCHES, s.rows * s.depth);
    if (op->pooled)
        s.unpooled = rumor_gpu_scratch(gpu, RUMOR_SCRATCH_UNPOOLED, s.rows * op->outputs);
    return s;
}

/* Says how many pixels a kernel is to make, and returns its threads. */
static size_t make(rumor_image_shape *shape, size_t pixels) {
    shape->pixels = (unsigned)pixels;
    return pixels * rumor_runs(shape->channels);
}

static void unfold(rumor_gpu *gpu, slice *s) {
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_unfold, make(&s->folding, s->rows * s->op.size * s->op.size),
                 s->folding, s->op.x, s->patches);
}

static void forward(rumor_gpu *gpu, slice *s) {
    const rumor_convolution *op = &s->op;
    unfold(gpu, s);
    rumor_gpu_matmul(&gpu->device,
                     &(rumor_matmul){s->rows, op->outputs, s->depth, s->patches, op->weight,
                                     op->pooled ? s->unpooled : op->y, .b_transposed = true});
    size_t pixels = op->samples * s->pooling.out_height * s->pooling.out_width;
    if (op->pooled)
        RUMOR_LAUNCH(gpu, RUMOR_KERNEL_pool, make(&s->pooling, pixels), s->pooling, s->unpooled,
                     op->bias, op->y, op->choices);
}

static void back(rumor_gpu *gpu, slice *s) {
    const rumor_convolution *op = &s->op;
    rumor_buffer d_y = op->pooled ? s->unpooled : op->d_y;
    if (op->pooled) {
        RUMOR_LAUNCH(gpu, RUMOR_KERNEL_unpool, make(&s->pooling, s->rows), s->pooling, op->d_y,
                     op->choices, d_y);
        rumor_gpu_sum_rows(&gpu->device, &(rumor_row_sum){s->rows, op->outputs, d_y, op->d_bias});
    }
    unfold(gpu, s);
    rumor_gpu_matmul(&gpu->device,
                     &(rumor_matmul){op->outputs, s->depth, s->rows, d_y, s->patches, op->d_weight,
                                     .a_transposed = true,
                                     .addend = op->adds_to_d_weight ? op->d_weight : RUMOR_NONE});
    if (!op->d_x.memory)
        return;
    rumor_gpu_matmul(&gpu->device, &(rumor_matmul){s->rows, s->depth, op->outputs, .a = d_y,
                                                   .b = op->weight, .c = s->patches});
    size_t pixels = op->samples * op->height * op->width;
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_fold, make(&s->folding, pixels), s->folding, s->patches,
                 op->d_x);
}

static void each_slice(rumor_gpu *gpu, const rumor_convolution *op,
                       void (*work)(rumor_gpu *, slice *)) {
    for (size_t first = 0; first < op->samples;) {
        slice s = slice_from(gpu, op, first);
        work(gpu, &s);
        first += s.op.samples;
    }
}

void rumor_gpu_convolution(rumor_device *device, const rumor_convolution *op) {
    each_slice(rumor_gpu_of(device), op, forward);
}

void rumor_gpu_convolution_back(rumor_device *device, const rumor_convolution *op) {
    each_slice(rumor_gpu_of(device), op, back);
}

static rumor_image_shape pool_shape(const rumor_max_pool *op) {
    return (rumor_image_shape){.height = (unsigned)op->height,
                               .width = (unsigned)op->width,
                               .channels = (unsigned)op->channels,
                               .out_height = (unsigned)rumor_pooled(op->height),
                               .out_width = (unsigned)rumor_pooled(op->width)};
}

void rumor_gpu_max_pool(rumor_device *device, const rumor_max_pool *op) {
    rumor_image_shape shape = pool_shape(op);
    size_t threads = make(&shape, op->samples * shape.out_height * shape.out_width);
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_max_pool, threads, shape, op->x, op->y,
                 op->choices);
}

void rumor_gpu_max_pool_back(rumor_device *device, const rumor_max_pool *op) {
    rumor_image_shape shape = pool_shape(op);
    size_t threads = make(&shape, op->samples * op->height * op->width);
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_max_pool_back, threads, shape, op->d_y,
                 op->choices, op->d_x);
}
