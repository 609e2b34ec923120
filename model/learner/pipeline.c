#include "model/learner/pipeline.h"

#include <math.h>

#include "model/families/loss.h"

void rumor_pipeline_end_pass(rumor_pipeline *pipeline, const rumor_pass *pass, bool is_last) {
    rumor_network_add_losses(pipeline->network, pass);
    if (!is_last)
        pipeline->network->device->ops->submit(pipeline->network->device);
}

float rumor_pipeline_end_step(rumor_pipeline *pipeline, double rows) {
    rumor_device *device = pipeline->network->device;
    size_t own = pipeline->steps % 2, known = pipeline->steps++ ? 1 - own : own;
    device->ops->fetch(device, pipeline->network->total, 1, &pipeline->latest[own].total);
    pipeline->latest[own].rows = rows;
    pipeline->latest[own].ticket = device->ops->submit(device);
    device->ops->await(device, pipeline->latest[known].ticket);
    float loss = (float)(pipeline->latest[known].total / pipeline->latest[known].rows);
    if (!isfinite(loss)) /* Or the one divergence would be reported twice. */
        rumor_pipeline_forget(pipeline);
    return loss;
}

void rumor_pipeline_forget(rumor_pipeline *pipeline) {
    pipeline->steps = 0;
}
