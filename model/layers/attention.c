/* Causal self-attention, with a cache of keys and values for generating. */
#include "model/layers/layers.h"

typedef struct {
    rumor_attention op;
    rumor_buffer keys, values; /* The cache, or none. */
} attention;

static rumor_attention for_pass(const attention *layer, const rumor_pass *pass) {
    rumor_attention op = layer->op;
    op.samples = pass->samples;
    op.length = pass->length;
    op.past = pass->past;
    if (layer->keys.memory) {
        op.k = layer->keys;
        op.v = layer->values;
        op.kv_stride = op.kv_heads * op.head_size;
    }
    return op;
}

static rumor_status prepare(const void *state, rumor_device *device, const rumor_pass *pass,
                            rumor_error *err) {
    rumor_attention op = for_pass(state, pass);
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
    rumor_attention op = for_pass(layer, pass);
    device->ops->attention(device, &op);
}

static void backward(const void *state, rumor_device *device, const rumor_pass *pass) {
    rumor_attention op = for_pass(state, pass);
    device->ops->attention_back(device, &op);
}

rumor_activations rumor_add_attention(rumor_graph *graph, const char *name, rumor_activations q,
                                      rumor_activations k, rumor_activations v,
                                      const rumor_transformer *shape) {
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
                              .d_v = v.gradient}};
    if (graph->generating) {
        layer.keys = rumor_graph_keep(graph, graph->context * shape->kv_heads * shape->head_dim);
        layer.values = rumor_graph_keep(graph, graph->context * shape->kv_heads * shape->head_dim);
    }
    graph->row_flops += 2 * graph->context * y.channels;
    return rumor_graph_layer(graph, &kind, name, &layer, sizeof layer, y);
}
