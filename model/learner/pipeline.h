/* model/learner/pipeline.h: training on a device that runs behind the host. The host queues the
 * next step while the device works on the last, so it learns each loss a step late. It belongs to
 * the device's thread. */
#pragma once

#include "model/families/network.h"

/* It starts as zeros, but for the network, and must not move. */
typedef struct {
    rumor_network *network; /* Borrowed. */
    size_t steps;           /* Since the last rumor_pipeline_forget. */
    struct {
        uint64_t ticket;
        double rows;
        float total;
    } latest[2];
} rumor_pipeline;

void rumor_pipeline_end_pass(rumor_pipeline *pipeline, const rumor_pass *pass, bool is_last);
/* Returns the mean loss of the step before, or of this one if there was none. */
float rumor_pipeline_end_step(rumor_pipeline *pipeline, double rows);
/* The loss that is on its way belongs to weights that have been replaced. */
void rumor_pipeline_forget(rumor_pipeline *pipeline);
