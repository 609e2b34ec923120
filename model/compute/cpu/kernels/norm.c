/* Normalisation: of each row, or of each channel over a batch. */
#include "model/compute/cpu/kernels/vector.h"

void KERNEL(layer_norm)(const void *operation, rumor_part part) {
    const rumor_layer_norm *op = operation;
    size_t width = op->width;
    const float *weight = rumor_floats(op->weight), *bias = rumor_floats(op->bias);
    for (size_t i = part.first; i < part.end; i++) {
        const float *x = rumor_floats(op->x) + i * width;
        float *restrict y = rumor_floats(op->y) + i * width;
        float mean = bias ? total(width, x) / (float)width : 0;
        for (size_t j = 0; j < width; j++)
            y[j] = x[j] - mean;
        float scale = 1 / sqrtf(dot(width, y, y) / (float)width + op->epsilon);
        for (size_t j = 0; j < width; j++)
            y[j] = y[j] * scale * weight[j] + (bias ? bias[j] : 0);
        rumor_floats(op->statistics)[2 * i] = mean;
        rumor_floats(op->statistics)[2 * i + 1] = scale;
    }
}

void KERNEL(layer_norm_back)(const void *operation, rumor_part part) {
    const rumor_layer_norm *op = operation;
    size_t width = op->width;
    bool adds = op->adds_to_d_x;
    const float *weight = rumor_floats(op->weight), *statistics = rumor_floats(op->statistics);
    float *restrict normal = part.scratch, *restrict d_normal = normal + width;
    float *restrict d_weight = part.sums, *restrict d_bias = d_weight + width;
    for (size_t i = part.first; i < part.end; i++) {
        const float *x = rumor_floats(op->x) + i * width, *d_y = rumor_floats(op->d_y) + i * width;
        float *restrict d_x = rumor_floats(op->d_x) + i * width;
        float mean = statistics[2 * i], scale = statistics[2 * i + 1];
        for (size_t j = 0; j < width; j++) {
            normal[j] = (x[j] - mean) * scale;
            d_normal[j] = d_y[j] * weight[j];
        }
        for (size_t j = 0; j < width; j++) {
            d_weight[j] += d_y[j] * normal[j];
            d_bias[j] += d_y[j];
        }
        float level = op->bias.memory ? total(width, d_normal) / (float)width : 0;
        float tilt = dot(width, d_normal, normal) / (float)width;
        for (size_t j = 0; j < width; j++)
            d_x[j] = scale * (d_normal[j] - level - normal[j] * tilt) + (adds ? d_x[j] : 0);
    }
}

/* Moments about the first row lose less to rounding than those about zero. */
void KERNEL(channel_moments)(const void *operation, rumor_part part) {
    const rumor_batch_norm *op = operation;
    size_t channels = op->channels;
    const float *x = rumor_floats(op->x);
    float *restrict sums = part.sums, *restrict squares = sums + channels;
    for (size_t i = part.first; i < part.end; i++)
        for (size_t j = 0; j < channels; j++) {
            float value = x[i * channels + j] - x[j];
            sums[j] += value;
            squares[j] += value * value;
        }
}

void KERNEL(batch_norm)(const void *operation, rumor_part part) {
    const rumor_batch_norm *op = operation;
    size_t channels = op->channels;
    const float *mean = rumor_floats(op->statistics), *scale = mean + channels;
    const float *weight = rumor_floats(op->weight), *bias = rumor_floats(op->bias);
    const float *x = rumor_floats(op->x), *addend = rumor_floats(op->addend);
    float *y = rumor_floats(op->y), least = op->relu ? 0 : -INFINITY;
    for (size_t at = part.first * channels; at < part.end * channels; at += channels)
        for (size_t j = 0; j < channels; j++) {
            float value = (x[at + j] - mean[j]) * scale[j] * weight[j] + bias[j];
            value += addend ? addend[at + j] : 0;
            y[at + j] = value < least ? least : value;
        }
}

void KERNEL(channel_gradients)(const void *operation, rumor_part part) {
    const rumor_batch_norm *op = operation;
    size_t channels = op->channels;
    const float *mean = rumor_floats(op->statistics), *scale = mean + channels;
    const float *x = rumor_floats(op->x), *y = rumor_floats(op->y);
    float *restrict d_y = rumor_floats(op->d_y), least = op->relu ? 0 : -INFINITY;
    float *restrict d_weight = part.sums, *restrict d_bias = d_weight + channels;
    for (size_t at = part.first * channels; at < part.end * channels; at += channels) {
        for (size_t j = at; j < at + channels; j++)
            d_y[j] = y[j] > least ? d_y[j] : 0;
        for (size_t j = 0; j < channels; j++) {
            d_weight[j] += d_y[at + j] * (x[at + j] - mean[j]) * scale[j];
            d_bias[j] += d_y[at + j];
        }
    }
}

void KERNEL(batch_norm_back)(const void *operation, rumor_part part) {
    const rumor_batch_norm *op = operation;
    size_t channels = op->channels;
    const float *mean = rumor_floats(op->statistics), *scale = mean + channels;
    const float *x = rumor_floats(op->x), *d_y = rumor_floats(op->d_y);
    const float *weight = rumor_floats(op->weight), *tilt = part.shared, *level = tilt + channels;
    float *restrict d_x = rumor_floats(op->d_x), share = op->training ? 1 / (float)op->rows : 0;
    for (size_t at = part.first * channels; at < part.end * channels; at += channels)
        for (size_t j = 0; j < channels; j++) {
            float normal = (x[at + j] - mean[j]) * scale[j];
            d_x[at + j] =
                weight[j] * scale[j] * (d_y[at + j] - share * (level[j] + normal * tilt[j]));
        }
}
