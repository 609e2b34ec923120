/* Our side of bench/speed: `speed_rumor DATA MODEL BATCH STEPS THREADS CONTEXT LORA LR`. For each
 * line on standard input it takes STEPS more steps with AdamW, and prints their seconds and the
 * last loss. MODEL may be the absolute path of a Hugging Face folder. */
#include <stdlib.h>

#include "base/clock.h"
#include "model/hub/config.h"
#include "model/hub/weights.h"

static rumor_error err;

static void require(rumor_status status) {
    if (status == RUMOR_OK)
        return;
    fprintf(stderr, "speed_rumor: %s\n", err.message);
    exit((int)status);
}

static size_t number(const char *text) {
    return strtoul(text, NULL, 10);
}

int main(int argc, char **argv) {
    if (argc != 9)
        require(rumor_fail(&err, RUMOR_BAD_INPUT, "see the usage at the top of speed_rumor.c"));
    static rumor_hub_files files;
    rumor_hub_config pretrained = {0};
    bool is_folder = argv[2][0] == '/';
    rumor_hub_weights *weights = NULL;
    if (is_folder) {
        require(rumor_hub_list(argv[2], &files, &err));
        require(rumor_hub_config_read(argv[2], &files, &pretrained, &err));
        require(rumor_hub_weights_open(argv[2], &files, &weights, &err));
    }
    rumor_data *data;
    require(rumor_data_open(&(rumor_data_config){.path = argv[1]}, &data, &err));
    if (rumor_data_is_text(data))
        rumor_data_set_language(data, &(rumor_language){.context = number(argv[6]),
                                                        .vocabulary = pretrained.vocabulary});
    json_t *schema = rumor_data_schema(data);
    require(rumor_data_bind(data, schema, &err));
    rumor_learner_config config = {
        .model = is_folder ? pretrained.model : argv[2],
        .schema = schema,
        .optimizer = "adamw",
        .recipe = {.lora = (unsigned)number(argv[7])},
        .device = "cpu",
        .threads = (unsigned)number(argv[5]),
        .batch = number(argv[3]),
        .widest = weights && rumor_hub_weights_are_bf16(weights) ? RUMOR_BF16 : RUMOR_FP32};
    rumor_learner *learner;
    require(rumor_learner_new(&config, &learner, &err));
    rumor_learner_initialize(learner, 1);
    if (is_folder)
        require(rumor_hub_weights_load(weights, learner, &err));

    rumor_cursor cursor = {.random_seed = 1};
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        double start = rumor_seconds(), loss = 0;
        for (size_t i = number(argv[4]); i > 0; i--)
            loss = rumor_learner_step(learner, data, &cursor, config.batch, strtof(argv[8], NULL));
        printf("%.6f %.4f\n", rumor_seconds() - start, loss);
        fflush(stdout);
    }
    rumor_learner_free(learner);
    rumor_hub_weights_close(weights);
    rumor_data_close(data);
    json_decref(schema);
    return EXIT_SUCCESS;
}
