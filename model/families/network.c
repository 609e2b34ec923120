#include "model/families/network.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/util.h"
#include "model/families/architectures.h"

/* Runs the model's code over the graph, with whatever memory that has. */
static void lay_out(rumor_network *network) {
    const rumor_design *design = &network->design;
    rumor_graph *graph = &network->graph;
    *graph = (rumor_graph){.weights = graph->weights,
                           .gradients = graph->gradients,
                           .frozen = graph->frozen,
                           .rounded = graph->rounded,
                           .values.memory = graph->values.memory,
                           .d_values.memory = graph->d_values.memory,
                           .kept.memory = graph->kept.memory,
                           .layers = graph->layers,
                           .parameters = graph->parameters,
                           .states = graph->states};
    graph->rows = design->samples * design->length;
    graph->context = rumor_max(design->length, design->cache);
    graph->training = design->training;
    graph->generating = design->cache > 0;
    graph->recomputes = design->training && design->recomputes;
    graph->freezes = design->frozen || design->lora;
    graph->lora = design->lora;
    graph->base_precision = design->base_precision;
    graph->most_logits = design->cache ? 1 : design->most_logits ? design->most_logits : SIZE_MAX;
    graph->dropout = design->training ? design->dropout : 0;
    graph->next[RUMOR_PLAIN] = network->counts[RUMOR_MATRIX];
    graph->next[RUMOR_STATISTIC] = network->trainable;

    network->targets = rumor_graph_keep(graph, graph->rows);
    network->losses = rumor_graph_keep(graph, graph->rows);
    network->hits = rumor_graph_keep(graph, graph->rows);
    network->total = rumor_graph_keep(graph, 2);
    network->x = (rumor_activations){
        .height = design->height, .width = design->width, .channels = design->channels};
    network->x.values = design->input == RUMOR_INPUT_TOKENS
                            ? rumor_graph_keep(graph, graph->rows)
                            : rumor_graph_values(graph, rumor_activations_size(network->x));
    rumor_architecture *add_model = design->spec.family >= RUMOR_LLAMA ? rumor_add_llama
                                    : design->spec.family == RUMOR_GPT ? rumor_add_gpt
                                                                       : rumor_add_classifier;
    network->y = add_model(graph, &design->spec, network->x, rumor_max(design->outputs, 1));
}

rumor_status rumor_network_graph(rumor_network *network, const rumor_design *design,
                                 rumor_error *err) {
    *network = (rumor_network){.design = *design};
    lay_out(network);
    const rumor_graph *graph = &network->graph;
    for (rumor_role role = 0; role < RUMOR_ROLES; role++)
        network->counts[role] = graph->next[role];
    network->trainable = graph->next[RUMOR_MATRIX] + graph->next[RUMOR_PLAIN];
    network->weight_count = network->trainable + graph->next[RUMOR_STATISTIC];

    size_t all = network->weight_count + graph->next[RUMOR_FROZEN];
    if (all > RUMOR_MAX_FROZEN && !(design->training && !design->lora))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the model has %zu parameters, but the limit is %" PRIu64, all,
                          RUMOR_MAX_FROZEN);
    if (network->weight_count > RUMOR_MAX_PARAMETERS && design->training)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the model has %zu parameters to train, but the limit is %" PRIu64 "%s",
                          network->weight_count, RUMOR_MAX_PARAMETERS,
                          design->input == RUMOR_INPUT_TOKENS ? "; a pretrained one can take --lora"
                                                              : "");
    if (graph->largest_array / design->samples > RUMOR_MAX_RESULTS)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "one sequence of %zu tokens is too long for this model; give a shorter --context",
            design->length);
    if (graph->largest_array > RUMOR_MAX_RESULTS)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a batch of %zu is too large for this model; the limit is %" PRIu64,
                          design->samples,
                          RUMOR_MAX_RESULTS / (graph->largest_array / design->samples));
    return RUMOR_OK;
}

static rumor_status alloc_unless_empty(rumor_device *device, size_t count, rumor_buffer *out,
                                       rumor_error *err) {
    return count ? device->ops->alloc(device, count, out, err) : RUMOR_OK;
}

