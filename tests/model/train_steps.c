/* For test_pytorch.py: `train_steps DATA MODEL OPTIMIZER LR STEPS`. It reads weights from
 * start.safetensors and takes steps on all the training samples at once, so that their order does
 * not matter. It prints each step's loss, then the evaluation's loss and accuracy, and writes the
 * weights and the optimizer's state to end.safetensors. */
#include <stdlib.h>

#include "tests/model/fixtures.h"

static void load(rumor_learner *learner, const char *path) {
    static char bytes[4 << 20];
    FILE *stream = fopen(path, "rb");
    REQUIRE(stream);
    size_t size = fread(bytes, 1, sizeof bytes, stream);
    fclose(stream);
    rumor_error err;
    rumor_safetensors *file;
    REQUIRE(rumor_safetensors_parse(bytes, size, &file, &err) == RUMOR_OK);
    REQUIRE(rumor_learner_restore(learner, file, RUMOR_STATE_WEIGHTS, &err) == RUMOR_OK);
    rumor_safetensors_free(file);
}

static void save(rumor_learner *learner, const char *path) {
    rumor_snapshot *state = rumor_learner_snapshot(learner, RUMOR_STATE_WITH_OPTIMIZER);
    FILE *stream = fopen(path, "wb");
    REQUIRE(state && stream);
    rumor_error err;
    REQUIRE(rumor_safetensors_write(stream, state->tensors, state->count, NULL, &err) == RUMOR_OK);
    REQUIRE(fclose(stream) == 0);
    free(state);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 6);
    rumor_data *data = open_data((rumor_data_config){.path = argv[1]});
    rumor_learner_config config = {
        .model = argv[2], .optimizer = argv[3], .batch = rumor_data_train_count(data)};
    rumor_learner *learner = new_learner(data, config);
    load(learner, "start.safetensors");

    rumor_cursor cursor = {0};
    float lr = strtof(argv[4], NULL);
    for (long steps = strtol(argv[5], NULL, 10); steps > 0; steps--)
        printf("%.9g\n", (double)rumor_learner_step(learner, data, &cursor, config.batch, lr));
    rumor_metrics metrics = rumor_learner_evaluate(learner, data);
    printf("%.9g\n%.9g\n", metrics.loss, metrics.accuracy);

    save(learner, "end.safetensors");
    rumor_learner_free(learner);
    rumor_data_close(data);
    return 0;
}
