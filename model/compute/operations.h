/* model/compute/operations.h: the arithmetic that layers and optimizers ask of a device, as
 * formulas. Arrays are row-major and dense, and images are [height, width, channels].
 *
 * An operation with a gradient has one description for both directions. A name that starts with
 * `d_` is the gradient of the loss by that array, and counts only on the way back. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/compute/precision.h"

/* A place in a device's memory. It is not a pointer, because not every device has addresses. A
 * zeroed buffer means "none". */
typedef struct {
    void *memory;
    size_t offset; /* In values. */
    /* Only a matmul's b and an embedding's words may have another than fp32. */
    rumor_precision precision;
} rumor_buffer;

/* None stays none. */
static inline rumor_buffer rumor_buffer_at(rumor_buffer buffer, size_t offset) {
    buffer.offset += offset;
    return buffer;
}

typedef enum {
    RUMOR_IDENTITY,
    RUMOR_RELU, /* Negative values become 0; NaN stays. */
    RUMOR_GELU, /* The tanh form. */
} rumor_activation_fn;

/* c[m, n] = activation(a[m, k] b[k, n] + addend + bias). With a `gate`, the sum is instead
 * multiplied by the derivative that the activation had in an earlier matmul. */
typedef struct {
    size_t m, n, k;
    rumor_buffer a, b, c;
    bool a_transposed;   /* a is stored as [k, m]. */
    bool b_transposed;   /* b is stored as [n, k]. */
    rumor_buffer addend; /* Optional, [m, n]. It may be c. */
    rumor_buffer bias;   /* Optional, [n]. */
    rumor_activation_fn activation;
    rumor_buffer memo; /* Optional, out, [m, n]: what a GELU's gate needs, in the device's form. */
    rumor_buffer gate; /* Optional, [m, n]: the c of a ReLU, or the memo of a GELU. */
    bool symmetric;    /* c will be, up to rounding, so a device may compute half and mirror it. */
    /* If over 1, a, b, c and the addend each hold so many matrices, and there is no bias or
     * activation. */
    size_t batch;
    bool fits_fp16; /* The operands are of a size that fp16 holds well. */
    /* The operands may be rounded to bf16, and a row or column may take on rounding errors of the
     * size of another's values. */
    bool approximate;
} rumor_matmul;

static inline rumor_matmul rumor_matmul_in_batch(rumor_matmul op, size_t index) {
    op.a.offset += index * op.m * op.k;
    op.b.offset += index * op.k * op.n;
    op.c.offset += index * op.m * op.n;
    op.addend.offset += index * op.m * op.n;
    op.batch = 1;
    return op;
}

/* sums[columns] += the rows of x[rows, columns]. */
typedef struct {
    size_t rows, columns;
    rumor_buffer x, sums;
} rumor_row_sum;

/* A square convolution, with size / 2 zeros around the image. */
typedef struct {
    size_t samples, height, width, inputs, outputs;
    size_t size, stride;  /* 1 or 3, or any odd number if it is large; and 1 or 2. */
    rumor_buffer x, y;    /* [samples, height, width, inputs], and as rumor_convolved says. */
    rumor_buffer weight;  /* [outputs, size, size, inputs] */
    bool pooled;          /* A bias, a ReLU and a 2x2 max-pool follow; size is 3 and stride 1. */
    rumor_buffer bias;    /* Pooled only, [outputs]. */
    rumor_buffer choices; /* Pooled only, out, like y: which of four won, in the device's form. */

    rumor_buffer d_y, d_x; /* d_x is optional. */
    rumor_buffer d_weight, d_bias;
    bool adds_to_d_x, adds_to_d_weight; /* Else they are replaced. d_bias is always added to. */
    /* It is not pooled, and has enough channels to be done by matmuls. A device may then use
     * Winograd's algorithm, whose rounding errors are ten times as large. */
    bool is_large;
} rumor_convolution;

/* The height of y, given that of x; or the width. */
static inline size_t rumor_convolved(const rumor_convolution *op, size_t length) {
    return op->pooled ? length / 2 : (length - 1) / op->stride + 1;
}

/* The largest of each 3x3 window, at a stride of 2 and with a border of 1 that never wins. The
 * first of equals wins, and NaN stays. */
typedef struct {
    size_t samples, height, width, channels;
    rumor_buffer x, y;    /* [samples, height, width, channels], and as rumor_pooled says. */
    rumor_buffer choices; /* Out, like y: which of nine won. */
    rumor_buffer d_y, d_x;
} rumor_max_pool;

static inline size_t rumor_pooled(size_t length) {
    return (length + 1) / 2;
}

/* y = relu(weight (x - mean) / sqrt(variance + epsilon) + bias + addend), for each channel.
 * Training takes the batch's own statistics, and moves the running ones as torch.nn.BatchNorm2d
 * does. A negative running variance, which rounding can leave, counts as zero. Without
 * `training` the statistics are constants, on the way back too. */
typedef struct {
    size_t rows, channels;
    bool training, relu;
    float epsilon, momentum;
    rumor_buffer x, y, addend; /* [rows, channels]; the addend is optional. */
    rumor_buffer weight, bias, running_mean, running_variance; /* [channels] */
    rumor_buffer statistics; /* Out, [2, channels]: the mean, and 1 / sqrt(variance + epsilon). */

    rumor_buffer d_y; /* Becomes the addend's gradient. */
    rumor_buffer d_x;
    rumor_buffer d_weight, d_bias; /* Added to. */
} rumor_batch_norm;

