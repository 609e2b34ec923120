/* For test_opacus.py. All but the last print numbers.
 *
 *     privacy_probe epsilon DELTA RATE NOISE STEPS ORDER...    one epsilon for each order
 *     privacy_probe plan EPSILON DELTA RATE STEPS              the best order, and its noise
 *     privacy_probe laplace EPSILON COUNT
 *     privacy_probe gradient DATA MODEL RATE CLIP NOISE SAMPLES COUNT
 *
 * That one writes COUNT flat gradients to stdout, and the last to gradient.safetensors, beside
 * weights.safetensors. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "model/privacy/accountant.h"
#include "model/privacy/private_gradient.h"
#include "tests/model/fixtures.h"

static rumor_secret_random rng;

static void save(rumor_learner *learner, const char *path) {
    rumor_snapshot *state = rumor_learner_snapshot(learner, RUMOR_STATE_WEIGHTS);
    FILE *stream = fopen(path, "wb");
    REQUIRE(state && stream);
    rumor_error err;
    REQUIRE(rumor_safetensors_write(stream, state->tensors, state->count, NULL, &err) == RUMOR_OK);
    REQUIRE(fclose(stream) == 0);
    free(state);
}

static void write_gradients(const char *path, const char *model, const rumor_private_step *step,
                            size_t count) {
    rumor_data *data = open_data((rumor_data_config){.path = path});
    rumor_learner *learner = new_learner(
        data, (rumor_learner_config){.model = model, .optimizer = "sgd", .recipe.dropout = 0.5});
    rumor_private_gradient *gradient;
    rumor_error err;
    REQUIRE(rumor_private_gradient_new(learner, &rng, &gradient, &err) == RUMOR_OK);
    save(learner, "weights.safetensors");
    size_t size = rumor_learner_trainable(learner);
    for (size_t i = 1; i <= count; i++) {
        rumor_private_gradient_compute(gradient, data, step);
        float *values = read_array(learner, RUMOR_LEARNER_GRADIENTS, size);
        REQUIRE(fwrite(values, sizeof *values, size, stdout) == size);
        if (i == count)
            write_array(learner, RUMOR_LEARNER_WEIGHTS, size, values);
        free(values);
    }
    save(learner, "gradient.safetensors");
    rumor_private_gradient_free(gradient);
    rumor_learner_free(learner);
    rumor_data_close(data);
}

static void print_plan(double epsilon, double delta, double rate, double steps) {
    unsigned order = rumor_rdp_best_order(epsilon, delta, rate, steps);
    double cost = (epsilon - rumor_rdp_epsilon(order, 0, delta)) / steps;
    printf("%u %.17g\n", order, rumor_rdp_noise(order, rate, cost));
}

int main(int argc, char **argv) {
    double n[64] = {0};
    REQUIRE(argc > 1 && argc <= 64 && sodium_init() >= 0);
    for (int i = 2; i < argc; i++)
        n[i - 2] = strtod(argv[i], NULL);
    if (!strcmp(argv[1], "epsilon")) {
        for (int i = 4; i < argc - 2; i++) {
            unsigned order = (unsigned)n[i];
            printf("%.17g\n",
                   rumor_rdp_epsilon(order, n[3] * rumor_rdp_of_step(order, n[1], n[2]), n[0]));
        }
    } else if (!strcmp(argv[1], "plan")) {
        print_plan(n[0], n[1], n[2], n[3]);
    } else if (!strcmp(argv[1], "laplace")) {
        for (size_t i = 0; i < (size_t)n[1]; i++)
            printf("%lld\n", (long long)rumor_secret_laplace(&rng, n[0]));
    } else {
        REQUIRE(argc == 9);
        write_gradients(argv[2], argv[3], &(rumor_private_step){n[2], n[3], n[4], (size_t)n[5]},
                        (size_t)n[6]);
    }
    return 0;
}
