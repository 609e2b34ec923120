/* Our side of bench/speed: `speed_rumor DATA MODEL BATCH STEPS`. For each line on standard input it
 * takes STEPS more steps on one thread and prints their seconds. At the end of input it prints the
 * test accuracy and the device. */
#include <stdlib.h>

#include "bench/speed_timing.h"
#include "model/learner.h"

static const float LR = 1e-3F; /* As in speed.py. */

static void serve(rumor_learner *learner, const rumor_data *data, size_t batch, size_t steps) {
    rumor_learner_initialize(learner, 1);
    rumor_cursor cursor = {.random_seed = 1};
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        double start = seconds_now();
        for (size_t i = 0; i < steps; i++)
            rumor_learner_step(learner, data, &cursor, batch, LR);
        printf("%.6f\n", seconds_now() - start);
        fflush(stdout);
    }
    printf("%.4f %s\n", rumor_learner_evaluate(learner, data).accuracy,
           rumor_learner_details(learner));
}

static rumor_status run(rumor_data *data, const char *model, size_t batch, size_t steps,
                        rumor_error *err) {
    json_t *schema = rumor_data_schema(data);
    rumor_learner_config config = {.model = model,
                                   .schema = schema,
                                   .optimizer = "adamw",
                                   .device = "cpu",
                                   .threads = 1,
                                   .batch = batch};
    rumor_learner *learner = NULL;
    rumor_status status = rumor_data_bind(data, schema, err);
    if (status == RUMOR_OK)
        status = rumor_learner_new(&config, &learner, err);
    if (status == RUMOR_OK)
        serve(learner, data, batch, steps);
    rumor_learner_free(learner);
    json_decref(schema);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: speed_rumor DATA MODEL BATCH STEPS\n");
        return RUMOR_BAD_INPUT;
    }
    rumor_error err;
    rumor_data *data;
    rumor_status status = rumor_data_open(&(rumor_data_config){.path = argv[1]}, &data, &err);
    if (status == RUMOR_OK)
        status = run(data, argv[2], strtoul(argv[3], NULL, 10), strtoul(argv[4], NULL, 10), &err);
    if (status != RUMOR_OK)
        fprintf(stderr, "speed_rumor: %s\n", err.message);
    rumor_data_close(data);
    return (int)status;
}
