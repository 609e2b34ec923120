/* gossip/sim/model.h: what simulated nodes train. It is a real network with one hidden layer, on
 * points from overlapping clusters, and AdamW. It is small enough for thousands of jobs a minute.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    RUMOR_SIM_INPUTS = 8,
    RUMOR_SIM_HIDDEN = 16,
    RUMOR_SIM_CLASSES = 6,
    RUMOR_SIM_WEIGHTS =
        (RUMOR_SIM_INPUTS + 1) * RUMOR_SIM_HIDDEN + (RUMOR_SIM_HIDDEN + 1) * RUMOR_SIM_CLASSES,
};

/* Weights past RUMOR_SIM_WEIGHTS make it as large as a test needs. They have noisy gradients that
 * pull them to zero, and no part in its answers. */
typedef struct {
    size_t count;
    float *weights, *gradients, *best;
    float *optimizer; /* Two moments for each weight, then the count of steps. */
} rumor_sim_model;

static inline size_t rumor_sim_optimizer_size(size_t count) {
    return 2 * count + 1;
}

typedef struct {
    uint64_t id, rows;
    unsigned classes; /* A bit for each that it has; 0 for all. */
} rumor_sim_site;

void rumor_sim_model_initialize(rumor_sim_model *model, uint64_t random_seed);
/* On `count` of the site's rows, drawn from `random_seed`. Returns their mean loss. */
double rumor_sim_model_gradient(rumor_sim_model *model, rumor_sim_site site, uint64_t random_seed,
                                size_t count);
void rumor_sim_model_update(rumor_sim_model *model, double lr);
enum { RUMOR_SIM_HELD_OUT = 120 }; /* Samples that a site scores on. */

double rumor_sim_model_loss(const rumor_sim_model *model, rumor_sim_site site);
/* On the held-out points of those classes, or with 0 of all. */
double rumor_sim_accuracy(const float *weights, unsigned classes);
