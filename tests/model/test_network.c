#include <criterion/criterion.h>
#include <math.h>

#include "base/random.h"
#include "model/network.h"

TestSuite(network, .timeout = 60);

enum { ROWS = 7, FEATURES = 11, CLASSES = 3 };

typedef struct {
    double loss;
    uint64_t active; /* A hash of which ReLUs are on. */
} probe;

static probe run_forward(rumor_network *network, const rumor_batch *batch) {
    rumor_network_forward(network, batch);
    probe result = {.loss = rumor_network_score(network, ROWS).loss / ROWS};
    for (const rumor_dense *layer = network->layers; layer->relu; layer++) {
        const float *y =
            network->device->ops->map(network->device, layer->y, ROWS * layer->outputs);
        for (size_t i = 0; i < ROWS * layer->outputs; i++)
            result.active = rumor_mix(result.active + 1 + (y[i] > 0));
    }
    return result;
}

static void compare_gradients(rumor_network *network, const rumor_batch *batch) {
    const float nudge = 2e-3F;
    run_forward(network, batch);
    rumor_network_backward(network, ROWS);
    size_t count = network->weight_count, checked = 0;
    for (size_t i = 0; i < count; i++) {
        float weight = rumor_network_weights(network)[i];
        rumor_network_weights(network)[i] = weight + nudge;
        probe above = run_forward(network, batch);
        rumor_network_weights(network)[i] = weight - nudge;
        probe below = run_forward(network, batch);
        rumor_network_weights(network)[i] = weight;
        if (above.active != below.active)
            continue; /* The loss has a kink in between. */
        double slope = (above.loss - below.loss) / (2 * nudge);
        double gradient = network->device->ops->map(network->device, network->gradients, count)[i];
        cr_assert_float_eq(gradient, slope, 2e-4, "weight %zu: %g, not %g", i, gradient, slope);
        checked++;
    }
    cr_assert_geq(checked, count * 9 / 10);
}

static void check_gradients(const char *model, size_t class_count) {
    rumor_error err;
    rumor_spec spec;
    rumor_device *device;
    rumor_network network;
    static rumor_schema schema = {.shape = {1, {FEATURES}}};
    schema.classes.count = class_count;
    cr_assert_eq(rumor_spec_parse(model, &spec, &err), RUMOR_OK);
    cr_assert_eq(rumor_backend_cpu.open(&(rumor_device_config){0}, &device, &err), RUMOR_OK);
    cr_assert_eq(rumor_network_plan(&network, &spec, &schema, ROWS + 2, &err), RUMOR_OK);
    cr_assert_eq(rumor_network_alloc(&network, device, true, &err), RUMOR_OK);
    rumor_network_initialize(&network, 3);
    for (size_t i = 0; i < network.weight_count; i++)
        rumor_network_weights(&network)[i] *= 2; /* Lifts early gradients well above the noise. */

    uint8_t images[ROWS][FEATURES];
    const uint8_t *pixels[ROWS];
    uint32_t classes[ROWS];
    float targets[ROWS];
    rumor_random rng = {1};
    for (size_t i = 0; i < ROWS; i++) {
        for (size_t j = 0; j < FEATURES; j++)
            images[i][j] = (uint8_t)rumor_random_next(&rng);
        pixels[i] = images[i];
        classes[i] = (uint32_t)i % CLASSES;
        targets[i] = (float)rumor_random_uniform(&rng);
    }
    compare_gradients(
        &network,
        &(rumor_batch){.count = ROWS, .pixels = pixels, .classes = classes, .targets = targets});
    rumor_network_release(&network);
    device->ops->close(device);
}

Test(network, linear_gradients_match_finite_differences) {
    check_gradients("linear", CLASSES);
}

Test(network, mlp_gradients_match_finite_differences) {
    check_gradients("mlp:19,9,5", CLASSES);
}

Test(network, regression_gradients_match_finite_differences) {
    check_gradients("mlp:19,9,5", 0);
}