/* bf16 is for training language models. The others are small or have few digits to spare, and
 * generating would spend more on rounding the weights than it saved. */
static bool is_narrow_on(const rumor_network *network, const rumor_device *device) {
    return device->narrows && network->design.training &&
           network->design.input == RUMOR_INPUT_TOKENS;
}

static bool is_narrow(const rumor_network *network) {
    return is_narrow_on(network, network->device);
}

uint64_t rumor_network_bytes(const rumor_network *network, const rumor_device *device) {
    const rumor_graph *graph = &network->graph;
    uint64_t results = graph->values.size + graph->d_values.size;
    uint64_t exact =
        graph->kept.size + network->weight_count + (graph->training ? network->trainable : 0);
    return graph->frozen_bytes + exact * sizeof(float) +
           (is_narrow_on(network, device) ? (results + network->weight_count) * sizeof(uint16_t)
                                          : results * sizeof(float));
}

static rumor_status alloc_maybe_narrow(const rumor_network *network, size_t count,
                                       rumor_buffer *out, rumor_error *err) {
    rumor_device *device = network->device;
    return is_narrow(network) ? device->ops->alloc_narrow(device, count, out, err)
                              : alloc_unless_empty(device, count, out, err);
}

rumor_status rumor_network_describe(rumor_network *network, rumor_error *err) {
    rumor_graph *graph = &network->graph;
    graph->layers = calloc(graph->layer_count, sizeof *graph->layers);
    graph->states = malloc(graph->state_bytes);
    graph->parameters = calloc(graph->parameter_count, sizeof *graph->parameters);
    graph->frozen = calloc(graph->parameter_count, sizeof *graph->frozen);
    network->is_borrowed = calloc(graph->parameter_count, sizeof *network->is_borrowed);
    if (!graph->layers || !graph->states || !graph->parameters || !graph->frozen ||
        !network->is_borrowed)
        return rumor_out_of_memory(err);
    lay_out(network);
    return RUMOR_OK;
}

static rumor_status alloc_frozen(rumor_network *network, rumor_error *err) {
    rumor_device *device = network->device;
    for (size_t i = 0; i < network->graph.parameter_count; i++) {
        const rumor_parameter *p = &network->graph.parameters[i];
        /* A bias in fp32 would be rounded anew for each matmul. */
        rumor_precision precision =
            is_narrow(network) && p->use == RUMOR_AS_VECTOR ? RUMOR_BF16 : p->precision;
        if (p->role == RUMOR_FROZEN)
            RUMOR_TRY(device->ops->alloc_frozen(device, precision, p->count + p->padding,
                                                &network->graph.frozen[i], err));
    }
    return RUMOR_OK;
}

rumor_status rumor_network_alloc(rumor_network *network, rumor_device *device, rumor_error *err) {
    RUMOR_TRY(rumor_network_describe(network, err));
    const rumor_graph counted = network->graph;
    rumor_graph *graph = &network->graph;
    network->device = device;
    if (!(network->picked_targets = calloc(graph->rows, sizeof *network->picked_targets)))
        return rumor_out_of_memory(err);
    RUMOR_TRY(alloc_maybe_narrow(network, counted.values.size, &graph->values.memory, err));
    RUMOR_TRY(alloc_maybe_narrow(network, counted.d_values.size, &graph->d_values.memory, err));
    RUMOR_TRY(alloc_unless_empty(device, counted.kept.size, &graph->kept.memory, err));
    size_t overhang = counted.overhang, weights = network->weight_count + overhang;
    RUMOR_TRY(alloc_frozen(network, err));
    RUMOR_TRY(alloc_unless_empty(device, weights, &graph->weights, err));
    if (counted.training)
        RUMOR_TRY(
            alloc_unless_empty(device, network->trainable + overhang, &graph->gradients, err));
    if (is_narrow(network))
        RUMOR_TRY(device->ops->alloc_narrow(device, weights, &graph->rounded, err));
    lay_out(network);

    const rumor_design *design = &network->design;
    rumor_pass longest = {.samples = design->samples,
                          .length = design->length,
                          .past = graph->context - design->length,
                          .training = design->training};
    for (const rumor_layer *layer = graph->layers; layer < graph->layers + graph->layer_count;
         layer++)
        if (layer->kind->prepare)
            RUMOR_TRY(layer->kind->prepare(layer->state, device, &longest, err));
    return RUMOR_OK;
}

