/* Matrix products: whole by the library, else bare by the library and concluded by a kernel, else
 * by the shared kernel. */
#include "model/compute/gpu/gpu.h"

static rumor_matmul_shape shape_of(const rumor_gpu *gpu, const rumor_matmul *op) {
    return (rumor_matmul_shape){.m = (unsigned)op->m,
                                .n = (unsigned)op->n,
                                .k = (unsigned)op->k,
                                .a_transposed = op->a_transposed,
                                .b_transposed = op->b_transposed,
                                .relu = op->activation == RUMOR_RELU,
                                .gelu = op->activation == RUMOR_GELU,
                                .batch = (unsigned)rumor_max(op->batch, 1),
                                .in_fp16 = op->fits_fp16 && gpu->link->fast & RUMOR_FAST_FP16};
}

/* A library wants both operands in one type. A network's weights have been rounded already. */
static rumor_buffer narrowed(rumor_gpu *gpu, rumor_scratch where, rumor_buffer x, size_t count) {
    if (!x.memory || rumor_is_narrow(x))
        return x;
    rumor_buffer copy = rumor_gpu_scratch(gpu, where, count);
    rumor_gpu_copy(gpu, count, x, copy);
    return copy;
}

/* A matmul reads b many times, so it is widened once, to the type of a. */
static rumor_buffer widened_b(rumor_gpu *gpu, const rumor_matmul *op) {
    rumor_widen_shape shape = {(unsigned)(op->k * op->n), rumor_bits_of(op->b)};
    rumor_buffer copy = rumor_gpu_scratch(
        gpu, rumor_is_narrow(op->a) ? RUMOR_SCRATCH_NARROW_B : RUMOR_SCRATCH_WIDE_B, shape.count);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_widen, rumor_runs(shape.count), shape, op->b, copy);
    return copy;
}

static bool try_library(rumor_gpu *gpu, const rumor_matmul *op) {
    rumor_command command = {.kernel = RUMOR_LIBRARY_MATMUL,
                             .matmul = shape_of(gpu, op),
                             .arrays = {[RUMOR_A] = rumor_gpu_array_of(op->a),
                                        [RUMOR_B] = rumor_gpu_array_of(op->b),
                                        [RUMOR_C] = rumor_gpu_array_of(op->c),
                                        [RUMOR_ADDEND] = rumor_gpu_array_of(op->addend),
                                        [RUMOR_BIAS] = rumor_gpu_array_of(op->bias),
                                        [RUMOR_MEMO] = rumor_gpu_array_of(op->memo),
                                        [RUMOR_GATE] = rumor_gpu_array_of(op->gate)}};
    bool accepted = !gpu->failure.status && gpu->driver->accepts(gpu->link, &command);
    if (accepted)
        rumor_gpu_push(gpu, &command);
    return accepted;
}

static bool try_fused(rumor_gpu *gpu, rumor_matmul op) {
    if (rumor_is_narrow(op.c))
        op.bias = narrowed(gpu, RUMOR_SCRATCH_NARROW_BIAS, op.bias, op.n);
    return try_library(gpu, &op);
}

static bool try_bare(rumor_gpu *gpu, const rumor_matmul *op) {
    bool in_place = op->addend.memory == op->c.memory && op->addend.offset == op->c.offset;
    rumor_buffer addend = in_place ? RUMOR_NONE : op->addend;
    if (!try_library(gpu,
                     &(rumor_matmul){op->m, op->n, op->k, op->a, op->b, op->c, op->a_transposed,
                                     op->b_transposed, .addend = in_place ? op->c : RUMOR_NONE,
                                     .fits_fp16 = op->fits_fp16}))
        return false;
    rumor_matmul_shape shape = shape_of(gpu, op);
    if (addend.memory || op->bias.memory || op->activation != RUMOR_IDENTITY)
        RUMOR_LAUNCH(gpu, RUMOR_KERNEL_conclude_matmul, op->m * rumor_runs(op->n), shape, op->c,
                     addend, op->bias, op->memo, op->gate);
    return true;
}

static void multiply_one(rumor_gpu *gpu, rumor_matmul op) {
    if (op.b.precision != RUMOR_FP32)
        op.b = widened_b(gpu, &op);
    if (op.activation != RUMOR_GELU || op.gate.memory)
        op.memo = RUMOR_NONE;
    if (op.activation == RUMOR_IDENTITY)
        op.gate = RUMOR_NONE;
    if (gpu->link->fast & RUMOR_FAST_MATMULS) {
        if (rumor_is_narrow(op.a) || rumor_is_narrow(op.b) || rumor_is_narrow(op.c)) {
            op.a = narrowed(gpu, RUMOR_SCRATCH_NARROW_A, op.a, op.m * op.k);
            op.b = narrowed(gpu, RUMOR_SCRATCH_NARROW_B, op.b, op.k * op.n);
        }
        if ((gpu->link->fast & RUMOR_FAST_FUSION && try_fused(gpu, op)) || try_bare(gpu, &op))
            return;
    }
    rumor_matmul_shape shape = shape_of(gpu, &op);
    size_t tiles =
        rumor_divide_up(op.m, RUMOR_MATMUL_TILE) * rumor_divide_up(op.n, RUMOR_MATMUL_TILE);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_matmul, tiles * RUMOR_GROUP, shape, op.a, op.b, op.c, op.addend,
                 op.bias, op.memo, op.gate);
}

void rumor_gpu_matmul(rumor_device *device, const rumor_matmul *op) {
    enum { BATCHING = RUMOR_FAST_MATMULS | RUMOR_FAST_BATCHES };
    rumor_gpu *gpu = rumor_gpu_of(device);
    if (op->batch > 1 && (gpu->link->fast & BATCHING) == BATCHING && try_library(gpu, op))
        return;
    for (size_t i = 0; i < rumor_max(op->batch, 1); i++)
        multiply_one(gpu, rumor_matmul_in_batch(*op, i));
}
