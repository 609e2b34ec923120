/* model/families/network.h: a model's layers and loss, and their memory on a device. It belongs to
 * the device's thread. */
#pragma once

#include "model/data/common/batch.h"
#include "model/families/spec.h"
#include "model/layers/graph.h"

#define RUMOR_MAX_PARAMETERS (UINT64_C(1) << 28) /* That are trained. */
#define RUMOR_MAX_FROZEN (UINT64_C(1) << 31)
#define RUMOR_MAX_RESULTS (UINT64_C(1) << 30) /* Of one layer, over one batch. */

typedef struct {
    rumor_spec spec;
    rumor_input input;
    size_t height, width, channels; /* Of one sample, or 1 for one token. */
    size_t outputs;                 /* Classes or words; 0 for regression. */
    size_t samples, length;         /* The most in a pass. The length is 1 without tokens. */
    size_t cache;                   /* Tokens to remember when generating, or 0. */
    bool training;
    size_t lora;
    float dropout;
} rumor_design;

typedef struct {
    rumor_design design;
    rumor_device *device; /* Borrowed. */
    rumor_graph graph;
    size_t counts[RUMOR_ROLES];
    size_t trainable, weight_count; /* Of the flat weights; the first are trainable. */
    rumor_activations x, y;
    rumor_buffer targets, losses, hits, total;
} rumor_network;

typedef struct {
    double loss; /* Summed over the rows. */
    size_t hits;
} rumor_score;

/* Works out the shapes, and checks them against the limits. */
rumor_status rumor_network_graph(rumor_network *network, const rumor_design *design,
                                 rumor_error *err);
/* Gives a planned network its memory. Release it afterwards, even if this fails. */
rumor_status rumor_network_alloc(rumor_network *network, rumor_device *device, rumor_error *err);
void rumor_network_release(rumor_network *network); /* Accepts a zeroed network. */

float *rumor_network_weights(rumor_network *network); /* Mapped. */
rumor_buffer rumor_network_place(const rumor_network *network, const rumor_parameter *of);
void rumor_network_initialize(rumor_network *network, uint64_t random_seed);

void rumor_network_load(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass);
/* Renews the bf16 copy of the weights, if there is one. Every forward pass does so first, since
 * the caller may have changed any of them. */
void rumor_network_round_weights(rumor_network *network);
void rumor_network_forward(rumor_network *network, const rumor_pass *pass);
/* The rest follow a forward pass. Mapped, [rows, outputs + padding]; the loss of a training pass
 * spoils it.
 */
const float *rumor_network_outputs(rumor_network *network, size_t first_row, size_t rows);
/* A training pass stands for `share` of its step, whose loss is the mean over all rows. */
void rumor_network_loss(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass,
                        double share);
void rumor_network_backward(rumor_network *network, const rumor_pass *pass);
rumor_score rumor_network_score(rumor_network *network, const rumor_pass *pass);
/* For a GPU: the sums of the losses and of the hits, which arrive as the back end's `fetch` says.
 */
void rumor_network_fetch_score(rumor_network *network, const rumor_pass *pass, float out[2]);
/* Sums the losses of a step's passes in `total`, without waiting for the device. */
void rumor_network_add_losses(rumor_network *network, const rumor_pass *pass);
