#include "model/steering.h"

#include <math.h>

/* A steady drift is multiplied by 1 / (1 - PUSH). Above about 0.8, training is unstable. */
static const float PUSH = 0.7F;

/* In the cluster's steps: by its own, a slow node would push along a line long out of date. */
enum {
    LAG_STEPS = 48,
    PULL_STEPS = 60, /* The pull fades in so many, and with it lost replies and departed members. */
    EVERY_STEPS = 8, /* So slow an average needs no finer grain. */
};

rumor_status rumor_steering_alloc(rumor_steering *steering, rumor_network *network,
                                  rumor_error *err) {
    rumor_device *device = network->device;
    *steering = (rumor_steering){.network = network};
    RUMOR_TRY(device->ops->alloc(device, network->trainable, &steering->lagging, err));
    return device->ops->alloc(device, network->trainable, &steering->pull, err);
}

void rumor_steering_release(rumor_steering *steering) {
    if (!steering->network)
        return;
    rumor_device *device = steering->network->device;
    device->ops->release(device, steering->lagging);
    device->ops->release(device, steering->pull);
}

static void blend_in_pull(const rumor_steering *steering, float a, rumor_buffer x, float b) {
    rumor_device *device = steering->network->device;
    device->ops->blend(device, &(rumor_blend){.count = steering->network->trainable,
                                              .a = a,
                                              .b = b,
                                              .x = x,
                                              .y = steering->pull,
                                              .out = x});
}

void rumor_steering_correct(const rumor_steering *steering) {
    if (steering->is_on)
        blend_in_pull(steering, 1, steering->network->plan.gradients, -1);
}

void rumor_steering_follow(rumor_steering *steering, double steps) {
    const rumor_network *network = steering->network;
    steering->unfollowed_steps += steps;
    if (!network || (steering->is_on && steering->unfollowed_steps < EVERY_STEPS))
        return;
    rumor_device *device = network->device;
    rumor_lag lag = {.count = network->trainable,
                     .rate = 1,
                     .x = network->plan.weights,
                     .lagging = steering->lagging};
    if (steering->is_on) {
        lag.rate = (float)fmin(0.99, steering->unfollowed_steps / LAG_STEPS);
        lag.push = PUSH;
        blend_in_pull(steering, (float)exp(-steering->unfollowed_steps / PULL_STEPS),
                      steering->pull, 0);
    } else {
        device->ops->zero(device, network->trainable, steering->pull);
    }
    device->ops->lag(device, &lag);
    steering->is_on = true;
    steering->unfollowed_steps = 0;
}
