/* Sums down columns, and the normalisations that are built on them. */
#include "model/gpu/gpu.h"

enum {
    WANTED_THREADS = 1 << 18, /* Enough to fill a large GPU. */
    FEWEST_ROWS = 16,         /* For a thread. */
    MOST_PARTS = 2048,
};

typedef struct {
    size_t rows, columns;
    unsigned what;
    rumor_buffer g, x, y, statistics;
    rumor_buffer firsts, seconds; /* Optional; added to. */
} column_sums;

/* Returns the totals, [2, columns]. */
static rumor_buffer sum_columns(rumor_gpu *gpu, const column_sums *op) {
    size_t parts =
        rumor_clamp(rumor_min(op->rows / FEWEST_ROWS, WANTED_THREADS / op->columns), 1, MOST_PARTS);
    rumor_columns_shape shape = {(unsigned)op->rows, (unsigned)op->columns, (unsigned)parts,
                                 op->what};
    rumor_buffer totals = rumor_gpu_scratch(gpu, RUMOR_SCRATCH_SUMS, 2 * op->columns * (parts + 1));
    rumor_buffer partial = rumor_buffer_at(totals, 2 * op->columns);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_sum_columns, parts * op->columns, shape, op->g, op->x, op->y,
                 op->statistics, partial);
    size_t teams = (op->what == RUMOR_SUM_PLAIN ? 1 : 2) * op->columns;
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_add_parts, teams * RUMOR_TEAM, shape, partial, totals,
                 op->firsts, op->seconds);
    return totals;
}

void rumor_gpu_sum_rows(rumor_device *device, const rumor_row_sum *op) {
    sum_columns(rumor_gpu_of(device), &(column_sums){op->rows, op->columns, RUMOR_SUM_PLAIN,
                                                     .g = op->x, .firsts = op->sums});
}

static rumor_norm_shape batch_shape(const rumor_batch_norm *op) {
    return (rumor_norm_shape){.rows = (unsigned)op->rows,
                              .width = (unsigned)op->channels,
                              .training = op->training,
                              .relu = op->relu,
                              .epsilon = op->epsilon,
                              .momentum = op->momentum};
}

void rumor_gpu_batch_norm(rumor_device *device, const rumor_batch_norm *op) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_norm_shape shape = batch_shape(op);
    rumor_buffer totals = RUMOR_NONE;
    if (op->training)
        totals =
            sum_columns(gpu, &(column_sums){op->rows, op->channels, RUMOR_SUM_MOMENTS, .g = op->x});
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_batch_statistics, op->channels, shape, op->x, totals,
                 op->running_mean, op->running_variance, op->statistics);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_batch_norm, op->rows * op->channels, shape, op->x,
                 op->statistics, op->weight, op->bias, op->addend, op->y);
}

void rumor_gpu_batch_norm_back(rumor_device *device, const rumor_batch_norm *op) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_norm_shape shape = batch_shape(op);
    rumor_buffer totals =
        sum_columns(gpu, &(column_sums){op->rows, op->channels, RUMOR_SUM_BATCH_NORM, op->d_y,
                                        op->x, op->relu ? op->y : RUMOR_NONE, op->statistics,
                                        op->d_bias, op->d_weight});
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_batch_norm_back, op->rows * op->channels, shape, op->x,
                 op->statistics, op->weight, op->y, totals, op->d_y, op->d_x);
}

static rumor_norm_shape layer_shape(const rumor_layer_norm *op) {
    return (rumor_norm_shape){.rows = (unsigned)op->rows,
                              .width = (unsigned)op->width,
                              .centred = op->bias.memory != NULL,
                              .adds = op->adds_to_d_x,
                              .epsilon = op->epsilon};
}

void rumor_gpu_layer_norm(rumor_device *device, const rumor_layer_norm *op) {
    rumor_norm_shape shape = layer_shape(op);
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_layer_norm, op->rows * RUMOR_TEAM, shape, op->x,
                 op->weight, op->bias, op->y, op->statistics);
}

void rumor_gpu_layer_norm_back(rumor_device *device, const rumor_layer_norm *op) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_norm_shape shape = layer_shape(op);
    if (op->d_weight.memory || op->d_bias.memory)
        sum_columns(gpu, &(column_sums){op->rows, op->width, RUMOR_SUM_LAYER_NORM, op->d_y, op->x,
                                        RUMOR_NONE, op->statistics, op->d_bias, op->d_weight});
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_layer_norm_back, op->rows * RUMOR_TEAM, shape, op->x, op->weight,
                 op->statistics, op->d_y, op->d_x);
}
