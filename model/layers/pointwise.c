/* The layers that take each value by itself. Until a pass is known, a count is that of one row. */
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

rumor_activations rumor_add_glu(rumor_graph *graph, const char *name, rumor_activations gate,
                                rumor_activations up, bool gelu) {
    static const rumor_layer_kind kinds[] = {
        [false] = {.name = "SwiGLU", .forward = swiglu, .backward = swiglu_back},
        [true] = {.name = "GeGLU", .forward = swiglu, .backward = swiglu_back}};
    rumor_activations y = rumor_graph_activations(graph, 1, 1, gate.channels, NULL);
    rumor_swiglu op = {.count = gate.channels,
                       .gate = gate.values,
                       .up = up.values,
                       .y = y.values,
                       .d_y = y.gradient,
                       .d_gate = gate.gradient,
                       .d_up = up.gradient,
                       .gelu = gelu};
    return rumor_graph_layer(graph, &kinds[gelu], name, &op, sizeof op, y);
}

typedef struct {
    rumor_activations x;
    float factor;
} scaling;

static void scale_in_place(const scaling *layer, rumor_device *device, const rumor_pass *pass,
                           rumor_buffer x) {
    size_t count = rumor_pass_rows(pass) * rumor_activations_size(layer->x);
    device->ops->blend(device, &(rumor_blend){count, layer->factor, 0, x, x, x});
}

static void scale(const void *state, rumor_device *device, const rumor_pass *pass) {
    scale_in_place(state, device, pass, ((const scaling *)state)->x.values);
}

static void scale_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    scale_in_place(state, device, pass, ((const scaling *)state)->x.gradient);
}

rumor_activations rumor_add_scaling(rumor_graph *graph, const char *name, rumor_activations x,
                                    float factor) {
    static const rumor_layer_kind kind = {
        .name = "scaling", .forward = scale, .backward = scale_back};
    scaling layer = {x, factor};
    return factor == 1 ? x : rumor_graph_layer(graph, &kind, name, &layer, sizeof layer, x);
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
    if (graph->dropout == 0 && !residual)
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
