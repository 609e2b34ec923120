/* `rumor generate`: a language model goes on from a prompt, on standard output. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/data/common/schema.h"
#include "model/families/spec.h"
#include "node/commands/commands.h"
#include "node/commands/printer.h"
#include "node/commands/sampler.h"
#include "node/commands/trained.h"

enum { DEFAULT_TOKENS = 200, MOST_TOKENS = 10000000, DEFAULT_TOP_K = 50 };
static const double DEFAULT_TEMPERATURE = 0.8;

typedef struct {
    rumor_trained trained;
    const char *prompt;
    uint64_t wanted;
    rumor_sampler sampler;
    size_t vocabulary, window;
    rumor_tokens tokens; /* The prompt's, and then the model's. */
    float *scratch;
} generation;

static rumor_status read_flags(generation *g, const rumor_flags *flags, rumor_error *err) {
    uint64_t top_k = DEFAULT_TOP_K;
    g->prompt = flags->values[RUMOR_FLAG_PROMPT] ? flags->values[RUMOR_FLAG_PROMPT] : "";
    g->wanted = DEFAULT_TOKENS;
    g->sampler.temperature = DEFAULT_TEMPERATURE;
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_TOKENS, 1, MOST_TOKENS, &g->wanted, err));
    RUMOR_TRY(rumor_flag_real(flags, RUMOR_FLAG_TEMPERATURE, 0, 100, &g->sampler.temperature, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_TOP_K, 0, INT32_MAX, &top_k, err));
    g->sampler.top_k = top_k;
    return RUMOR_OK;
}

/* The token that stands before the prompt, or -1. */
static int64_t opening(const generation *g) {
    const rumor_pretrained *pretrained = &g->trained.pretrained;
    int64_t start = pretrained->tokenizer ? rumor_tokenizer_start(pretrained->tokenizer) : -1;
    if (start >= 0 || *g->prompt || !pretrained->files.count)
        return start;
    const rumor_hub_config *config = &pretrained->config;
    return config->begin_of_text >= 0 ? config->begin_of_text : config->end_of_text;
}

static rumor_status encode_prompt(generation *g, rumor_error *err) {
    rumor_tokenizer *tokenizer = g->trained.pretrained.tokenizer;
    int64_t first = opening(g);
    const char *text = *g->prompt || first >= 0 ? g->prompt : "\n";
    rumor_tokens *tokens = &g->tokens;
    tokens->capacity = strlen(text) + 1;
    if (!(tokens->ids = calloc(tokens->capacity, sizeof *tokens->ids)))
        return rumor_out_of_memory(err);
    if (first >= 0)
        tokens->ids[tokens->count++] = (uint32_t)first;
    if (tokenizer && rumor_tokenizer_encode(tokenizer, text, strlen(text), tokens, err))
        return rumor_wrap(err, "--prompt");
    for (; !tokenizer && *text; text++)
        tokens->ids[tokens->count++] = (unsigned char)*text;

    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->ids[i] >= g->vocabulary)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "--prompt: it has token %u, but the model knows only %zu",
                              tokens->ids[i], g->vocabulary);
    if (!tokens->count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "--prompt: the tokenizer makes nothing of it");
    uint32_t *ids = reallocarray(tokens->ids, tokens->count + g->wanted, sizeof *ids);
    tokens->ids = ids ? ids : tokens->ids;
    return ids ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status load(generation *g, const rumor_settings *settings, rumor_error *err) {
    rumor_node_job *job = &g->trained.model.job;
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(job->terms.model, &spec, err));
    /* A model that was trained from scratch has seen nothing longer than its samples. */
    g->window = g->trained.pretrained.files.count ? spec.transformer.context : job->terms.context;
    if (g->tokens.count > g->window)
        fprintf(stderr,
                "rumor: warning: the model sees only the last %zu of the prompt's %zu tokens\n",
                g->window, g->tokens.count);
    /* The cache is planned for the schema's context, and a model's may be far more than is needed.
     */
    g->window = rumor_min(g->window, g->tokens.count + g->wanted);
    RUMOR_TRY(rumor_job_set_context(job, g->window, err));

    rumor_learner_config config;
    RUMOR_TRY(rumor_settings_for_learner(settings, job, &config, err));
    config.optimizer = NULL;
    config.generating = true;
    RUMOR_TRY(rumor_trained_load(&g->trained, &config, err));
    g->scratch = calloc(g->vocabulary, sizeof *g->scratch);
    return g->scratch ? RUMOR_OK : rumor_out_of_memory(err);
}

