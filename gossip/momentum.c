#include "gossip/momentum.h"

#include <stdlib.h>
#include <string.h>

/* A steady drift is multiplied by 1 / (1 - PUSH). Above about 0.8, training became unstable; and
 * any push also amplifies the pull of a site's own classes on skewed data. */
static const float PUSH = 0.6f;

enum {
    LAG_STEPS = 48,
    EVERY_STEPS =
        8, /* So slow an average needs no finer grain, and this saves passes over memory. */
};

struct rumor_momentum {
    size_t count, steps;
    const rumor_far_weights *far;
    float lagging[];
};

rumor_momentum *rumor_momentum_new(size_t count) {
    rumor_momentum *momentum = malloc(sizeof *momentum + count * sizeof(float));
    if (momentum)
        *momentum = (rumor_momentum){.count = count};
    return momentum;
}

rumor_momentum *rumor_momentum_new_far(size_t count, const rumor_far_weights *far) {
    rumor_momentum *momentum = malloc(sizeof *momentum);
    if (momentum)
        *momentum = (rumor_momentum){.count = count, .far = far};
    return momentum;
}

void rumor_momentum_free(rumor_momentum *momentum) {
    free(momentum);
}

void rumor_momentum_reset(rumor_momentum *momentum) {
    momentum->steps = 0;
}

void rumor_momentum_step(rumor_momentum *momentum, float *restrict weights) {
    float *restrict lagging = momentum->lagging;
    size_t steps = momentum->steps++;
    if (steps % EVERY_STEPS)
        return;
    const rumor_far_weights *far = momentum->far;
    if (far) {
        far->lag(far->context, momentum->count, steps ? (float)EVERY_STEPS / LAG_STEPS : 1, PUSH);
        return;
    }
    if (steps == 0) {
        memcpy(lagging, weights, momentum->count * sizeof *weights);
        return;
    }
    for (size_t i = 0; i < momentum->count; i++) {
        float move = (weights[i] - lagging[i]) * ((float)EVERY_STEPS / LAG_STEPS);
        lagging[i] += move;
        weights[i] += PUSH * move;
    }
}
