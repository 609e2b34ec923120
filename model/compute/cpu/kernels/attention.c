/* Causal attention, a block of queries at a time. The block's scores stay in cache and cover only
 * the keys that it may see. They are never stored: the way back computes them again. */
#include <float.h>

#include "model/compute/cpu/kernels/vector.h"

/* One block of one head. The offsets serve the gradients too. */
typedef struct {
    const rumor_attention *op;
    size_t rows, keys;        /* The last row sees up to the last key. */
    size_t q, kv, y, log_sum; /* Offsets. */
    size_t y_stride, stride;  /* The second is that of the scores. */
    float scale;
    float *pack, *scores, *d_scores;
} block;

static rumor_matrix rows_of(const float *values, size_t stride) {
    return (rumor_matrix){.values = values, .row_stride = stride, .column_stride = 1};
}

static rumor_matrix columns_of(const float *values, size_t stride) {
    return (rumor_matrix){.values = values, .row_stride = 1, .column_stride = stride};
}

/* out[rows, keys] = a[rows, head_size] kv' */
static void compare(const block *b, rumor_matrix a, rumor_buffer kv, float *out) {
    rumor_matmul_block matmul = {.m = b->rows,
                                 .n = b->keys,
                                 .k = b->op->head_size,
                                 .a = a,
                                 .b = columns_of(rumor_floats(kv) + b->kv, b->op->kv_stride),
                                 .c = out,
                                 .c_stride = b->stride,
                                 .thin = b->rows == 1};
    KERNEL(matmul)(&matmul, b->pack);
}

/* out[rows, head_size] = weights[rows, keys] kv */
static void mix(const block *b, const float *weights, rumor_buffer kv, float *out, size_t stride) {
    rumor_matmul_block matmul = {.m = b->rows,
                                 .n = b->op->head_size,
                                 .k = b->keys,
                                 .a = rows_of(weights, b->stride),
                                 .b = rows_of(rumor_floats(kv) + b->kv, b->op->kv_stride),
                                 .c = out,
                                 .c_stride = stride,
                                 .thin = b->rows == 1};
    KERNEL(matmul)(&matmul, b->pack);
}

/* d_kv[keys, head_size] += weights' rows[rows, head_size] */
static void credit(const block *b, const float *weights, rumor_matrix rows, rumor_buffer d_kv) {
    float *out = rumor_floats(d_kv) + b->kv;
    rumor_matmul_block matmul = {.m = b->keys,
                                 .n = b->op->head_size,
                                 .k = b->rows,
                                 .a = columns_of(weights, b->stride),
                                 .b = rows,
                                 .c = out,
                                 .c_stride = b->op->kv_stride,
                                 .addend = out};
    KERNEL(matmul)(&matmul, b->pack);
}

/* The scores of keys that have left a row's window are so low that they weigh nothing. */
static void find_scores(const block *b) {
    const rumor_attention *op = b->op;
    compare(b, rows_of(rumor_floats(op->q) + b->q, op->q_stride), op->k, b->scores);
    for (size_t i = 0; op->window && i < b->rows; i++)
        for (size_t j = 0; j + op->window < b->keys - (b->rows - 1 - i); j++)
            b->scores[i * b->stride + j] = -FLT_MAX;
}

/* Row i becomes e^(scale score - shift), and 0 for keys of the future. It runs to the end of a
 * vector, since a loop over the last few keys would take as long as all the others. */
static size_t exponentiate(const block *b, size_t i, float shift) {
    float *restrict row = b->scores + i * b->stride;
    size_t seen = b->keys - (b->rows - 1 - i), whole = rumor_round_up(seen, LANES);
    float scale = b->scale;
    for (int32_t j = 0; j < (int32_t)whole; j++) {
        float value = exponential(scale * row[j] - shift);
        row[j] = j < (int32_t)seen ? value : 0;
    }
    if (whole < b->keys)
        memset(row + whole, 0, (b->keys - whole) * sizeof *row);
    return whole;
}

static void attend(const block *b) {
    const rumor_attention *op = b->op;
    find_scores(b);
    float shifts[RUMOR_QUERY_BLOCK], sums[RUMOR_QUERY_BLOCK], *y = rumor_floats(op->y) + b->y;
    for (size_t i = 0; i < b->rows; i++)
        shifts[i] = b->scale * largest(b->keys - (b->rows - 1 - i), b->scores + i * b->stride);
    for (size_t i = 0; i < b->rows; i++)
        sums[i] = total(exponentiate(b, i, shifts[i]), b->scores + i * b->stride);
    mix(b, b->scores, op->v, y, b->y_stride);
    for (size_t i = 0; i < b->rows; i++) {
        rumor_floats(op->log_sums)[b->log_sum + i] = shifts[i] + logf(sums[i]);
        for (size_t j = 0; j < op->head_size; j++)
            y[i * b->y_stride + j] *= 1 / sums[i];
    }
}

