#include "model/network.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

#include "base/random.h"

enum { CACHE_LINE_FLOATS = 16 };

static void add_parameter(rumor_network *network, const char *role, size_t rank) {
    size_t index = network->layer_count - 1;
    const rumor_dense *layer = &network->layers[index];
    rumor_parameter *parameter = &network->parameters[network->parameter_count++];
    *parameter = (rumor_parameter){.rank = rank,
                                   .shape = {layer->outputs, rank == 2 ? layer->inputs : 1},
                                   .offset = network->weight_count,
                                   .fan_in = layer->inputs};
    snprintf(parameter->name, sizeof parameter->name, "layers.%u.%s", (unsigned)index, role);
    network->weight_count += parameter->shape[0] * parameter->shape[1];
}

rumor_status rumor_network_plan(rumor_network *network, const rumor_spec *spec,
                                const rumor_schema *schema, size_t max_rows, rumor_error *err) {
    *network = (rumor_network){.max_rows = max_rows,
                               .takes_pixels = schema->input == RUMOR_INPUT_PIXELS,
                               .regression = schema->classes.count == 0};
    size_t inputs = rumor_shape_features(&schema->shape);
    uint64_t weights = 0, activations = inputs;
    for (size_t i = 0; i <= spec->hidden_count; i++) {
        bool hidden = i < spec->hidden_count;
        size_t outputs = hidden ? spec->hidden[i] : network->regression ? 1 : schema->classes.count;
        network->layers[network->layer_count++] =
            (rumor_dense){.inputs = inputs, .outputs = outputs, .relu = hidden};
        add_parameter(network, "weight", 2);
        add_parameter(network, "bias", 1);
        weights += (uint64_t)(inputs + 1) * outputs;
        activations += outputs;
        inputs = outputs;
    }
    if (weights > RUMOR_MAX_PARAMETERS)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the model has %" PRIu64 " parameters, but the limit is %d", weights,
                          RUMOR_MAX_PARAMETERS);
    if (max_rows > RUMOR_MAX_ACTIVATIONS / activations)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a batch of %zu is too large for this model; the limit is %" PRIu64,
                          max_rows, RUMOR_MAX_ACTIVATIONS / activations);
    return RUMOR_OK;
}

/* The next `columns` values for each row of a batch, from the workspace. */
static rumor_buffer carve(const rumor_network *network, size_t *used, size_t columns) {
    rumor_buffer buffer = rumor_buffer_at(network->workspace, *used);
    size_t lines = (network->max_rows * columns + CACHE_LINE_FLOATS - 1) / CACHE_LINE_FLOATS;
    *used += lines * CACHE_LINE_FLOATS;
    return buffer;
}

/* Points every layer at its memory, and returns the size of the workspace. */
static size_t lay_out(rumor_network *network, bool training) {
    size_t used = 0;
    network->targets = carve(network, &used, 1);
    network->losses = carve(network, &used, 1);
    network->hits = carve(network, &used, 1);
    rumor_buffer x = carve(network, &used, network->layers[0].inputs), d_x = {0};
    for (size_t i = 0; i < network->layer_count; i++) {
        rumor_dense *layer = &network->layers[i];
        size_t weight = network->parameters[2 * i].offset;
        size_t bias = network->parameters[2 * i + 1].offset;
        layer->weight = rumor_buffer_at(network->weights, weight);
        layer->bias = rumor_buffer_at(network->weights, bias);
        layer->x = x;
        layer->y = x = carve(network, &used, layer->outputs);
        if (training) {
            layer->d_weight = rumor_buffer_at(network->gradients, weight);
            layer->d_bias = rumor_buffer_at(network->gradients, bias);
            layer->d_x = d_x;
            layer->d_y = d_x = carve(network, &used, layer->outputs);
        }
    }
    return used;
}

