#include "model/steering.h"

#include <math.h>

#include "base/util.h"

/* Steps are the cluster's: by its own, a slow node would push along a line long out of date. */
enum {
    PULL_STEPS = 60, /* The pull fades in so many, and with it lost replies and departed members. */
    EVERY_STEPS = 8, /* So slow an average needs no finer grain. */
    /* A higher learning rate makes up for no more slowness, or members, than was measured. */
    MOST_SLOWNESS = 10,
    MOST_CANCELLING = 4,
    MOST_CONVOLVING = 8,
    MOST_LAGGING = 64 << 20, /* Of a language model's weights. A larger one has no copy to spare. */
};

/* A steady drift is multiplied by 1 / (1 - push). Above about 0.8, training is unstable. */
typedef struct {
    double push, lag_steps;
} momentum;

static momentum momentum_of(const rumor_steering *steering) {
    if (steering->kind == RUMOR_STEER_DRIFT)
        return (momentum){0.7, 48};
    return (momentum){0.4 * (1 - steering->zeal * steering->zeal), 150};
}

rumor_status rumor_steering_alloc(rumor_steering *steering, rumor_steering_kind kind,
                                  rumor_network *network, rumor_error *err) {
    rumor_device *device = network->device;
    *steering = (rumor_steering){.kind = kind, .network = network};
    if (kind == RUMOR_STEER_DRIFT)
        RUMOR_TRY(device->ops->alloc(device, network->trainable, &steering->pull, err));
    else if (kind == RUMOR_UNSTEERED || network->trainable > MOST_LAGGING)
        return RUMOR_OK;
    return device->ops->alloc(device, network->trainable, &steering->lagging, err);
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
    if (rumor_steering_corrects(steering))
        blend_in_pull(steering, 1, steering->network->plan.gradients, -1);
}

/* As under all-reduce, a larger batch calls for longer steps. Slow momentum does for an MLP. */
static double crowd_factor(const rumor_network *network, size_t members) {
    bool is_cnn = network->design.spec.family == RUMOR_CNN;
    return is_cnn ? cbrt((double)rumor_clamp(members, 1, MOST_CONVOLVING)) : 1;
}

double rumor_steering_rate(const rumor_steering *steering, rumor_company company) {
    /* A slow site must move further in a step, or what only it knows is washed out. */
    if (steering->kind == RUMOR_STEER_DRIFT)
        return sqrt(fmin(company.slowness, MOST_SLOWNESS)) *
               crowd_factor(steering->network, company.members);
    if (steering->kind == RUMOR_UNSTEERED)
        return 1;
    double loss = sqrt((double)rumor_min(company.members, MOST_CANCELLING));
    return 1 + (loss - 1) * company.zeal * company.zeal;
}

static void fade_pull(const rumor_steering *steering) {
    rumor_device *device = steering->network->device;
    if (steering->is_on)
        blend_in_pull(steering, (float)exp(-steering->unfollowed_steps / PULL_STEPS),
                      steering->pull, 0);
    else
        device->ops->zero(device, steering->network->trainable, steering->pull);
}

void rumor_steering_follow(rumor_steering *steering, rumor_company company) {
    steering->zeal = company.zeal;
    steering->unfollowed_steps += company.slowness;
    if (company.members < 2 || !steering->lagging.memory) {
        steering->is_on = false;
        return;
    }
    if (steering->is_on && steering->unfollowed_steps < EVERY_STEPS)
        return;
    const rumor_network *network = steering->network;
    rumor_lag lag = {.count = network->trainable,
                     .rate = 1,
                     .x = network->plan.weights,
                     .lagging = steering->lagging};
    if (steering->is_on) {
        momentum slow = momentum_of(steering);
        lag.rate = (float)fmin(0.99, steering->unfollowed_steps / slow.lag_steps);
        lag.push = (float)slow.push;
    }
    if (steering->kind == RUMOR_STEER_DRIFT)
        fade_pull(steering);
    network->device->ops->lag(network->device, &lag);
    steering->is_on = true;
    steering->unfollowed_steps = 0;
}