static bool is_end(const generation *g, uint32_t token) {
    const rumor_hub_config *config = &g->trained.pretrained.config;
    for (size_t i = 0; i < config->end_count; i++)
        if (token == config->ends[i])
            return true;
    return false;
}

/* A model may have more outputs than there are tokens, and those print as nothing. */
static void print_token(const generation *g, uint32_t token, rumor_printer *printer) {
    const rumor_tokenizer *tokenizer = g->trained.pretrained.tokenizer;
    size_t size = 1;
    char byte = (char)token;
    const char *bytes = tokenizer ? rumor_tokenizer_bytes(tokenizer, token, &size) : &byte;
    if (bytes)
        rumor_printer_put(printer, bytes, size);
}

static rumor_status check_logits(generation *g, const float *logits, rumor_error *err) {
    bool finite = true;
    for (size_t i = 0; i < g->vocabulary; i++)
        finite &= isfinite(logits[i]) != 0;
    RUMOR_TRY(rumor_learner_check(g->trained.learner, err));
    return finite ? RUMOR_OK : rumor_fail(err, RUMOR_FAILED, "the model's outputs are not finite");
}

/* The cache holds the tokens from `first` to `fed`. When it is full, the older half is forgotten
 * and the rest is fed again from place 0, so on average a token is fed twice. */
static rumor_status continue_text(generation *g, rumor_printer *printer, rumor_error *err) {
    rumor_tokens *tokens = &g->tokens;
    size_t first = rumor_excess(tokens->count, g->window), fed = first;
    for (uint64_t made = 0; made < g->wanted; made++) {
        if (fflush(printer->out))
            return rumor_fail(err, RUMOR_FAILED, "cannot write the output");
        if (tokens->count - first > g->window)
            first = fed = tokens->count - (g->window + 1) / 2;
        const float *logits = rumor_learner_next(g->trained.learner, tokens->ids + fed,
                                                 tokens->count - fed, fed - first);
        RUMOR_TRY(check_logits(g, logits, err));
        uint32_t token = rumor_sample(&g->sampler, logits, g->vocabulary, g->scratch);
        if (is_end(g, token))
            break;
        fed = tokens->count;
        tokens->ids[tokens->count++] = token;
        print_token(g, token, printer);
    }
    return RUMOR_OK;
}

static rumor_status generate(generation *g, const rumor_flags *flags, rumor_error *err) {
    rumor_settings settings;
    RUMOR_TRY(rumor_settings_read(flags, &settings, err));
    RUMOR_TRY(read_flags(g, flags, err));
    g->sampler.random = (rumor_random){rumor_mix(settings.requested.random_seed)};
    RUMOR_TRY(rumor_trained_find(&g->trained, settings.dir, 0, err));
    g->vocabulary = rumor_job_vocabulary(&g->trained.model.job);
    if (!g->vocabulary)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "this is not a language model, so use: rumor predict --dir %s --data PATH",
            settings.dir);
    RUMOR_TRY(rumor_trained_open_base(&g->trained, err));
    if (!g->trained.pretrained.tokenizer && g->vocabulary != RUMOR_BYTE_VOCABULARY)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s needs the tokenizer.json of the model's %zu tokens", settings.dir,
                          g->vocabulary);
    RUMOR_TRY(encode_prompt(g, err));
    RUMOR_TRY(load(g, &settings, err));

    rumor_printer printer = {.out = stdout};
    rumor_printer_put(&printer, g->prompt, strlen(g->prompt));
    rumor_status status = continue_text(g, &printer, err);
    rumor_printer_put(&printer, "\n", 1);
    return status;
}

rumor_status rumor_generate(const rumor_flags *flags, rumor_error *err) {
    generation *g = calloc(1, sizeof *g);
    if (!g)
        return rumor_out_of_memory(err);
    rumor_status status = generate(g, flags, err);
    rumor_trained_close(&g->trained);
    free(g->tokens.ids);
    free(g->scratch);
    free(g);
    return status;
}
