/* The layers that work on the pixels of an image. */
#include <math.h>

#include "model/layers/layers.h"

static rumor_convolution for_pass(const void *state, const rumor_pass *pass) {
    rumor_convolution op = *(const rumor_convolution *)state;
    op.samples = pass->samples;
    op.adds_to_d_weight |= pass->accumulates;
    return op;
}

static rumor_status prepare(const void *state, rumor_device *device, const rumor_pass *pass,
                            rumor_error *err) {
    rumor_convolution op = for_pass(state, pass);
    return device->ops->prepare_convolution(device, &op, err);
}

static void convolve(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_convolution op = for_pass(state, pass);
    device->ops->convolution(device, &op);
}

static void convolve_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_convolution op = for_pass(state, pass);
    if (op.d_y.memory)
        device->ops->convolution_back(device, &op);
}

rumor_activations rumor_add_convolution(rumor_graph *graph, const char *name, rumor_activations x,
                                        rumor_convolution shape) {
    static const rumor_layer_kind kind = {
        .name = "convolution", .prepare = prepare, .forward = convolve, .backward = convolve_back};
    size_t places = shape.size * shape.size, taps = places * x.channels, outputs = shape.outputs;
    float spread = (float)(1 / sqrt((double)taps));
    bool is_first = graph->parameter_count == 0; /* Its few inputs make a poor matrix for Muon. */
    rumor_parameter filters = {.name = "weight",
                               .rank = 4,
                               .shape = {outputs, x.channels, shape.size, shape.size},
                               .sizes = {outputs, x.channels, places},
                               .strides = {taps, 1, x.channels},
                               .spread = spread,
                               .role = is_first ? RUMOR_PLAIN : RUMOR_MATRIX,
                               .rows = outputs,
                               .columns = taps,
                               .outputs = outputs};
    rumor_weight weight = rumor_graph_weight(graph, name, filters);
    rumor_activations y = rumor_graph_activations(graph, rumor_convolved(&shape, x.height),
                                                  rumor_convolved(&shape, x.width), outputs, NULL);
    rumor_convolution op = {.height = x.height,
                            .width = x.width,
                            .inputs = x.channels,
                            .outputs = outputs,
                            .size = shape.size,
                            .stride = shape.stride,
                            .x = x.values,
                            .y = y.values,
                            .weight = weight.values,
                            .pooled = shape.pooled,
                            .d_y = y.gradient,
                            .d_x = x.gradient,
                            .d_weight = weight.gradient,
                            .adds_to_d_x = x.adds,
                            .adds_to_d_weight = !weight.replaced,
                            .is_large = shape.is_large};
    if (op.pooled) {
        rumor_parameter biases = {
            .name = "bias", .rank = 1, .shape = {outputs}, .spread = spread, .role = RUMOR_PLAIN};
        rumor_weight bias = rumor_graph_weight(graph, name, biases);
        op.bias = bias.values;
        op.d_bias = bias.gradient;
        op.choices = rumor_graph_values(graph, rumor_activations_size(y));
    }
    graph->row_flops += 2 * taps * rumor_activations_size(y) * (op.pooled ? 4 : 1);
    return rumor_graph_layer(graph, &kind, name, &op, sizeof op, y);
}

static void max_pool(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_max_pool op = *(const rumor_max_pool *)state;
    op.samples = pass->samples;
    device->ops->max_pool(device, &op);
}

static void max_pool_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_max_pool op = *(const rumor_max_pool *)state;
    op.samples = pass->samples;
    if (op.d_x.memory)
        device->ops->max_pool_back(device, &op);
}

rumor_activations rumor_add_max_pool(rumor_graph *graph, const char *name, rumor_activations x) {
    static const rumor_layer_kind kind = {
        .name = "max-pool", .forward = max_pool, .backward = max_pool_back};
    rumor_activations y = rumor_graph_activations(graph, rumor_pooled(x.height),
                                                  rumor_pooled(x.width), x.channels, NULL);
    rumor_max_pool op = {.height = x.height,
                         .width = x.width,
                         .channels = x.channels,
                         .x = x.values,
                         .y = y.values,
                         .choices = rumor_graph_values(graph, rumor_activations_size(y)),
                         .d_y = y.gradient,
                         .d_x = x.gradient};
    return rumor_graph_layer(graph, &kind, name, &op, sizeof op, y);
}

static void average(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_average op = *(const rumor_average *)state;
    op.samples = pass->samples;
    device->ops->average(device, &op);
}

static void average_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_average op = *(const rumor_average *)state;
    op.samples = pass->samples;
    if (op.d_x.memory)
        device->ops->average_back(device, &op);
}

rumor_activations rumor_add_average(rumor_graph *graph, const char *name, rumor_activations x) {
    static const rumor_layer_kind kind = {
        .name = "average", .forward = average, .backward = average_back};
    rumor_activations y = rumor_graph_activations(graph, 1, 1, x.channels, NULL);
    rumor_average op = {.pixels = x.height * x.width,
                        .channels = x.channels,
                        .x = x.values,
                        .y = y.values,
                        .d_y = y.gradient,
                        .d_x = x.gradient};
    return rumor_graph_layer(graph, &kind, name, &op, sizeof op, y);
}
