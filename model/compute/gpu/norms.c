/* Sums down columns, and the normalisations that are built on them. */
#include "model/compute/gpu/gpu.h"

enum {
    WANTED_GROUPS = 1024, /* Enough to fill a large GPU. */
    ROWS_EACH = 4,        /* For a thread, unless that would take more groups. */
    FEW_ROWS = ROWS_EACH * RUMOR_GROUP,
};

typedef struct {
    size_t rows, columns;
    unsigned what;
    rumor_buffer g, x, y, statistics;
    rumor_buffer firsts, seconds; /* Optional; added to. */
} column_sums;

/* Few rows are summed in one launch, by groups narrow enough to reach the bottom. More are summed
 * in parts, which are then few enough. */
static rumor_columns_shape columns_shape(const column_sums *op, size_t *threads) {
    size_t runs = rumor_runs(op->columns), across = 1;
    while (across < rumor_min(runs, RUMOR_TEAM) &&
           (op->rows > FEW_ROWS || 2 * across * op->rows <= FEW_ROWS))
        across *= 2;
    size_t panels = rumor_divide_up(runs, across);
    size_t parts = rumor_min(rumor_divide_up(op->rows * across, FEW_ROWS),
                             rumor_max(WANTED_GROUPS / panels, 1));
    *threads = parts * panels * RUMOR_GROUP;
    return (rumor_columns_shape){(unsigned)op->rows, (unsigned)op->columns, op->what,
                                 (unsigned)parts,    (unsigned)across,      (unsigned)op->columns};
}

/* Returns the totals, [2, columns]. */
static rumor_buffer sum_columns(rumor_gpu *gpu, const column_sums *op) {
    size_t threads, width = (op->what == RUMOR_SUM_PLAIN ? 1 : 2) * op->columns;
    rumor_columns_shape shape = columns_shape(op, &threads);
    rumor_buffer totals = rumor_gpu_scratch(gpu, RUMOR_SCRATCH_SUMS, width * (shape.parts + 1));
    rumor_buffer parts = rumor_buffer_at(totals, width);
    bool whole = shape.parts == 1;
    rumor_buffer firsts = whole ? op->firsts : RUMOR_NONE;
    rumor_buffer seconds = whole ? op->seconds : RUMOR_NONE;
    if (op->what == RUMOR_SUM_PLAIN)
        RUMOR_LAUNCH(gpu, RUMOR_KERNEL_sum_columns, threads, shape, op->g, parts, firsts, seconds);
    else
        RUMOR_LAUNCH(gpu, RUMOR_KERNEL_sum_norm_columns, threads, shape, op->g, op->x, op->y,
                     op->statistics, parts, firsts, seconds);
    if (whole)
        return parts;
    shape = columns_shape(&(column_sums){shape.parts, width, .what = RUMOR_SUM_PLAIN}, &threads);
    shape.firsts = (unsigned)op->columns;
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_sum_columns, threads, shape, parts, totals, op->firsts,
                 op->seconds);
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
        totals = sum_columns(
            gpu, &(column_sums){op->rows, op->channels, RUMOR_SUM_MOMENTS, .g = op->x, .x = op->x});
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
