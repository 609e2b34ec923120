#include "model/learner/pipeline.h"

#include <math.h>

void rumor_remote_end_pass(rumor_remote *remote, const rumor_pass *pass, bool is_last) {
    rumor_network_add_losses(remote->network, pass);
    if (!is_last)
        remote->network->device->ops->submit(remote->network->device);
}

float rumor_remote_end_step(rumor_remote *remote, double rows) {
    rumor_device *device = remote->network->device;
    size_t own = remote->steps % 2, known = remote->steps++ ? 1 - own : own;
    device->ops->fetch(device, remote->network->total, 1, &remote->latest[own].total);
    remote->latest[own].rows = rows;
    remote->latest[own].ticket = device->ops->submit(device);
    device->ops->await(device, remote->latest[known].ticket);
    float loss = (float)(remote->latest[known].total / remote->latest[known].rows);
    if (!isfinite(loss)) /* Or the one divergence would be reported twice. */
        rumor_remote_forget(remote);
    return loss;
}

void rumor_remote_forget(rumor_remote *remote) {
    remote->steps = 0;
}
