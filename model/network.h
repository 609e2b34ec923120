/* model/network.h: a model's layers and loss, and the plan of their memory on a device. It belongs
 * to the device's thread. */
#pragma once

#include "model/data/batch.h"
#include "model/data/schema.h"
#include "model/dense.h"
#include "model/spec.h"

enum {
    RUMOR_MAX_LAYERS = RUMOR_MAX_HIDDEN_LAYERS + 1,
    RUMOR_MAX_PARAMETERS = 1 << 28,
    RUMOR_MAX_ACTIVATIONS = 1 << 28, /* Inputs and outputs of all layers, over one batch. */
};

/* One named tensor within the flat weights, and so within every array that mirrors them. */
typedef struct {
    char name[32];   /* PyTorch's. */
    size_t rank;     /* 1 or 2. */
    size_t shape[2]; /* PyTorch's, and [n, 1] for a vector. Flat arrays hold the transpose. */
    size_t offset;
    size_t fan_in;
} rumor_parameter;

typedef struct {
    rumor_device *device; /* Borrowed. */
    size_t max_rows;
    bool takes_pixels; /* Else values. */
    bool regression;   /* Else it classifies. */
    size_t layer_count;
    rumor_dense layers[RUMOR_MAX_LAYERS];
    size_t parameter_count;
    rumor_parameter parameters[2 * RUMOR_MAX_LAYERS];
    size_t weight_count;
    rumor_buffer weights, gradients; /* [weight_count] */
    rumor_buffer workspace; /* Holds the activations, their gradients and the next three. */
    rumor_buffer targets, losses, hits;
} rumor_network;

typedef struct {
    double loss; /* Summed over the samples. */
    size_t hits;
} rumor_score;

/* Works out the shapes for batches of up to `max_rows`, and checks them against the limits. */
rumor_status rumor_network_plan(rumor_network *network, const rumor_spec *spec,
                                const rumor_schema *schema, size_t max_rows, rumor_error *err);
/* Gives a planned network its memory. Release it afterwards, even if this fails. */
rumor_status rumor_network_alloc(rumor_network *network, rumor_device *device, bool training,
                                 rumor_error *err);
void rumor_network_release(rumor_network *network); /* Accepts a zeroed network. */

float *rumor_network_weights(rumor_network *network); /* Mapped. */
void rumor_network_initialize(rumor_network *network, uint64_t random_seed);

void rumor_network_forward(rumor_network *network, const rumor_batch *batch);
/* These three are for the `rows` samples of the last forward pass. */
void rumor_network_backward(rumor_network *network, size_t rows); /* Of the mean loss. */
rumor_score rumor_network_score(rumor_network *network, size_t rows);
const float *rumor_network_outputs(rumor_network *network, size_t rows); /* Mapped. */