/* y[samples, channels] = the mean over the pixels of x[samples, pixels, channels]. */
typedef struct {
    size_t samples, pixels, channels;
    rumor_buffer x, y, d_y, d_x;
} rumor_average;

/* For each row, y = weight (x - mean) / sqrt(variance + epsilon) + bias. Without a bias it is
 * RMSNorm, which takes the mean to be 0. */
typedef struct {
    size_t rows, width;
    float epsilon;
    rumor_buffer x, y;         /* [rows, width] */
    rumor_buffer weight, bias; /* [width] */
    rumor_buffer statistics;   /* Out, [rows, 2]: the mean, and 1 / sqrt(variance + epsilon). */

    rumor_buffer d_y, d_x;
    bool adds_to_d_x;
    rumor_buffer d_weight, d_bias; /* Optional; added to. */
} rumor_layer_norm;

/* y[i] = words[tokens[i]] + places[past + i % length] */
typedef struct {
    size_t rows, width, length, past;
    rumor_buffer tokens;        /* [rows], from `load_indices`. */
    rumor_buffer words, places; /* [vocabulary, width], and optional [context, width]. */
    rumor_buffer y;             /* [rows, width] */
    rumor_buffer d_y;
    rumor_buffer d_words, d_places; /* Added to. */
} rumor_embedding;

/* RoPE, in place: turns values j and j + head_size / 2 of each head in row i by the angle for j at
 * place past + i % length. Turning backwards is its gradient. */
typedef struct {
    size_t rows, heads, head_size, length, past;
    bool backwards;
    rumor_buffer x;      /* [rows, heads, head_size] */
    rumor_buffer angles; /* [context, 2, head_size / 2]: cosines, then sines. */
} rumor_rotation;

/* For each sample and head, y = softmax(q k' / sqrt(head_size)) v, where query i sees the keys up
 * to past + i, or only the last `window` of them unless that is 0. Runs of heads / kv_heads query
 * heads share their keys and values. With a past there is one sample and no gradient. */
typedef struct {
    size_t samples, length, past, heads, kv_heads, head_size;
    size_t q_stride, kv_stride; /* From one row to the next, in the gradients too. */
    rumor_buffer q;             /* [samples, length] rows of [heads, head_size] */
    rumor_buffer k, v;          /* [samples, past + length] rows of [kv_heads, head_size] */
    rumor_buffer y;             /* [samples, length, heads, head_size] */
    rumor_buffer log_sums;      /* Out, [samples, heads, length]: of each softmax's divisor. */
    rumor_buffer d_y, d_q, d_k, d_v;
    size_t window;
} rumor_attention;

/* y = gate sigmoid(gate) up; or GeGLU, y = gelu(gate) up. */
typedef struct {
    size_t count;
    rumor_buffer gate, up, y, d_y, d_gate, d_up;
    bool gelu;
} rumor_swiglu;

/* y[i] = addend[i] + (rumor_dropout_keeps(key, i, threshold) ? scale x[i] : 0). Without the addend
 * it is its own gradient. */
typedef struct {
    size_t count;
    uint32_t key, threshold;
    float scale;
    rumor_buffer x, y, addend; /* The addend is optional, and may be y. */
} rumor_dropout;

static inline bool rumor_dropout_keeps(uint32_t key, uint32_t index, uint32_t threshold) {
    uint32_t bits = index * 0x9e3779b9U + key;
    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    return bits >= threshold;
}

/* to[rows, width] = rows that lie `stride` apart in `from`. */
typedef struct {
    size_t rows, width, stride;
    rumor_buffer from, to;
} rumor_row_copy;

typedef struct {
    size_t rows, classes;
    float share;           /* Of each row in the loss. */
    rumor_buffer logits;   /* [rows, classes] */
    rumor_buffer targets;  /* [rows], from `load_indices`. */
    rumor_buffer losses;   /* Out, [rows]. */
    rumor_buffer hits;     /* Out, [rows]: 1 if the first largest logit is the target's, else 0. */
    rumor_buffer d_logits; /* Optional, out. It may be the logits. */
    size_t padding; /* Values after each row of those two. They are ignored, and their gradient is
                       0. */
} rumor_cross_entropy;

typedef struct {
    size_t rows;
    float share;                   /* Of each row in the loss. */
    rumor_buffer outputs, targets; /* [rows] */
    rumor_buffer losses;           /* Out, [rows]: (output - target)^2. */
    rumor_buffer d_outputs;        /* Optional, out. It may be the outputs. */
} rumor_squared_error;

/* out = a x + b y. `out` may be either. */
typedef struct {
    size_t count;
    float a, b;
    rumor_buffer x, y, out;
} rumor_blend;

/* x = x norm / max(|x|, 1e-7), unless `only_down` and that would make it longer. */
typedef struct {
    size_t count;
    float norm;
    bool only_down;
    rumor_buffer x;
} rumor_rescale;

/* One step of AdamW, with the learning rate and bias corrections folded in:
 *     m = beta1 m + (1 - beta1) g
 *     v = beta2 v + (1 - beta2) g g
 *     w = keep w - step m / (sqrt(v) + epsilon) */
typedef struct {
    size_t count;
    float beta1, beta2, keep, step, epsilon;
    rumor_buffer w, g, m, v;
} rumor_adamw;
