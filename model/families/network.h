/* model/families/network.h: a model's layers, and their memory on a device. It belongs to
 * the device's thread. */
#pragma once

#include "model/data/common/batch.h"
#include "model/families/spec.h"
#include "model/layers/graph.h"

#define RUMOR_MAX_PARAMETERS (UINT64_C(1) << 28) /* That are trained. */
#define RUMOR_MAX_FROZEN (UINT64_C(1) << 37)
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
    bool frozen; /* All but the adapters, or a new head. */
    float dropout;

    /* These save memory. Only the first changes the results by more than rounding. */
    rumor_precision base_precision;
    bool recomputes;
    size_t most_logits; /* 0 for all. */
} rumor_design;

typedef struct {
    rumor_design design;
    rumor_device *device; /* Borrowed. */
    rumor_graph graph;
    size_t counts[RUMOR_ROLES];
    size_t trainable, weight_count; /* Of the flat weights; the first are trainable. */
    rumor_activations x, y;
    bool *is_borrowed; /* For each parameter: its frozen values are not the device's to release. */

    /* The loss. */
    rumor_buffer targets, losses, hits, total;
    uint32_t *picked_targets; /* On the host. */
    size_t scored;            /* Rows of the last pass that had a target. */
} rumor_network;

/* Works out the shapes, and checks them against the limits. */
rumor_status rumor_network_graph(rumor_network *network, const rumor_design *design,
                                 rumor_error *err);
/* What a planned network would take of a device's memory, its gradients included. */
uint64_t rumor_network_bytes(const rumor_network *network, const rumor_device *device);
/* Lists a planned network's parameters and layers, with no memory for them. Release it afterwards.
 */
rumor_status rumor_network_describe(rumor_network *network, rumor_error *err);
/* Gives a planned network its memory. Release it afterwards, even if this fails. */
rumor_status rumor_network_alloc(rumor_network *network, rumor_device *device, rumor_error *err);
void rumor_network_release(rumor_network *network); /* Accepts a zeroed network. */

float *rumor_network_weights(rumor_network *network); /* Mapped. */
rumor_buffer rumor_network_place(const rumor_network *network, const rumor_parameter *of);
/* Has a CPU read a frozen tensor from `values`, which must outlive the network and have the
 * tensor's precision. It takes effect with the next call of rumor_network_rebind. */
void rumor_network_borrow(rumor_network *network, const rumor_parameter *of, const void *values);
void rumor_network_rebind(rumor_network *network);
void rumor_network_initialize(rumor_network *network, uint64_t random_seed);

void rumor_network_load(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass);
/* Renews the bf16 copy of the weights, if there is one. Every forward pass does so first, since
 * the caller may have changed any of them. */
void rumor_network_round_weights(rumor_network *network);
/* A language model's head is not among these layers: model/families/loss.h runs it. */
size_t rumor_network_body(const rumor_network *network);
void rumor_network_forward(rumor_network *network, const rumor_pass *pass);
void rumor_network_backward(rumor_network *network, const rumor_pass *pass); /* After the loss. */
