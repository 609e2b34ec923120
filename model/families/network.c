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
    graph->rows = design->samples * design->length;
    graph->context = rumor_max(design->length, design->cache);
    graph->training = design->training;
    graph->generating = design->cache > 0;
    graph->lora = design->lora;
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
    network->y = rumor_add_model(graph, &design->spec, network->x, rumor_max(design->outputs, 1));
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
static bool is_narrow(const rumor_network *network) {
    return network->device->narrows && network->design.training &&
           network->design.input == RUMOR_INPUT_TOKENS;
}

static rumor_status alloc_maybe_narrow(const rumor_network *network, size_t count,
                                       rumor_buffer *out, rumor_error *err) {
    rumor_device *device = network->device;
    return is_narrow(network) ? device->ops->alloc_narrow(device, count, out, err)
                              : alloc_unless_empty(device, count, out, err);
}

rumor_status rumor_network_alloc(rumor_network *network, rumor_device *device, rumor_error *err) {
    const rumor_graph counted = network->graph;
    rumor_graph *graph = &network->graph;
    network->device = device;
    *graph = (rumor_graph){.layers = calloc(counted.layer_count, sizeof *graph->layers),
                           .parameters = calloc(counted.parameter_count, sizeof *graph->parameters),
                           .states = malloc(counted.state_bytes)};
    if (!graph->layers || !graph->parameters || !graph->states)
        return rumor_out_of_memory(err);
    RUMOR_TRY(alloc_maybe_narrow(network, counted.values.size, &graph->values.memory, err));
    RUMOR_TRY(alloc_maybe_narrow(network, counted.d_values.size, &graph->d_values.memory, err));
    RUMOR_TRY(alloc_unless_empty(device, counted.kept.size, &graph->kept.memory, err));
    size_t overhang = counted.overhang, weights = network->weight_count + overhang;
    if (network->counts[RUMOR_FROZEN])
        RUMOR_TRY(alloc_maybe_narrow(network, network->counts[RUMOR_FROZEN] + overhang,
                                     &graph->frozen, err));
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
    if (!device)
        return;
    rumor_buffer buffers[] = {graph->values.memory, graph->d_values.memory, graph->kept.memory,
                              graph->frozen,        graph->weights,         graph->gradients,
                              graph->rounded};
    for (size_t i = 0; i < RUMOR_COUNT(buffers); i++)
        device->ops->release(device, buffers[i]);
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
    return rumor_buffer_at(of->role == RUMOR_FROZEN ? graph->frozen : graph->weights, of->offset);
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
    if (copy.to.memory)
        network->device->ops->copy_rows(network->device, &copy);
}

void rumor_network_forward(rumor_network *network, const rumor_pass *pass) {
    const rumor_graph *graph = &network->graph;
    rumor_network_round_weights(network);
    for (const rumor_layer *layer = graph->layers; layer < graph->layers + graph->layer_count;
         layer++)
        layer->kind->forward(layer->state, network->device, pass);
}

const float *rumor_network_outputs(rumor_network *network, size_t first_row, size_t rows) {
    size_t width = network->y.channels + network->y.padding;
    return rumor_device_view(network->device, rumor_buffer_at(network->y.values, first_row * width),
                             rows * width);
}

void rumor_network_loss(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass,
                        double share) {
    rumor_device *device = network->device;
    size_t rows = rumor_pass_rows(pass);
    rumor_buffer gradient = pass->training ? network->y.gradient : (rumor_buffer){0};
    if (network->design.outputs == 0) {
        device->ops->load_values(device, rows, batch->targets, network->targets);
        device->ops->squared_error(device,
                                   &(rumor_squared_error){.rows = rows,
                                                          .share = (float)(share / (double)rows),
                                                          .outputs = network->y.values,
                                                          .targets = network->targets,
                                                          .losses = network->losses,
                                                          .d_outputs = gradient});
        return;
    }
    device->ops->load_indices(device, rows, batch->classes, network->targets);
    device->ops->cross_entropy(device,
                               &(rumor_cross_entropy){.rows = rows,
                                                      .classes = network->y.channels,
                                                      .padding = network->y.padding,
                                                      .share = (float)(share / (double)rows),
                                                      .logits = network->y.values,
                                                      .targets = network->targets,
                                                      .losses = network->losses,
                                                      .hits = network->hits,
                                                      .d_logits = gradient});
}

void rumor_network_backward(rumor_network *network, const rumor_pass *pass) {
    const rumor_graph *graph = &network->graph;
    rumor_device *device = network->device;
    assert(graph->training && pass->training);
    if (!pass->accumulates && network->counts[RUMOR_PLAIN] > 0)
        device->ops->zero(device, network->counts[RUMOR_PLAIN],
                          rumor_buffer_at(graph->gradients, network->counts[RUMOR_MATRIX]));
    for (size_t i = graph->layer_count; i-- > 0;)
        graph->layers[i].kind->backward(graph->layers[i].state, device, pass);
}

rumor_score rumor_network_score(rumor_network *network, const rumor_pass *pass) {
    rumor_device *device = network->device;
    size_t rows = rumor_pass_rows(pass);
    rumor_score score = {0};
    const float *losses = rumor_device_view(device, network->losses, rows);
    for (size_t i = 0; i < rows; i++)
        score.loss += losses[i];
    const float *hits = pass->training ? NULL : rumor_device_view(device, network->hits, rows);
    for (size_t i = 0; hits && i < rows; i++)
        score.hits += hits[i] != 0;
    return score;
}

void rumor_network_fetch_score(rumor_network *network, const rumor_pass *pass, float out[2]) {
    rumor_device *device = network->device;
    rumor_row_sum sum = {
        .rows = rumor_pass_rows(pass), .columns = 1, .x = network->losses, .sums = network->total};
    device->ops->zero(device, 2, network->total);
    device->ops->sum_rows(device, &sum);
    sum.x = network->hits;
    sum.sums.offset++;
    device->ops->sum_rows(device, &sum);
    device->ops->fetch(device, network->total, 2, out);
}

void rumor_network_add_losses(rumor_network *network, const rumor_pass *pass) {
    rumor_device *device = network->device;
    if (!pass->accumulates)
        device->ops->zero(device, 1, network->total);
    device->ops->sum_rows(device, &(rumor_row_sum){.rows = rumor_pass_rows(pass),
                                                   .columns = 1,
                                                   .x = network->losses,
                                                   .sums = network->total});
}
