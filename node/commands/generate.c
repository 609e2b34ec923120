/* `rumor generate`: a language model goes on from a prompt, on standard output. */
#include <stdlib.h>
#include <string.h>

#include "node/commands/commands.h"
#include "node/commands/generator.h"

enum { DEFAULT_TOKENS = 200 };

/* The token that stands before the prompt, or -1. */
static int64_t opening(const rumor_pretrained *pretrained, const char *prompt) {
    int64_t start = pretrained->tokenizer ? rumor_tokenizer_start(pretrained->tokenizer) : -1;
    if (start >= 0 || *prompt || !pretrained->files.count)
        return start;
    const rumor_hub_config *config = &pretrained->config;
    return config->begin_of_text >= 0 ? config->begin_of_text : config->end_of_text;
}

static rumor_status encode_prompt(rumor_generator *g, const char *prompt, rumor_error *err) {
    rumor_tokenizer *tokenizer = g->trained.pretrained.tokenizer;
    int64_t first = opening(&g->trained.pretrained, prompt);
    const char *text = *prompt || first >= 0 ? prompt : "\n";
    if (first >= 0)
        RUMOR_TRY(rumor_tokens_append(&g->tokens, (uint32_t)first, err));
    if (tokenizer && rumor_tokenizer_encode(tokenizer, text, strlen(text), &g->tokens, err))
        return rumor_wrap(err, "--prompt");
    for (; !tokenizer && *text; text++)
        RUMOR_TRY(rumor_tokens_append(&g->tokens, (unsigned char)*text, err));
    return g->tokens.count
               ? RUMOR_OK
               : rumor_fail(err, RUMOR_BAD_INPUT, "--prompt: the tokenizer makes nothing of it");
}

static rumor_status generate(rumor_generator *g, const rumor_flags *flags, rumor_error *err) {
    const char *prompt = flags->values[RUMOR_FLAG_PROMPT] ? flags->values[RUMOR_FLAG_PROMPT] : "";
    RUMOR_TRY(rumor_generator_open(g, flags, DEFAULT_TOKENS, err));
    RUMOR_TRY(encode_prompt(g, prompt, err));
    RUMOR_TRY(rumor_generator_load(g, g->tokens.count + g->wanted, err));
    rumor_printer_put(&g->printer, prompt, strlen(prompt));
    return rumor_generator_write(g, &(bool){false}, err);
}

rumor_status rumor_generate(const rumor_flags *flags, rumor_error *err) {
    rumor_generator *g = calloc(1, sizeof *g);
    if (!g)
        return rumor_out_of_memory(err);
    rumor_status status = generate(g, flags, err);
    rumor_generator_close(g);
    free(g);
    return status;
}
