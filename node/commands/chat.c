/* `rumor chat`: a conversation with a language model. Each line of standard input is a turn. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "node/commands/commands.h"
#include "node/commands/generator.h"

enum { DEFAULT_TOKENS = 1000, REMEMBERED_TOKENS = 4096, LONGEST_LINE = 1 << 20 };

typedef struct {
    rumor_generator generator;
    json_t *messages;
    char line[LONGEST_LINE + 2];
} chat;

static rumor_status add_message(chat *c, const char *role, const char *text, rumor_error *err) {
    return json_array_append_new(c->messages, json_pack("{ss ss}", "role", role, "content", text))
               ? rumor_fail(err, RUMOR_BAD_INPUT, "the text is not UTF-8")
               : RUMOR_OK;
}

/* Forgets the oldest turns, until there is some room for an answer. */
static rumor_status ask(chat *c, const char *question, rumor_error *err) {
    rumor_generator *g = &c->generator;
    RUMOR_TRY(add_message(c, "user", question, err));
    for (;;) {
        RUMOR_TRY(
            rumor_chat_prompt(g->trained.pretrained.chat_template, c->messages, &g->tokens, err));
        if (!g->tokens.count)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "the chat template makes nothing of the question");
        if (json_array_size(c->messages) == 1 ||
            g->tokens.count + rumor_min(g->wanted, g->window / 4) <= g->window)
            return RUMOR_OK;
        json_array_remove(c->messages, 0);
        json_array_remove(c->messages, 0);
    }
}

/* The conversation keeps the answer as it was printed. */
static rumor_status remember(chat *c, size_t first, rumor_error *err) {
    const rumor_generator *g = &c->generator;
    char *text = NULL;
    size_t size = 0;
    rumor_printer printer = {.out = open_memstream(&text, &size)};
    if (!printer.out)
        return rumor_out_of_memory(err);
    for (size_t i = first, length; i < g->tokens.count; i++) {
        const char *bytes =
            rumor_tokenizer_bytes(g->trained.pretrained.tokenizer, g->tokens.ids[i], &length);
        rumor_printer_put(&printer, bytes, length);
    }
    rumor_printer_finish(&printer);
    rumor_status status = fclose(printer.out)
                              ? rumor_out_of_memory(err)
                              : add_message(c, "assistant", text + strspn(text, " \n"), err);
    free(text);
    return status;
}

static rumor_status answer(chat *c, rumor_error *err) {
    rumor_generator *g = &c->generator;
    size_t first = g->tokens.count;
    bool has_ended;
    g->trims = true;
    RUMOR_TRY(rumor_generator_write(g, &has_ended, err));
    fflush(stdout);
    if (!has_ended)
        fprintf(stderr, "rumor: warning: the answer was cut at --tokens %" PRIu64 "\n", g->wanted);
    return remember(c, first, err);
}

static rumor_status converse(chat *c, rumor_error *err) {
    bool is_terminal = isatty(STDIN_FILENO);
    if (is_terminal)
        fputs("Each line is a turn. Ctrl-D ends the conversation.\n", stderr);
    for (;;) {
        fputs(is_terminal ? "\n> " : "", stderr);
        if (!fgets(c->line, sizeof c->line, stdin))
            break;
        if (strlen(c->line) > LONGEST_LINE)
            return rumor_fail(err, RUMOR_BAD_INPUT, "a line is longer than the limit of %d bytes",
                              LONGEST_LINE);
        c->line[strcspn(c->line, "\r\n")] = '\0';
        if (!c->line[strspn(c->line, " \t")])
            continue;
        RUMOR_TRY(ask(c, c->line, err));
        RUMOR_TRY(answer(c, err));
    }
    fputs(is_terminal ? "\n" : "", stderr);
    return RUMOR_OK;
}

static rumor_status run(chat *c, const rumor_flags *flags, rumor_error *err) {
    rumor_generator *g = &c->generator;
    rumor_pretrained *pretrained = &g->trained.pretrained;
    const char *prompt = flags->values[RUMOR_FLAG_PROMPT];
    RUMOR_TRY(rumor_generator_open(g, flags, DEFAULT_TOKENS, err));
    if (!pretrained->files.count || !pretrained->tokenizer)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "only a pretrained model with a tokenizer has turns, so use: rumor "
                          "generate --dir %s --prompt TEXT",
                          g->settings.dir);
    RUMOR_TRY(rumor_pretrained_read_chat_template(pretrained, err));
    if (rumor_chat_template_is_plain(pretrained->chat_template) && !g->trained.model.tensors)
        fputs("rumor: warning: the model has no chat template, so it may never have learned to "
              "answer\n",
              stderr);
    if (!prompt) {
        RUMOR_TRY(rumor_generator_load(g, rumor_max(REMEMBERED_TOKENS, 2 * g->wanted), err));
        return converse(c, err);
    }
    if (ask(c, prompt, err) != RUMOR_OK)
        return rumor_wrap(err, "--prompt");
    RUMOR_TRY(rumor_generator_load(g, g->tokens.count + g->wanted, err));
    return answer(c, err);
}

rumor_status rumor_chat(const rumor_flags *flags, rumor_error *err) {
    chat *c = calloc(1, sizeof *c);
    if (!c)
        return rumor_out_of_memory(err);
    c->messages = json_array();
    rumor_status status = c->messages ? run(c, flags, err) : rumor_out_of_memory(err);
    rumor_generator_close(&c->generator);
    json_decref(c->messages);
    free(c);
    return status;
}