rumor_status rumor_network_alloc(rumor_network *network, rumor_device *device, bool training,
                                 rumor_error *err) {
    const rumor_backend *ops = device->ops;
    network->device = device;
    RUMOR_TRY(ops->alloc(device, network->weight_count, &network->weights, err));
    if (training)
        RUMOR_TRY(ops->alloc(device, network->weight_count, &network->gradients, err));
    /* The first lay-out only measures. */
    RUMOR_TRY(ops->alloc(device, lay_out(network, training), &network->workspace, err));
    lay_out(network, training);
    return RUMOR_OK;
}

void rumor_network_release(rumor_network *network) {
    rumor_device *device = network->device;
    if (!device)
        return;
    device->ops->release(device, network->weights);
    device->ops->release(device, network->gradients);
    device->ops->release(device, network->workspace);
}

float *rumor_network_weights(rumor_network *network) {
    return network->device->ops->map(network->device, network->weights, network->weight_count);
}

/* Uniform within 1 / sqrt(fan_in), as torch.nn.Linear starts. */
void rumor_network_initialize(rumor_network *network, uint64_t random_seed) {
    float *weights = rumor_network_weights(network);
    rumor_random rng = {random_seed};
    for (size_t i = 0; i < network->parameter_count; i++) {
        const rumor_parameter *parameter = &network->parameters[i];
        double bound = 1 / sqrt((double)parameter->fan_in);
        for (size_t j = 0; j < parameter->shape[0] * parameter->shape[1]; j++)
            weights[parameter->offset + j] = (float)((2 * rumor_random_uniform(&rng) - 1) * bound);
    }
}

static void regression_loss(rumor_network *network, const rumor_batch *batch) {
    rumor_device *device = network->device;
    const rumor_dense *last = &network->layers[network->layer_count - 1];
    device->ops->load_values(device, batch->count, batch->targets, network->targets);
    rumor_squared_error loss = {
        .rows = batch->count,
        .outputs = last->y,
        .targets = network->targets,
        .losses = network->losses,
        .gradient = last->d_y,
    };
    device->ops->squared_error(device, &loss);
}

static void classification_loss(rumor_network *network, const rumor_batch *batch) {
    rumor_device *device = network->device;
    const rumor_dense *last = &network->layers[network->layer_count - 1];
    device->ops->load_classes(device, batch->count, batch->classes, network->targets);
    rumor_cross_entropy loss = {
        .rows = batch->count,
        .classes = last->outputs,
        .logits = last->y,
        .targets = network->targets,
        .losses = network->losses,
        .hits = network->hits,
        .gradient = last->d_y,
    };
    device->ops->cross_entropy(device, &loss);
}

void rumor_network_forward(rumor_network *network, const rumor_batch *batch) {
    assert(batch->count >= 1 && batch->count <= network->max_rows);
    rumor_device *device = network->device;
    const rumor_dense *first = &network->layers[0];
    if (network->takes_pixels)
        device->ops->load_pixels(device, batch->count, first->inputs, batch->pixels, first->x);
    else
        device->ops->load_values(device, batch->count * first->inputs, batch->values, first->x);
    for (size_t i = 0; i < network->layer_count; i++)
        rumor_dense_forward(&network->layers[i], device, batch->count);
    if (network->regression)
        regression_loss(network, batch);
    else
        classification_loss(network, batch);
}

const float *rumor_network_outputs(rumor_network *network, size_t rows) {
    const rumor_dense *last = &network->layers[network->layer_count - 1];
    return network->device->ops->map(network->device, last->y, rows * last->outputs);
}

void rumor_network_backward(rumor_network *network, size_t rows) {
    assert(network->gradients.memory);
    for (size_t i = network->layer_count; i-- > 0;)
        rumor_dense_backward(&network->layers[i], network->device, rows);
}

rumor_score rumor_network_score(rumor_network *network, size_t rows) {
    rumor_device *device = network->device;
    const float *losses = device->ops->map(device, network->losses, rows);
    const float *hits = device->ops->map(device, network->hits, rows);
    rumor_score score = {0};
    for (size_t i = 0; i < rows; i++) {
        score.loss += losses[i];
        score.hits += hits[i] != 0;
    }
    return score;
}
