/* The layers that normalise. */
#include "base/util.h"
#include "model/layers/layers.h"

enum { TELLING_BATCH = 16 };

/* Until a pass is known, the rows are those of one sample. */
static rumor_batch_norm for_pass(const void *state, const rumor_pass *pass) {
    rumor_batch_norm op = *(const rumor_batch_norm *)state;
    op.rows *= pass->samples;
    op.training &= pass->training;
    /* A job's last steps may be of a sample or two, whose statistics say little. */
    op.momentum *= (float)rumor_min(pass->samples, TELLING_BATCH) / TELLING_BATCH;
    return op;
}

static void batch_norm(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_batch_norm op = for_pass(state, pass);
    device->ops->batch_norm(device, &op);
}

static void batch_norm_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_batch_norm op = for_pass(state, pass);
    if (op.d_x.memory)
        device->ops->batch_norm_back(device, &op);
}

rumor_activations rumor_add_batch_norm(rumor_graph *graph, const char *name, rumor_activations x,
                                       bool relu, const rumor_activations *residual) {
    static const rumor_layer_kind kind = {
        .name = "batch norm", .forward = batch_norm, .backward = batch_norm_back};
    rumor_weight weight = rumor_graph_vector(graph, name, "weight", x.channels, 1);
    rumor_weight bias = rumor_graph_vector(graph, name, "bias", x.channels, 0);
    /* Averaging would round even statistics that are equal at all sites. */
    rumor_role role = graph->keeps_statistics && graph->training ? RUMOR_FROZEN : RUMOR_STATISTIC;
    rumor_parameter means = {
        .name = "running_mean", .rank = 1, .shape = {x.channels}, .role = role};
    rumor_parameter variances = {.name = "running_var",
                                 .rank = 1,
                                 .shape = {x.channels},
                                 .centre = 1,
                                 .is_variance = true,
                                 .role = role};
    rumor_weight mean = rumor_graph_weight(graph, name, means);
    rumor_weight variance = rumor_graph_weight(graph, name, variances);
    rumor_activations y = rumor_graph_activations(graph, x.height, x.width, x.channels, residual);
    rumor_batch_norm op = {.rows = x.height * x.width,
                           .channels = x.channels,
                           .training = !graph->keeps_statistics,
                           .relu = relu,
                           .epsilon = 1e-5F,
                           .momentum = 0.1F,
                           .x = x.values,
                           .y = y.values,
                           .addend = residual ? residual->values : (rumor_buffer){0},
                           .weight = weight.values,
                           .bias = bias.values,
                           .running_mean = mean.values,
                           .running_variance = variance.values,
                           .statistics = rumor_graph_keep(graph, 2 * x.channels),
                           .d_y = y.gradient,
                           .d_x = x.gradient,
                           .d_weight = weight.gradient,
                           .d_bias = bias.gradient};
    return rumor_graph_layer(graph, &kind, name, &op, sizeof op, y);
}

/* A batch norm whose four vectors are constants. */
typedef struct {
    rumor_batch_norm op;
    float vectors[4][3];
} standardization;

static rumor_status fill_vectors(const void *state, rumor_device *device, const rumor_pass *pass,
                                 rumor_error *err) {
    (void)pass, (void)err;
    const standardization *layer = state;
    const rumor_batch_norm *op = &layer->op;
    const rumor_buffer places[] = {op->weight, op->bias, op->running_mean, op->running_variance};
    for (size_t i = 0; i < RUMOR_COUNT(places); i++)
        device->ops->load_values(device, op->channels, layer->vectors[i], places[i]);
    return RUMOR_OK;
}

rumor_activations rumor_add_standardization(rumor_graph *graph, const char *name,
                                            rumor_activations x, const double mean[3],
                                            const double std[3]) {
    static const rumor_layer_kind kind = {"standardize", fill_vectors, batch_norm, batch_norm_back};
    rumor_activations y = x;
    y.values = rumor_graph_values(graph, rumor_activations_size(x));
    standardization layer = {
        .op = {.rows = x.height * x.width, .channels = 3, .x = x.values, .y = y.values}};
    layer.op.weight = rumor_graph_keep(graph, 3);
    layer.op.bias = rumor_graph_keep(graph, 3);
    layer.op.running_mean = rumor_graph_keep(graph, 3);
    layer.op.running_variance = rumor_graph_keep(graph, 3);
    layer.op.statistics = rumor_graph_keep(graph, 6);
    for (size_t i = 0; i < 3; i++) {
        layer.vectors[0][i] = (float)(1 / std[i]);
        layer.vectors[2][i] = (float)mean[i];
        layer.vectors[3][i] = 1;
    }
    return rumor_graph_layer(graph, &kind, name, &layer, sizeof layer, y);
}

typedef struct {
    rumor_layer_norm op;       /* Its rows are those of one token. */
    rumor_buffer stored, ones; /* If it multiplies by their sum, which is then the op's weight. */
} layer_norm;

static rumor_status fill_ones(const void *state, rumor_device *device, const rumor_pass *pass,
                              rumor_error *err) {
    (void)pass, (void)err;
    const layer_norm *layer = state;
    if (!layer->ones.memory)
        return RUMOR_OK;
    float *ones = device->ops->map(device, layer->ones, layer->op.width);
    for (size_t i = 0; i < layer->op.width; i++)
        ones[i] = 1;
    return RUMOR_OK;
}

static void normalise(const void *state, rumor_device *device, const rumor_pass *pass) {
    const layer_norm *layer = state;
    rumor_layer_norm op = layer->op;
    op.rows *= rumor_pass_rows(pass);
    if (layer->ones.memory)
        device->ops->blend(device,
                           &(rumor_blend){op.width, 1, 1, layer->stored, layer->ones, op.weight});
    device->ops->layer_norm(device, &op);
}

static void normalise_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_layer_norm op = ((const layer_norm *)state)->op;
    op.rows *= rumor_pass_rows(pass);
    device->ops->layer_norm_back(device, &op);
}

rumor_activations rumor_add_layer_norm(rumor_graph *graph, const char *name, rumor_activations x,
                                       rumor_norm_options options) {
    static const rumor_layer_kind kinds[] = {
        [false] = {"RMS norm", fill_ones, normalise, normalise_back},
        [true] = {"layer norm", fill_ones, normalise, normalise_back}};
    size_t width = options.width ? options.width : x.channels, parts = x.channels / width;
    rumor_weight weight =
        rumor_graph_vector(graph, name, "weight", width, options.from_one ? 0 : 1);
    rumor_weight bias =
        options.centred ? rumor_graph_vector(graph, name, "bias", width, 0) : (rumor_weight){0};
    rumor_activations y = rumor_graph_activations(graph, 1, 1, x.channels, NULL);
    layer_norm layer = {.op = {.rows = parts,
                               .width = width,
                               .epsilon = options.epsilon,
                               .x = x.values,
                               .y = y.values,
                               .weight = weight.values,
                               .bias = bias.values,
                               .statistics = rumor_graph_keep(graph, graph->rows * parts * 2),
                               .d_y = y.gradient,
                               .d_x = x.gradient,
                               .adds_to_d_x = x.adds,
                               .d_weight = weight.gradient,
                               .d_bias = bias.gradient}};
    if (options.from_one) {
        layer.stored = weight.values;
        layer.ones = rumor_graph_keep(graph, width);
        layer.op.weight = rumor_graph_keep(graph, width);
    }
    return rumor_graph_layer(graph, &kinds[options.centred], name, &layer, sizeof layer, y);
}
