/* Gradient checkpointing, as a layer that follows those whose results are not kept. So on the way
 * back it comes first, and can run them forward again. */
#include "model/layers/graph.h"

typedef struct {
    const rumor_layer *layers;
    size_t count, width;
    rumor_buffer result, kept;
} checkpoint;

static void keep(const void *state, rumor_device *device, const rumor_pass *pass) {
    const checkpoint *layer = state;
    size_t count = rumor_pass_rows(pass) * layer->width;
    device->ops->copy_rows(device, &(rumor_row_copy){1, count, count, layer->result, layer->kept});
}

static void recompute(const void *state, rumor_device *device, const rumor_pass *pass) {
    const checkpoint *layer = state;
    for (size_t i = 0; i < layer->count; i++)
        layer->layers[i].kind->forward(layer->layers[i].state, device, pass);
}

rumor_checkpoint_start rumor_graph_begin_checkpoint(rumor_graph *graph, rumor_activations x) {
    if (!graph->recomputes)
        return (rumor_checkpoint_start){0};
    rumor_buffer kept = rumor_graph_values(graph, rumor_activations_size(x));
    return (rumor_checkpoint_start){kept, graph->layer_count, graph->values.used};
}

rumor_activations rumor_graph_end_checkpoint(rumor_graph *graph, rumor_checkpoint_start start,
                                             rumor_activations y) {
    static const rumor_layer_kind kind = {
        .name = "checkpoint", .forward = keep, .backward = recompute};
    if (!graph->recomputes)
        return y;
    checkpoint layer = {.layers = graph->layers ? graph->layers + start.first_layer : NULL,
                        .count = graph->layer_count - start.first_layer,
                        .width = rumor_activations_size(y),
                        .result = y.values,
                        .kept = start.kept};
    graph->values.used = start.values;
    y.values = start.kept;
    return rumor_graph_layer(graph, &kind, "checkpoint", &layer, sizeof layer, y);
}
