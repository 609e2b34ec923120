#include "model/optimizer.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "model/learner.h"

static const double BETA1 = 0.9, BETA2 = 0.95, WEIGHT_DECAY = 0.01;
/* Far above the usual 1e-8. A site pushes the classes that it lacks down with tiny, steady
 * gradients; Adam would scale those up to full steps, and outvote the one site that has them. */
static const double EPSILON = 1e-3;
static const float MOMENTUM = 0.9F;

static const double WARM_UP = 0.03;       /* Of the budget. */
static const double WARM_UP_START = 0.01; /* Of the peak rate. */

static void update_adamw(rumor_optimizer *optimizer, float lr) {
    const rumor_network *network = optimizer->network;
    /* m / c1 / (sqrt(v) / c2 + e) is (c2 / c1) m / (sqrt(v) + c2 e), which spares the kernel two
     * of its three divisions. */
    double c1 = 1 - pow(BETA1, (double)optimizer->steps);
    double c2 = sqrt(1 - pow(BETA2, (double)optimizer->steps));
    rumor_adamw rule = {.beta1 = (float)BETA1,
                        .beta2 = (float)BETA2,
                        .keep = (float)(1 - lr * WEIGHT_DECAY),
                        .step = (float)(lr * c2 / c1),
                        .epsilon = (float)(EPSILON * c2)};
    network->device->ops->adamw(network->device, &rule, network->weight_count, network->weights,
                                network->gradients, optimizer->moments[0], optimizer->moments[1]);
}

static void update_sgd(rumor_optimizer *optimizer, float lr) {
    const rumor_network *network = optimizer->network;
    rumor_sgd rule = {.momentum = MOMENTUM, .lr = lr};
    network->device->ops->sgd(network->device, &rule, network->weight_count, network->weights,
                              network->gradients, optimizer->moments[0]);
}

static const rumor_optimizer_kind KINDS[] = {
    {.name = "adamw",
     .default_lr = 4e-3,
     .moment_count = 2,
     .moments = {{.name = "exp_avg"}, {.name = "exp_avg_sq", .never_negative = true}},
     .update = update_adamw},
    {.name = "sgd",
     .default_lr = 0.05,
     .moment_count = 1,
     .moments = {{.name = "momentum_buffer"}},
     .update = update_sgd},
};

static rumor_status find_kind(const char *name, const rumor_optimizer_kind **out,
                              rumor_error *err) {
    for (size_t i = 0; i < RUMOR_COUNT(KINDS); i++) {
        if (strcmp(name, KINDS[i].name) == 0) {
            *out = &KINDS[i];
            return RUMOR_OK;
        }
    }
    rumor_error_set(err, RUMOR_BAD_INPUT, "optimizer '%.40s': expected adamw or sgd", name);
    rumor_text_clean(err->message);
    return RUMOR_BAD_INPUT;
}

rumor_status rumor_optimizer_default_lr(const char *optimizer, double *lr, rumor_error *err) {
    const rumor_optimizer_kind *kind;
    RUMOR_TRY(find_kind(optimizer, &kind, err));
    *lr = kind->default_lr;
    return RUMOR_OK;
}

double rumor_schedule(double fraction) {
    if (fraction < WARM_UP)
        return fmax(fraction / WARM_UP, WARM_UP_START);
    return fmax((1 - fraction) / (1 - WARM_UP), 0);
}

rumor_status rumor_optimizer_alloc(rumor_optimizer *optimizer, const char *name,
                                   rumor_network *network, rumor_error *err) {
    rumor_device *device = network->device;
    *optimizer = (rumor_optimizer){.network = network};
    RUMOR_TRY(find_kind(name, &optimizer->kind, err));
    for (size_t i = 0; i < optimizer->kind->moment_count; i++)
        RUMOR_TRY(device->ops->alloc(device, network->weight_count, &optimizer->moments[i], err));
    return RUMOR_OK;
}

void rumor_optimizer_release(rumor_optimizer *optimizer) {
    if (!optimizer->kind)
        return;
    rumor_device *device = optimizer->network->device;
    for (size_t i = 0; i < optimizer->kind->moment_count; i++)
        device->ops->release(device, optimizer->moments[i]);
}

float *rumor_optimizer_moment(rumor_optimizer *optimizer, size_t index) {
    rumor_device *device = optimizer->network->device;
    return device->ops->map(device, optimizer->moments[index], optimizer->network->weight_count);
}

void rumor_optimizer_reset(rumor_optimizer *optimizer) {
    size_t bytes = optimizer->network->weight_count * sizeof(float);
    for (size_t i = 0; i < optimizer->kind->moment_count; i++)
        memset(rumor_optimizer_moment(optimizer, i), 0, bytes);
    optimizer->steps = 0;
}

void rumor_optimizer_step(rumor_optimizer *optimizer, float lr) {
    optimizer->steps++;
    optimizer->kind->update(optimizer, lr);
}