static void attend_back(const block *b) {
    const rumor_attention *op = b->op;
    const float *y = rumor_floats(op->y) + b->y, *d_y = rumor_floats(op->d_y) + b->y;
    rumor_matrix q = rows_of(rumor_floats(op->q) + b->q, op->q_stride);
    find_scores(b);
    compare(b, rows_of(d_y, b->y_stride), op->v, b->d_scores);
    for (size_t i = 0; i < b->rows; i++)
        exponentiate(b, i, rumor_floats(op->log_sums)[b->log_sum + i]);
    for (size_t i = 0; i < b->rows; i++) {
        /* The mean of the row's gradients, weighted by its softmax, without a pass over it. */
        float mean = dot(op->head_size, y + i * b->y_stride, d_y + i * b->y_stride);
        const float *restrict weights = b->scores + i * b->stride;
        float *restrict d_scores = b->d_scores + i * b->stride, scale = b->scale;
        for (size_t j = 0; j < b->keys; j++)
            d_scores[j] = scale * weights[j] * (d_scores[j] - mean);
    }
    credit(b, b->scores, rows_of(d_y, b->y_stride), op->d_v);
    credit(b, b->d_scores, q, op->d_k);
    mix(b, b->d_scores, op->k, rumor_floats(op->d_q) + b->q, op->q_stride);
}

static size_t kv_offset(const rumor_attention *op, size_t item) {
    return item / op->kv_heads * op->length * op->kv_stride + item % op->kv_heads * op->head_size;
}

/* Visits the heads that share key/value head `item`. */
static void each_block(const rumor_attention *op, size_t item, float *scratch,
                       void (*visit)(const block *)) {
    size_t sample = item / op->kv_heads, group = op->heads / op->kv_heads;
    block b = {.op = op,
               .y_stride = op->heads * op->head_size,
               /* An odd number of cache lines, so that a column does not crowd into one set. */
               .stride =
                   rumor_round_up(op->past + op->length, 2 * RUMOR_LINE_FLOATS) + RUMOR_LINE_FLOATS,
               .scale = 1 / sqrtf((float)op->head_size),
               .pack = scratch,
               .scores = scratch + RUMOR_PACK_FLOATS};
    b.d_scores = b.scores + RUMOR_QUERY_BLOCK * b.stride;
    for (size_t i = 0; i < group; i++)
        for (size_t first = 0; first < op->length; first += RUMOR_QUERY_BLOCK) {
            size_t head = item % op->kv_heads * group + i, row = sample * op->length + first;
            b.rows = rumor_min(RUMOR_QUERY_BLOCK, op->length - first);
            size_t unseen = op->window ? rumor_excess(op->past + first + 1, op->window) : 0;
            b.kv = kv_offset(op, item) + unseen * op->kv_stride;
            b.keys = op->past + first + b.rows - unseen;
            b.q = row * op->q_stride + head * op->head_size;
            b.y = row * b.y_stride + head * op->head_size;
            b.log_sum = (sample * op->heads + head) * op->length + first;
            visit(&b);
        }
}

void KERNEL(attention)(const void *operation, rumor_part part) {
    for (size_t item = part.first; item < part.end; item++)
        each_block(operation, item, part.scratch, attend);
}

void KERNEL(attention_back)(const void *operation, rumor_part part) {
    const rumor_attention *op = operation;
    for (size_t item = part.first; item < part.end; item++) {
        for (size_t i = 0; i < op->length; i++) {
            size_t at = kv_offset(op, item) + i * op->kv_stride;
            memset(rumor_floats(op->d_k) + at, 0, op->head_size * sizeof(float));
            memset(rumor_floats(op->d_v) + at, 0, op->head_size * sizeof(float));
        }
        each_block(op, item, part.scratch, attend_back);
    }
}

void KERNEL(rotate)(const void *operation, rumor_part part) {
    const rumor_rotation *op = operation;
    size_t half = op->head_size / 2;
    float sign = op->backwards ? -1 : 1;
    for (size_t i = part.first; i < part.end; i++) {
        const float *cosines = rumor_floats(op->angles) + (op->past + i % op->length) * 2 * half;
        for (size_t head = 0; head < op->heads; head++) {
            float *restrict x = rumor_floats(op->x) + (i * op->heads + head) * 2 * half;
            for (size_t j = 0; j < half; j++) {
                float low = x[j], high = x[half + j], sine = sign * cosines[half + j];
                x[j] = low * cosines[j] - high * sine;
                x[half + j] = high * cosines[j] + low * sine;
            }
        }
    }
}
