/* Kernels that take a row, or a sample, at a time. */
#include "model/compute/cpu/kernels/vector.h"

void KERNEL(load_pixels)(size_t rows, size_t features, const uint8_t *const *pixels,
                         float *restrict out) {
    enum { ROWS_AHEAD = 2, LINE_BYTES = RUMOR_LINE_FLOATS * sizeof(float) };
    for (size_t i = 0; i < rows; i++) {
        /* Shuffled rows come from main memory, in an order that the hardware cannot guess. */
        for (size_t j = 0; i + ROWS_AHEAD < rows && j < features; j += LINE_BYTES)
            __builtin_prefetch(pixels[i + ROWS_AHEAD] + j);
        const uint8_t *restrict row = pixels[i];
        for (size_t j = 0; j < features; j++)
            out[i * features + j] = (float)row[j] / 255;
    }
}

static void add_rows(size_t rows, size_t columns, const float *restrict x, float *restrict sums) {
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            sums[j] += x[i * columns + j];
}

void KERNEL(sum_rows)(const void *operation, rumor_part part) {
    const rumor_row_sum *op = operation;
    add_rows(part.end - part.first, op->columns, rumor_floats(op->x) + part.first * op->columns,
             part.sums);
}

void KERNEL(average)(const void *operation, rumor_part part) {
    const rumor_average *op = operation;
    for (size_t i = part.first; i < part.end; i++) {
        float *y = memset(rumor_floats(op->y) + i * op->channels, 0, op->channels * sizeof *y);
        add_rows(op->pixels, op->channels, rumor_floats(op->x) + i * op->pixels * op->channels, y);
        for (size_t j = 0; j < op->channels; j++)
            y[j] /= (float)op->pixels;
    }
}

void KERNEL(average_back)(const void *operation, rumor_part part) {
    const rumor_average *op = operation;
    for (size_t i = part.first * op->pixels; i < part.end * op->pixels; i++) {
        const float *d_y = rumor_floats(op->d_y) + i / op->pixels * op->channels;
        float *restrict d_x = rumor_floats(op->d_x) + i * op->channels;
        for (size_t j = 0; j < op->channels; j++)
            d_x[j] = d_y[j] / (float)op->pixels;
    }
}

static bool is_first_largest(const float *logits, size_t target, float most) {
    int earlier = 0;
    for (size_t j = 0; logits[target] == most && j < target; j++)
        earlier |= logits[j] == most;
    return logits[target] == most && !earlier;
}

void KERNEL(cross_entropy)(const void *operation, rumor_part part) {
    enum { PIECE = 1024 };
    const rumor_cross_entropy *op = operation;
    size_t classes = op->classes, stride = classes + op->padding;
    for (size_t i = part.first; i < part.end; i++) {
        const float *logits = rumor_floats(op->logits) + i * stride;
        float *d_logits = op->d_logits.memory ? rumor_floats(op->d_logits) + i * stride : NULL;
        size_t target = rumor_indices(op->targets)[i];
        float most = largest(classes, logits), lag = most - logits[target], sum = 0;
        rumor_floats(op->hits)[i] = is_first_largest(logits, target, most) ? 1 : 0;
        /* Relative to the largest term, so that the sum cannot overflow. */
        for (size_t first = 0; first < classes; first += PIECE) {
            float terms[PIECE];
            size_t count = rumor_min(PIECE, classes - first);
            for (size_t j = 0; j < count; j++)
                terms[j] = exponential(logits[first + j] - most);
            sum += total(count, terms);
            if (d_logits)
                memcpy(d_logits + first, terms, count * sizeof *terms);
        }
        rumor_floats(op->losses)[i] = logf(sum) + lag;
        if (!d_logits)
            continue;
        float scale = op->share / sum;
        for (size_t j = 0; j < classes; j++)
            d_logits[j] *= scale;
        d_logits[target] -= op->share;
        memset(d_logits + classes, 0, op->padding * sizeof *d_logits);
    }
}
