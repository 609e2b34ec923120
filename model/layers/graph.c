#include "model/layers/graph.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum { ALIGNMENT = 64 }; /* In values or in bytes: enough for cache lines, GPUs and structs. */

static rumor_buffer carve(rumor_arena *arena, size_t count) {
    rumor_buffer buffer = rumor_buffer_at(arena->memory, arena->used);
    arena->used += rumor_round_up(count, ALIGNMENT);
    arena->size = rumor_max(arena->size, arena->used);
    return buffer;
}

/* The head's errors reach the loss undamped, so it keeps eight bits. A table that is only looked up
 * costs next to nothing where it is mapped from its file. */
static rumor_precision precision_of(const rumor_graph *graph, const rumor_parameter *p) {
    rumor_precision narrowest = p->use == RUMOR_AS_MATRIX   ? RUMOR_INT4
                                : p->use == RUMOR_AS_HEAD   ? RUMOR_INT8
                                : p->use == RUMOR_AS_LOOKUP ? RUMOR_BF16
                                                            : RUMOR_FP32;
    if (narrowest > RUMOR_BF16 && p->shape[1] % RUMOR_BLOCK_VALUES)
        narrowest = RUMOR_BF16;
    return graph->base_precision < narrowest ? graph->base_precision : narrowest;
}

static rumor_weight place_frozen(rumor_graph *graph, rumor_parameter *p) {
    p->precision = precision_of(graph, p);
    uint64_t bytes = rumor_precision_bytes(p->precision, p->count + p->padding);
    graph->frozen_bytes += bytes;
    graph->lookup_bytes += p->use == RUMOR_AS_LOOKUP ? bytes : 0;
    rumor_buffer values = graph->frozen ? graph->frozen[graph->parameter_count] : (rumor_buffer){0};
    return (rumor_weight){.values = values, .operand = values};
}

static rumor_weight place_flat(rumor_graph *graph, const rumor_parameter *p) {
    graph->overhang = rumor_max(graph->overhang, p->padding);
    rumor_weight weight = {.values = rumor_buffer_at(graph->weights, p->offset),
                           .replaced = p->role == RUMOR_MATRIX};
    weight.operand =
        graph->rounded.memory ? rumor_buffer_at(graph->rounded, p->offset) : weight.values;
    if (p->role <= RUMOR_PLAIN)
        weight.gradient = rumor_buffer_at(graph->gradients, p->offset);
    return weight;
}

rumor_weight rumor_graph_weight(rumor_graph *graph, const char *layer, rumor_parameter parameter) {
    char name[RUMOR_NAME_SIZE] = "";
    rumor_text_append(name, sizeof name, "%s%s%s.%s",
                      parameter.is_adapter ? "base_model.model." : "", graph->prefix, layer,
                      parameter.name);
    memcpy(parameter.name, name, sizeof name);
    parameter.is_new = graph->is_new || parameter.is_adapter;
    parameter.count = 1;
    for (size_t i = 0; i < parameter.rank; i++)
        parameter.count *= parameter.shape[i];
    if (graph->freezes && !parameter.is_adapter)
        parameter.role = RUMOR_FROZEN;
    parameter.offset = graph->next[parameter.role];
    graph->next[parameter.role] += parameter.count;
    graph->unclaimed += parameter.count;
    rumor_weight weight = parameter.role == RUMOR_FROZEN ? place_frozen(graph, &parameter)
                                                         : place_flat(graph, &parameter);
    if (graph->parameters)
        graph->parameters[graph->parameter_count] = parameter;
    graph->parameter_count++;
    return weight;
}

rumor_weight rumor_graph_vector(rumor_graph *graph, const char *layer, const char *name,
                                size_t count, float start) {
    rumor_parameter vector = {.rank = 1, .shape = {count}, .centre = start, .role = RUMOR_PLAIN};
    rumor_text_append(vector.name, sizeof vector.name, "%s", name);
    return rumor_graph_weight(graph, layer, vector);
}

rumor_buffer rumor_graph_values(rumor_graph *graph, size_t width) {
    graph->largest_array = rumor_max(graph->largest_array, graph->rows * width);
    return carve(&graph->values, graph->rows * width);
}

rumor_buffer rumor_graph_gradient(rumor_graph *graph, size_t width) {
    return graph->training ? carve(&graph->d_values, graph->rows * width) : (rumor_buffer){0};
}

rumor_buffer rumor_graph_keep(rumor_graph *graph, size_t count) {
    return carve(&graph->kept, count);
}

rumor_activations rumor_graph_activations(rumor_graph *graph, size_t height, size_t width,
                                          size_t channels, const rumor_activations *residual) {
    rumor_activations x = {.height = height, .width = width, .channels = channels};
    size_t size = rumor_activations_size(x);
    x.values = residual && !graph->training ? residual->values : rumor_graph_values(graph, size);
    x.gradient = residual ? residual->gradient : rumor_graph_gradient(graph, size);
    return x;
}

rumor_activations rumor_graph_layer(rumor_graph *graph, const rumor_layer_kind *kind,
                                    const char *name, const void *state, size_t size,
                                    rumor_activations y) {
    if (graph->layers) {
        rumor_layer *layer = &graph->layers[graph->layer_count];
        *layer = (rumor_layer){.kind = kind,
                               .state = memcpy(graph->states + graph->state_bytes, state, size),
                               .y = y,
                               .parameters = graph->unclaimed};
        rumor_text_append(layer->name, sizeof layer->name, "%s%s", graph->prefix, name);
    }
    graph->layer_count++;
    graph->state_bytes += rumor_round_up(size, ALIGNMENT);
    graph->unclaimed = 0;
    return y;
}

rumor_block rumor_graph_begin_block(const rumor_graph *graph) {
    return (rumor_block){.values = graph->values.used, .d_values = graph->d_values.used};
}

void rumor_graph_end_block(rumor_graph *graph, rumor_block block) {
    graph->d_values.used = block.d_values;
    if (!graph->training)
        graph->values.used = block.values;
}
