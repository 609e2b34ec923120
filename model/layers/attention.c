/* Causal self-attention, with a cache of keys and values for generating. */
#include "model/layers/layers.h"

typedef struct {
    rumor_attention op;
    rumor_buffer keys, values; /* The cache, or none. */
} attention;

static rumor_attention for_stretch(const attention *layer, const rumor_pass *pass,
                                   rumor_stretch part) {
    rumor_attention op = layer->op;
    op.samples = part.samples;
    op.length = part.length;
    op.past = pass->past;
    size_t q = part.first_row * op.q_stride, kv = part.first_row * op.kv_stride;
    size_t y = part.first_row * op.heads * op.head_size;
    op.q.offset += q, op.d_q.offset += q;
    op.k.offset += kv, op.d_k.offset += kv;
    op.v.offset += kv, op.d_v.offset += kv;
    op.y.offset += y, op.d_y.offset += y;
    op.log_sums.offset += part.first_row * op.heads;
    if (layer->keys.memory) {
        op.k = layer->keys;
        op.v = layer->values;
        op.kv_stride = op.kv_heads * op.head_size;
    }
    return op;
}

static rumor_status prepare(const void *state, rumor_device *device, const rumor_pass *pass,
                            rumor_error *err) {
    rumor_attention op =
        for_stretch(state, pass, (rumor_stretch){0, 0, pass->samples, pass->length});
    return device->ops->prepare_attention(device, &op, err);
}

static void remember(const attention *layer, rumor_device *device, const rumor_pass *pass,
                     rumor_buffer from, rumor_buffer cache) {
    size_t width = layer->op.kv_heads * layer->op.head_size;
    rumor_row_copy op = {.rows = pass->length,
                         .width = width,
                         .stride = layer->op.kv_stride,
                         .from = from,
                         .to = rumor_buffer_at(cache, pass->past * width)};
    device->ops->copy_rows(device, &op);
}

static void forward(const void *state, rumor_device *device, const rumor_pass *pass) {
    const attention *layer = state;
    if (layer->keys.memory) {
        remember(layer, device, pass, layer->op.k, layer->keys);
        remember(layer, device, pass, layer->op.v, layer->values);
    }
    for (rumor_stretch part = {0}; rumor_pass_advance(pass, &part);) {
        rumor_attention op = for_stretch(layer, pass, part);
        device->ops->attention(device, &op);
    }
}

static void backward(const void *state, rumor_device *device, const rumor_pass *pass) {
    for (rumor_stretch part = {0}; rumor_pass_advance(pass, &part);) {
        rumor_attention op = for_stretch(state, pass, part);
        device->ops->attention_back(device, &op);
    }
}

rumor_activations rumor_add_attention(rumor_graph *graph, const char *name, rumor_activations q,
                                      rumor_activations k, rumor_activations v,
                                      const rumor_transformer *shape, size_t window) {
    static const rumor_layer_kind kind = {
        .name = "attention", .prepare = prepare, .forward = forward, .backward = backward};
    rumor_activations y =
        rumor_graph_activations(graph, 1, 1, shape->heads * shape->head_dim, NULL);
    attention layer = {.op = {.heads = shape->heads,
                              .kv_heads = shape->kv_heads,
                              .head_size = shape->head_dim,
                              .q_stride = q.channels,
                              .kv_stride = k.channels,
                              .q = q.values,
                              .k = k.values,
                              .v = v.values,
                              .y = y.values,
                              .log_sums = rumor_graph_keep(graph, graph->rows * shape->heads),
                              .d_y = y.gradient,
                              .d_q = q.gradient,
                              .d_k = k.gradient,
                              .d_v = v.gradient,
                              .window = window}};
    if (graph->generating) {
        layer.keys = rumor_graph_keep(graph, graph->context * shape->kv_heads * shape->head_dim);
        layer.values = rumor_graph_keep(graph, graph->context * shape->kv_heads * shape->head_dim);
    }
    graph->row_flops += 2 * graph->context * y.channels;
    return rumor_graph_layer(graph, &kind, name, &layer, sizeof layer, y);
}
