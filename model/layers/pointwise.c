/* The layers that take each value by itself. Until a pass is known, a count is that of one row. */
#include <assert.h>

#include "base/random.h"
#include "model/layers/layers.h"

static void swiglu(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_swiglu op = *(const rumor_swiglu *)state;
    op.count *= rumor_pass_rows(pass);
    device->ops->swiglu(device, &op);
}

static void swiglu_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_swiglu op = *(const rumor_swiglu *)state;
    op.count *= rumor_pass_rows(pass);
    device->ops->swiglu_back(device, &op);
}

rumor_activations rumor_add_swiglu(rumor_graph *graph, const char *name, rumor_activations gate,
                                   rumor_activations up) {
    static const rumor_layer_kind kind = {
        .name = "SwiGLU", .forward = swiglu, .backward = swiglu_back};
    rumor_activations y = rumor_graph_activations(graph, 1, 1, gate.channels, NULL);
    rumor_swiglu op = {.count = gate.channels,
                       .gate = gate.values,
                       .up = up.values,
                       .y = y.values,
                       .d_y = y.gradient,
                       .d_gate = gate.gradient,
                       .d_up = up.gradient};
    return rumor_graph_layer(graph, &kind, name, &op, sizeof op, y);
}

typedef struct {
    float rate;
    size_t number; /* Of the layer, so that each has a mask of its own. */
    rumor_activations x, y;
    rumor_buffer residual;
} dropout;

static rumor_dropout mask(const dropout *layer, const rumor_pass *pass) {
    float rate = pass->training ? layer->rate : 0;
    return (rumor_dropout){.count = rumor_pass_rows(pass) * rumor_activations_size(layer->x),
                           .key = (uint32_t)rumor_mix(pass->random_seed + layer->number),
                           .threshold = (uint32_t)(rate * 0x1p32),
                           .scale = 1 / (1 - rate)};
}

static void drop(const void *state, rumor_device *device, const rumor_pass *pass) {
    const dropout *layer = state;
    rumor_dropout op = mask(layer, pass);
    op.x = layer->x.values;
    op.y = layer->y.values;
    op.addend = layer->residual;
    device->ops->dropout(device, &op);
}

static void drop_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    const dropout *layer = state;
    rumor_dropout op = mask(layer, pass);
    op.x = layer->y.gradient;
    op.y = layer->x.gradient;
    if (op.y.memory)
        device->ops->dropout(device, &op);
}

rumor_activations rumor_add_dropout(rumor_graph *graph, const char *name, rumor_activations x,
                                    const rumor_activations *residual) {
    static const rumor_layer_kind kind = {
        .name = "dropout", .forward = drop, .backward = drop_back};
    assert(graph->dropout > 0 || !residual);
    if (graph->dropout == 0)
        return x;
    dropout layer = {.rate = graph->dropout,
                     .number = graph->layer_count,
                     .x = x,
                     .y = rumor_graph_activations(graph, x.height, x.width, x.channels, residual),
                     .residual = residual ? residual->values : (rumor_buffer){0}};
    /* A gate and a mask commute, so the next layer can apply the gate. */
    layer.y.activation = x.activation;
    layer.y.gate = x.gate;
    return rumor_graph_layer(graph, &kind, name, &layer, sizeof layer, layer.y);
}
