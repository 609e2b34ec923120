/* Our side of bench/gpu: `gpu_speed DEVICE DATA MODEL BATCH STEPS CONTEXT`. For each line on
 * standard input it takes STEPS more steps with AdamW, and prints their seconds and the last loss.
 */
#include <stdlib.h>

#include "bench/common/timing.h"
#include "model/learner/learner.h"

static rumor_error err;

static void require(rumor_status status) {
    if (status == RUMOR_OK)
        return;
    fprintf(stderr, "gpu_speed: %s\n", err.message);
    exit((int)status);
}

static size_t number(const char *text) {
    return strtoul(text, NULL, 10);
}

int main(int argc, char **argv) {
    if (argc != 7)
        require(rumor_fail(&err, RUMOR_BAD_INPUT, "see the usage at the top of gpu_speed.c"));
    rumor_data *data;
    require(rumor_data_open(&(rumor_data_config){.path = argv[2]}, &data, &err));
    rumor_data_set_language(data, &(rumor_language){.context = number(argv[6])});
    json_t *schema = rumor_data_schema(data);
    require(rumor_data_bind(data, schema, &err));
    rumor_learner_config config = {.device = argv[1],
                                   .model = argv[3],
                                   .schema = schema,
                                   .optimizer = "adamw",
                                   .batch = number(argv[4])};
    rumor_learner *learner;
    require(rumor_learner_new(&config, &learner, &err));
    rumor_learner_initialize(learner, 1);

    rumor_cursor cursor = {.random_seed = 1};
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        double start = seconds_now(), loss = 0;
        for (size_t i = number(argv[5]); i > 0; i--)
            loss = rumor_learner_step(learner, data, &cursor, config.batch, 3e-4F);
        require(rumor_learner_check(learner, &err));
        printf("%.6f %.4f\n", seconds_now() - start, loss);
        fflush(stdout);
    }
    rumor_learner_free(learner);
    rumor_data_close(data);
    json_decref(schema);
    return EXIT_SUCCESS;
}
