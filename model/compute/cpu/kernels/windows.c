/* Kernels over the overlapping windows of an image: a convolution's patches, and a max-pool. On the
 * way back each pixel gathers from the windows that held it, so tasks never write to one place. */
#include "model/compute/cpu/kernels/vector.h"

/* The windows [first, end) along one side that hold place `at`, of `count` in all. */
typedef struct {
    size_t first, end;
} span;

INLINE span windows_over(size_t at, size_t size, size_t stride, size_t count) {
    size_t reach = size / 2;
    return (span){at > reach ? rumor_divide_up(at - reach, stride) : 0,
                  rumor_min((at + reach) / stride + 1, count)};
}

void KERNEL(unfold)(const void *operation, rumor_part part) {
    const rumor_convolution *op = &((const rumor_patches *)operation)->op;
    size_t height = rumor_convolved(op, op->height), width = rumor_convolved(op, op->width);
    size_t channels = op->inputs, size = op->size, reach = size / 2, run = size * channels;
    float *to = ((const rumor_patches *)operation)->values + part.first * width * size * run;
    for (size_t row = part.first; row < part.end; row++) {
        const float *image = rumor_floats(op->x) + row / height * op->height * op->width * channels;
        for (size_t centre = 0; centre < op->width; centre += op->stride) {
            size_t left = centre - rumor_min(centre, reach);
            size_t inside = rumor_min(centre + reach + 1, op->width) - left;
            for (size_t i = 0; i < size; i++, to += run) {
                size_t y = row % height * op->stride + i - reach; /* Above the top, it wraps. */
                if (y >= op->height || inside < size)
                    memset(to, 0, run * sizeof *to);
                if (y < op->height)
                    memcpy(to + (left + reach - centre) * channels,
                           image + (y * op->width + left) * channels,
                           inside * channels * sizeof *to);
            }
        }
    }
}

void KERNEL(fold)(const void *operation, rumor_part part) {
    const rumor_convolution *op = &((const rumor_patches *)operation)->op;
    const float *patches = ((const rumor_patches *)operation)->values;
    size_t height = rumor_convolved(op, op->height), width = rumor_convolved(op, op->width);
    size_t channels = op->inputs, size = op->size, stride = op->stride;
    for (size_t row = part.first; row < part.end; row++)
        for (size_t x = 0, y = row % op->height; x < op->width; x++) {
            float *restrict d_x = rumor_floats(op->d_x) + (row * op->width + x) * channels;
            if (!op->adds_to_d_x)
                memset(d_x, 0, channels * sizeof *d_x);
            span down = windows_over(y, size, stride, height);
            span across = windows_over(x, size, stride, width);
            for (size_t i = down.first; i < down.end; i++)
                for (size_t j = across.first; j < across.end; j++) {
                    size_t patch = (row / op->height * height + i) * width + j;
                    size_t tap = (y + size / 2 - i * stride) * size + x + size / 2 - j * stride;
                    const float *from = patches + (patch * size * size + tap) * channels;
                    for (size_t c = 0; c < channels; c++)
                        d_x[c] += from[c];
                }
        }
}

INLINE void keep_larger(size_t channels, const float *restrict x, float tap, float *restrict y,
                        float *restrict choices) {
    for (size_t c = 0; c < channels; c++) {
        float value = x[c], best = y[c], choice = choices[c];
        bool wins = (value > best) | (value != value);
        choices[c] = wins ? tap : choice;
        y[c] = wins ? value : best;
    }
}

/* A choice is three times the winner's row in its window, plus its column. */
void KERNEL(max_pool)(const void *operation, rumor_part part) {
    const rumor_max_pool *op = operation;
    size_t height = rumor_pooled(op->height), width = rumor_pooled(op->width);
    size_t channels = op->channels;
    for (size_t pixel = part.first * width; pixel < part.end * width; pixel++) {
        size_t row = pixel / width, top = row % height * 2 - 1, left = pixel % width * 2 - 1;
        const float *image = rumor_floats(op->x) + row / height * op->height * op->width * channels;
        float *y = rumor_floats(op->y) + pixel * channels;
        float *choices = rumor_floats(op->choices) + pixel * channels;
        for (size_t c = 0; c < channels; c++)
            y[c] = -INFINITY, choices[c] = 4;
        for (size_t tap = 0; tap < 9; tap++) {
            size_t i = top + tap / 3, j = left + tap % 3;
            if (i < op->height && j < op->width)
                keep_larger(channels, image + (i * op->width + j) * channels, (float)tap, y,
                            choices);
        }
    }
}

INLINE void add_if_chosen(size_t channels, const float *restrict d_y, const float *restrict choices,
                          float tap, float *restrict d_x) {
    for (size_t c = 0; c < channels; c++) {
        float gradient = d_y[c];
        d_x[c] += choices[c] == tap ? gradient : 0;
    }
}

void KERNEL(max_pool_back)(const void *operation, rumor_part part) {
    const rumor_max_pool *op = operation;
    size_t height = rumor_pooled(op->height), width = rumor_pooled(op->width);
    size_t channels = op->channels;
    for (size_t row = part.first; row < part.end; row++)
        for (size_t x = 0, y = row % op->height; x < op->width; x++) {
            float *d_x = rumor_floats(op->d_x) + (row * op->width + x) * channels;
            memset(d_x, 0, channels * sizeof *d_x);
            span down = windows_over(y, 3, 2, height), across = windows_over(x, 3, 2, width);
            for (size_t i = down.first; i < down.end; i++)
                for (size_t j = across.first; j < across.end; j++) {
                    size_t at = ((row / op->height * height + i) * width + j) * channels;
                    size_t tap = (y + 1 - 2 * i) * 3 + x + 1 - 2 * j;
                    add_if_chosen(channels, rumor_floats(op->d_y) + at,
                                  rumor_floats(op->choices) + at, (float)tap, d_x);
                }
        }
}
