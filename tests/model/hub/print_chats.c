/* print_chats STATE FLAG...
 *
 * Founds a job as `rumor run` would, and prints each evaluation conversation as a line of tokens
 * and a line of targets. Unless STATE is "-", it then takes a step of SGD, so that no adapter is
 * zero, and writes the weights there with the gradient of all training samples as their momentum.
 */
#include <stdlib.h>

#include "node/settings/settings.h"

static rumor_error err;

static void require(rumor_status status) {
    if (status == RUMOR_OK)
        return;
    fprintf(stderr, "%s\n", err.message);
    exit((int)status);
}

static void print_conversations(const rumor_data *data) {
    static uint32_t rows[2][1 << 14];
    for (size_t i = 0, length; i < rumor_data_eval_count(data); i++) {
        rumor_data_eval_batch(
            data, i, &(rumor_batch){1, .tokens = rows[0], .classes = rows[1], .lengths = &length});
        for (size_t j = 0; j < 2 * length; j++)
            printf("%d%c", (int)rows[j / length][j % length], (j + 1) % length ? ' ' : '\n');
    }
}

static void write_gradient(rumor_learner *learner, const rumor_data *data, const char *path) {
    rumor_cursor cursor = {0};
    rumor_learner_step(learner, data, &cursor, rumor_data_train_count(data), 0.1F);
    rumor_learner_reset_optimizer(learner);
    rumor_learner_step(learner, data, &cursor, rumor_data_train_count(data), 0);
    rumor_snapshot *state = rumor_learner_snapshot(learner, RUMOR_STATE_WITH_OPTIMIZER);
    FILE *file = fopen(path, "wb");
    if (!state || !file)
        exit(RUMOR_FAILED);
    require(rumor_safetensors_write(file, state->tensors, state->count, NULL, &err));
    fclose(file);
    free(state);
}

int main(int count, char **args) {
    static rumor_flags flags;
    static rumor_settings settings;
    static rumor_pretrained pretrained;
    static rumor_node_job job;
    static rumor_data *data;
    if (count < 2)
        return RUMOR_BAD_INPUT;
    require(rumor_flags_read(RUMOR_COMMAND_RUN, args + 2, &flags, &err));
    require(rumor_settings_read(&flags, &settings, &err));
    require(rumor_settings_open_model(&settings, &pretrained, &err));
    require(rumor_data_open(&settings.data, &data, &err));
    require(rumor_job_found(&settings.requested, &pretrained, data, &job, &err));
    require(rumor_job_bind(&job, &pretrained, data, &err));
    for (size_t i = 0; rumor_data_warning(data, i); i++)
        fprintf(stderr, "%s\n", rumor_data_warning(data, i));
    print_conversations(data);
    if (*args[1] == '-')
        return RUMOR_OK;

    rumor_learner_config config;
    rumor_learner *learner;
    require(rumor_settings_for_learner(&settings, &job, &config, &err));
    config.longest = rumor_data_longest(data);
    require(rumor_learner_new(&config, &learner, &err));
    fprintf(stderr, "%s\n", rumor_learner_economies(learner));
    rumor_learner_initialize(learner, 0);
    require(rumor_pretrained_load(&pretrained, learner, &err));
    write_gradient(learner, data, args[1]);
    rumor_learner_free(learner);
    return RUMOR_OK;
}
