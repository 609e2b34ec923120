#include "model/remote.h"

#include <math.h>

static rumor_device *device_of(void *remote) {
    return ((rumor_remote *)remote)->network->device;
}

static float *map(void *remote, size_t offset, size_t count, bool writing) {
    rumor_device *device = device_of(remote);
    rumor_buffer part = rumor_buffer_at(((rumor_remote *)remote)->traded.x, offset);
    return writing ? device->ops->map(device, part, count)
                   : (float *)device->ops->view(device, part, count);
}

static void start(void *remote, const rumor_trade *trade) {
    device_of(remote)->ops->trade(device_of(remote), &((rumor_remote *)remote)->traded, trade);
}

static void finish(void *remote) {
    device_of(remote)->ops->finish_trades(device_of(remote));
}

void rumor_remote_begin(rumor_remote *remote, rumor_network *network,
                        const rumor_steering *steering) {
    *remote = (rumor_remote){.network = network,
                             .traded = {network->plan.weights, steering->lagging, steering->pull,
                                        steering->squares, steering->stiffness},
                             .weights = {remote, map, start, finish}};
}

void rumor_remote_end_pass(rumor_remote *remote, const rumor_pass *pass, bool is_last) {
    rumor_network_add_losses(remote->network, pass);
    if (!is_last)
        device_of(remote)->ops->submit(device_of(remote));
}

float rumor_remote_end_step(rumor_remote *remote, double rows) {
    rumor_device *device = device_of(remote);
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
