#include "model/learner/profile.h"

#include <math.h>

#include "base/clock.h"
#include "base/random.h"
#include "model/families/loss.h"

enum { LEAST_ROUNDS = 2, MOST_ROUNDS = 50 };

typedef struct {
    rumor_network *network;
    double began_s, last_s;
} stopwatch;

/* Returns the seconds since the last call, once the device has caught up. */
static double lap(stopwatch *watch) {
    rumor_device_view(watch->network->device, watch->network->losses, 1);
    double before_s = watch->last_s;
    watch->last_s = rumor_seconds();
    return watch->last_s - before_s;
}

/* Not zeros, since the way back through a pooled convolution skips what a ReLU stopped. */
static void make_up_samples(rumor_network *network) {
    const rumor_design *design = &network->design;
    size_t count = network->graph.rows * rumor_activations_size(network->x);
    float *x = network->device->ops->map(network->device, network->x.values, count);
    rumor_random rng = {0};
    for (size_t i = 0; i < count; i++)
        x[i] = design->input == RUMOR_INPUT_TOKENS ? 0 : (float)rumor_random_uniform(&rng);
}

double rumor_profile(rumor_optimizer *optimizer, const rumor_batch *batch,
                     rumor_layer_time *times) {
    rumor_network *network = optimizer->network;
    const rumor_layer *layers = network->graph.layers;
    size_t count = rumor_network_body(network);
    rumor_layer_time *last = &times[network->graph.layer_count - 1];
    rumor_pass pass = {.samples = batch->count,
                       .length = network->design.length,
                       .training = true,
                       .approximate = network->design.input == RUMOR_INPUT_TOKENS};
    make_up_samples(network);
    rumor_network_round_weights(network);
    /* A language model's head goes back within the loss, which counts as its way forward. */
    for (size_t i = 0; i < network->graph.layer_count; i++)
        times[i] = (rumor_layer_time){INFINITY, i < count ? INFINITY : 0};

    double optimizer_s = INFINITY;
    stopwatch watch = {.network = network};
    watch.began_s = lap(&watch);
    for (int round = 0;
         round < LEAST_ROUNDS || (round < MOST_ROUNDS && watch.last_s < watch.began_s + 1);
         round++) {
        for (size_t i = 0; i < count; i++) {
            layers[i].kind->forward(layers[i].state, network->device, &pass);
            if (&times[i] != last)
                times[i].forward_s = fmin(times[i].forward_s, lap(&watch));
        }
        rumor_network_loss(network, batch, &pass, 1);
        last->forward_s = fmin(last->forward_s, lap(&watch));
        for (size_t i = count; i-- > 0;) {
            layers[i].kind->backward(layers[i].state, network->device, &pass);
            times[i].backward_s = fmin(times[i].backward_s, lap(&watch));
        }
        rumor_optimizer_step(optimizer, 0);
        optimizer_s = fmin(optimizer_s, lap(&watch));
    }
    return optimizer_s;
}
