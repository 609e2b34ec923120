/* print_logits DIR AT_ONCE TOKEN...
 *
 * Feeds the model in DIR the first AT_ONCE tokens together and the rest one by one, and writes the
 * logits after each feeding as raw floats, for comparison with those of transformers. */
#include <stdlib.h>

#include "node/commands/trained.h"

static rumor_status print_logits(rumor_trained *trained, const char *dir, size_t at_once,
                                 const uint32_t *tokens, size_t count, rumor_error *err) {
    rumor_learner_config config;
    RUMOR_TRY(rumor_trained_find(trained, dir, count, err));
    RUMOR_TRY(rumor_trained_open_base(trained, err));
    RUMOR_TRY(rumor_settings_for_learner(&(rumor_settings){.device = "cpu"}, &trained->model.job,
                                         &config, err));
    config.generating = true;
    RUMOR_TRY(rumor_trained_load(trained, &config, err));
    for (size_t fed = 0, size = at_once; fed + size <= count; fed += size, size = 1)
        fwrite(rumor_learner_next(trained->learner, tokens + fed, size, fed), sizeof(float),
               rumor_job_vocabulary(&trained->model.job), stdout);
    return RUMOR_OK;
}

int main(int count, char **args) {
    enum { FIRST_TOKEN = 3, MOST_TOKENS = 4096 };
    static rumor_trained trained;
    static uint32_t tokens[MOST_TOKENS];
    if (count <= FIRST_TOKEN || count > FIRST_TOKEN + MOST_TOKENS)
        return RUMOR_BAD_INPUT;
    for (int i = FIRST_TOKEN; i < count; i++)
        tokens[i - FIRST_TOKEN] = (uint32_t)strtoul(args[i], NULL, 10);
    rumor_error err;
    rumor_status status = print_logits(&trained, args[1], strtoul(args[2], NULL, 10), tokens,
                                       (size_t)count - FIRST_TOKEN, &err);
    if (status != RUMOR_OK)
        fprintf(stderr, "%s\n", err.message);
    rumor_trained_close(&trained);
    return (int)status;
}