void rumor_network_release(rumor_network *network) {
    rumor_device *device = network->device;
    rumor_graph *graph = &network->graph;
    rumor_buffer buffers[] = {graph->values.memory, graph->d_values.memory, graph->kept.memory,
                              graph->weights,       graph->gradients,       graph->rounded};
    for (size_t i = 0; device && i < RUMOR_COUNT(buffers); i++)
        device->ops->release(device, buffers[i]);
    for (size_t i = 0; device && i < graph->parameter_count; i++)
        if (!network->is_borrowed[i])
            device->ops->release(device, graph->frozen[i]);
    free(network->picked_targets);
    free(network->is_borrowed);
    free(graph->frozen);
    free(graph->layers);
    free(graph->parameters);
    free(graph->states);
}

float *rumor_network_weights(rumor_network *network) {
    return network->device->ops->map(network->device, network->graph.weights,
                                     network->weight_count);
}

rumor_buffer rumor_network_place(const rumor_network *network, const rumor_parameter *of) {
    const rumor_graph *graph = &network->graph;
    return of->role == RUMOR_FROZEN ? graph->frozen[of - graph->parameters]
                                    : rumor_buffer_at(graph->weights, of->offset);
}

void rumor_network_borrow(rumor_network *network, const rumor_parameter *of, const void *values) {
    size_t index = (size_t)(of - network->graph.parameters);
    if (!network->is_borrowed[index])
        network->device->ops->release(network->device, network->graph.frozen[index]);
    network->graph.frozen[index] = (rumor_buffer){(void *)values, 0, of->precision};
    network->is_borrowed[index] = true;
}

void rumor_network_rebind(rumor_network *network) {
    lay_out(network);
}

void rumor_network_initialize(rumor_network *network, uint64_t random_seed) {
    const rumor_graph *graph = &network->graph;
    float *weights = rumor_network_weights(network);
    rumor_random rng = {random_seed};
    for (const rumor_parameter *p = graph->parameters;
         p < graph->parameters + graph->parameter_count; p++)
        for (size_t i = 0; p->role != RUMOR_FROZEN && i < p->count; i++)
            weights[p->offset + i] =
                p->centre + (float)((2 * rumor_random_uniform(&rng) - 1) * p->spread);
}

void rumor_network_load(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass) {
    rumor_device *device = network->device;
    size_t rows = rumor_pass_rows(pass), features = rumor_activations_size(network->x);
    assert(rows >= 1 && rows <= network->graph.rows);
    if (network->design.input == RUMOR_INPUT_TOKENS)
        device->ops->load_indices(device, rows, batch->tokens, network->x.values);
    else if (network->design.input == RUMOR_INPUT_PIXELS)
        device->ops->load_pixels(device, rows, features, batch->pixels, network->x.values);
    else
        device->ops->load_values(device, rows * features, batch->values, network->x.values);
}

void rumor_network_round_weights(rumor_network *network) {
    const rumor_graph *graph = &network->graph;
    rumor_row_copy copy = {.rows = 1,
                           .width = network->weight_count,
                           .stride = network->weight_count,
                           .from = graph->weights,
                           .to = graph->rounded};
    if (copy.to.memory && copy.width)
        network->device->ops->copy_rows(network->device, &copy);
}

size_t rumor_network_body(const rumor_network *network) {
    return network->graph.layer_count - (network->design.input == RUMOR_INPUT_TOKENS);
}

void rumor_network_forward(rumor_network *network, const rumor_pass *pass) {
    const rumor_layer *layers = network->graph.layers;
    rumor_network_round_weights(network);
    for (size_t i = 0; i < rumor_network_body(network); i++)
        layers[i].kind->forward(layers[i].state, network->device, pass);
}

void rumor_network_backward(rumor_network *network, const rumor_pass *pass) {
    const rumor_layer *layers = network->graph.layers;
    assert(network->graph.training && pass->training);
    for (size_t i = rumor_network_body(network); i-- > 0;)
        layers[i].kind->backward(layers[i].state, network->device, pass);
}
