/* model/families/loss.h: a network's answers and their loss. Each function follows a forward pass,
 * on the device's thread. */
#pragma once

#include "model/families/network.h"

typedef struct {
    double loss; /* Summed over the rows. */
    size_t rows, hits;
} rumor_score;

/* Mapped, [rows, outputs]. Not for a language model. The loss of a training pass spoils them. */
const float *rumor_network_outputs(rumor_network *network, size_t rows);
/* Mapped: a language model's logits for one row. */
const float *rumor_network_logits(rumor_network *network, size_t row);

/* A training pass stands for `share` of its step, whose loss is the mean over all the rows that
 * have a target. It begins the way back. */
void rumor_network_loss(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass,
                        double share);

/* The rest follow that. */
rumor_score rumor_network_score(rumor_network *network, const rumor_pass *pass);
/* For a GPU: the sums of the losses and of the hits, which arrive as the back end's `fetch` says.
 */
void rumor_network_fetch_score(rumor_network *network, float out[2]);
/* Sums the losses of a step's passes in `total`, without waiting for the device. */
void rumor_network_add_losses(rumor_network *network, const rumor_pass *pass);
