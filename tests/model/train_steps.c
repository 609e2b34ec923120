/* For test_pytorch.py: `train_steps DATA MODEL OPTIMIZER LR STEPS BATCH CLIP LORA`. It reads
 * weights from start.safetensors and takes steps on all the training samples at once, so that their
 * order does not matter. It prints each step's loss, then the evaluation's loss and accuracy, and
 * writes the weights and the optimizer's state to end.safetensors. Text is cut anew for each step,
 * so those sequences go to tokens.bin, each step's inputs and then its targets. */
#include <stdlib.h>

#include "model/data/data.h"
#include "tests/model/fixtures.h"

static const rumor_tensor *find(void *file, const char *name) {
    return rumor_safetensors_find(file, name);
}

static void load(rumor_learner *learner, const char *path) {
    static char bytes[4 << 20];
    FILE *stream = fopen(path, "rb");
    REQUIRE(stream);
    size_t size = fread(bytes, 1, sizeof bytes, stream);
    fclose(stream);
    rumor_error err = {0};
    rumor_safetensors *file;
    REQUIRE(rumor_safetensors_parse(bytes, size, &file, &err) == RUMOR_OK);
    if (rumor_learner_load_base(learner, find, file, &err) != RUMOR_OK ||
        rumor_learner_restore(learner, file, RUMOR_STATE_WEIGHTS, &err) != RUMOR_OK)
        fail_at(__FILE__, __LINE__, err.message);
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

static void save_tokens(const rumor_data *data, rumor_cursor cursor, size_t samples) {
    static uint32_t tokens[1 << 16];
    size_t count = samples * rumor_data_job(data)->shape.sizes[0];
    FILE *stream = fopen("tokens.bin", "ab");
    REQUIRE(stream && 2 * count * sizeof *tokens <= sizeof tokens);
    rumor_batch batch = {.count = samples, .tokens = tokens, .classes = tokens + count};
    rumor_data_train_batch(data, cursor.random_seed, cursor.position, &batch);
    REQUIRE(fwrite(tokens, sizeof *tokens, 2 * count, stream) == 2 * count && fclose(stream) == 0);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 9);
    rumor_data *data = open_data((rumor_data_config){.path = argv[1]});
    rumor_learner_config config = {
        .model = argv[2],
        .optimizer = argv[3],
        .batch = strtoul(argv[6], NULL, 10),
        .recipe = {.clip = strtod(argv[7], NULL), .lora = (unsigned)strtoul(argv[8], NULL, 10)}};
    rumor_learner *learner = new_learner(data, config);
    load(learner, "start.safetensors");

    rumor_cursor cursor = {0};
    size_t samples = rumor_data_train_count(data);
    float lr = strtof(argv[4], NULL);
    for (long steps = strtol(argv[5], NULL, 10); steps > 0; steps--) {
        if (rumor_data_is_text(data))
            save_tokens(data, cursor, samples);
        printf("%.9g\n", (double)rumor_learner_step(learner, data, &cursor, samples, lr));
    }
    rumor_metrics metrics = rumor_learner_evaluate(learner, data);
    printf("%.9g\n%.9g\n", metrics.loss, metrics.accuracy);

    save(learner, "end.safetensors");
    rumor_learner_free(learner);
    rumor_data_close(data);
    return 0;
}
