#include "node/commands/generator.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/util.h"

enum { MOST_TOKENS = 10000000, DEFAULT_TOP_K = 50 };
static const double DEFAULT_TEMPERATURE = 0.8;

static rumor_status read_flags(rumor_generator *g, const rumor_flags *flags, rumor_error *err) {
    uint64_t top_k = DEFAULT_TOP_K;
    RUMOR_TRY(rumor_settings_read(flags, &g->settings, err));
    g->sampler.temperature = DEFAULT_TEMPERATURE;
    g->sampler.random = (rumor_random){rumor_mix(g->settings.requested.random_seed)};
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_TOKENS, 1, MOST_TOKENS, &g->wanted, err));
    RUMOR_TRY(rumor_flag_real(flags, RUMOR_FLAG_TEMPERATURE, 0, 100, &g->sampler.temperature, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_TOP_K, 0, INT32_MAX, &top_k, err));
    g->sampler.top_k = top_k;
    return RUMOR_OK;
}

rumor_status rumor_generator_open(rumor_generator *g, const rumor_flags *flags,
                                  uint64_t usual_tokens, rumor_error *err) {
    const rumor_node_job *job = &g->trained.model.job;
    g->wanted = usual_tokens;
    g->printer.out = stdout;
    RUMOR_TRY(read_flags(g, flags, err));
    const char *dir = g->settings.dir;
    RUMOR_TRY(rumor_trained_find(&g->trained, dir, 0, err));
    g->vocabulary = rumor_job_vocabulary(job);
    if (!g->vocabulary)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "this is not a language model, so use: rumor predict --dir %s --data PATH", dir);
    RUMOR_TRY(rumor_trained_open_base(&g->trained, err));
    const rumor_pretrained *pretrained = &g->trained.pretrained;
    if (!pretrained->tokenizer && g->vocabulary != RUMOR_BYTE_VOCABULARY)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s needs the tokenizer.json of the model's %zu tokens", dir,
                          g->vocabulary);
    /* A model that was trained from scratch has seen nothing longer than its samples. */
    g->window = pretrained->files.count ? pretrained->config.context : job->terms.context;
    return RUMOR_OK;
}

rumor_status rumor_generator_load(rumor_generator *g, size_t window, rumor_error *err) {
    rumor_node_job *job = &g->trained.model.job;
    rumor_learner_config config;
    g->window = rumor_min(g->window, window);
    RUMOR_TRY(rumor_job_set_context(job, g->window, err));
    RUMOR_TRY(rumor_settings_for_learner(&g->settings, job, &config, err));
    config.generating = true;
    RUMOR_TRY(rumor_trained_load(&g->trained, &config, err));
    g->scratch = calloc(g->vocabulary, sizeof *g->scratch);
    return g->scratch ? RUMOR_OK : rumor_out_of_memory(err);
}

static bool is_end(const rumor_generator *g, uint32_t token) {
    const rumor_pretrained *pretrained = &g->trained.pretrained;
    for (size_t i = 0; i < pretrained->config.end_count; i++)
        if (token == pretrained->config.ends[i])
            return true;
    return pretrained->chat_template && token == rumor_chat_end_of_turn(pretrained->chat_template);
}

/* A model may have more outputs than there are tokens, and those print as nothing. */
static void print_token(rumor_generator *g, uint32_t token) {
    const rumor_tokenizer *tokenizer = g->trained.pretrained.tokenizer;
    size_t size = 1;
    char byte = (char)token;
    const char *bytes = tokenizer ? rumor_tokenizer_bytes(tokenizer, token, &size) : &byte;
    while (g->trims && size > 0 && isspace((unsigned char)*bytes))
        bytes++, size--;
    g->trims &= size == 0;
    rumor_printer_put(&g->printer, bytes, size);
}

/* After the tokens from `first` on. Those that the cache begins with are not fed again. */
static rumor_status predict(rumor_generator *g, size_t first, const float **logits,
                            rumor_error *err) {
    const uint32_t *ids = g->tokens.ids + first;
    size_t count = g->tokens.count - first, known = 0;
    while (known < rumor_min(g->cached.count, count - 1) && g->cached.ids[known] == ids[known])
        known++;
    for (g->cached.count = known; g->cached.count < count;) {
        uint32_t id = ids[g->cached.count];
        if (id >= g->vocabulary)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "the prompt has token %u, but the model knows only %zu", id,
                              g->vocabulary);
        RUMOR_TRY(rumor_tokens_append(&g->cached, id, err));
    }
    *logits = rumor_learner_next(g->trained.learner, ids + known, count - known, known);
    int finite = 1;
    for (size_t i = 0; i < g->vocabulary; i++)
        finite &= fabsf((*logits)[i]) < INFINITY;
    RUMOR_TRY(rumor_learner_check(g->trained.learner, err));
    return finite ? RUMOR_OK : rumor_fail(err, RUMOR_FAILED, "the model's outputs are not finite");
}

/* When the cache is full, the older half is forgotten and the rest is fed again from place 0, so on
 * average a token is fed twice. */
rumor_status rumor_generator_write(rumor_generator *g, bool *has_ended, rumor_error *err) {
    size_t first = rumor_excess(g->tokens.count, g->window);
    if (first)
        fprintf(stderr,
                "rumor: warning: the model sees only the last %zu of the prompt's %zu tokens\n",
                g->window, g->tokens.count);
    *has_ended = false;
    for (uint64_t made = 0; made < g->wanted && !*has_ended; made++) {
        if (fflush(g->printer.out))
            return rumor_fail(err, RUMOR_FAILED, "cannot write the output");
        if (g->tokens.count - first > g->window)
            first = g->tokens.count - (g->window + 1) / 2;
        const float *logits;
        RUMOR_TRY(predict(g, first, &logits, err));
        uint32_t token = rumor_sample(&g->sampler, logits, g->vocabulary, g->scratch);
        *has_ended = is_end(g, token);
        if (!*has_ended) {
            RUMOR_TRY(rumor_tokens_append(&g->tokens, token, err));
            print_token(g, token);
        }
    }
    rumor_printer_put(&g->printer, "\n", 1);
    return RUMOR_OK;
}

void rumor_generator_close(rumor_generator *g) {
    rumor_trained_close(&g->trained);
    free(g->tokens.ids);
    free(g->cached.ids);
    free(g->scratch);
}
