/* A template does not say which of its output is the assistant's. A turn is taken to begin where
 * the prompt for it would end, and to run to the token that follows an answer in a trial. */
#include "model/data/text/chat/template.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "model/data/text/chat/records.h"
#include "model/data/text/jinja/render.h"

#define PLAIN_TURNS                                                                                \
    "{% for message in messages %}{{ message.role | capitalize }}: {{ message.content }}"          \
    "{{ eos_token if message.role == 'assistant' }}{{ '\\n' }}{% endfor %}"                        \
    "{{ 'Assistant:' if add_generation_prompt }}"

static const char MARK[] = "\x01";

struct rumor_chat_template {
    char *source;
    bool is_plain;
    rumor_jinja jinja;
    json_t *special_tokens;
    rumor_tokenizer *tokenizer;
    uint32_t ends[2]; /* Of the last turn, and of one that another follows. */
    rumor_tokens scratch;
};

/* Of the first `count` messages; the one at `marked`, if any, says only MARK. The text is new. */
static rumor_status render(const rumor_chat_template *template, json_t *messages, size_t count,
                           size_t marked, bool prompts, json_t **text, rumor_error *err) {
    json_t *list = json_array();
    int failed = 0;
    for (size_t i = 0; i < count; i++) {
        json_t *message = json_array_get(messages, i);
        const char *content = json_string_value(json_object_get(message, "content"));
        failed |=
            json_array_append_new(list, json_pack("{ss ss}", "role", rumor_message_role(message),
                                                  "content", i == marked ? MARK : content));
    }
    json_t *variables = json_pack("{so sb sn sn}", "messages", list, "add_generation_prompt",
                                  prompts, "tools", "documents");
    *text = NULL;
    rumor_status status = failed || json_object_update(variables, template->special_tokens)
                              ? rumor_out_of_memory(err)
                              : rumor_jinja_render(&template->jinja, variables, text, err);
    json_decref(variables);
    return status;
}

static rumor_status tokenize(const rumor_chat_template *template, const char *text, size_t size,
                             rumor_tokens *out, rumor_error *err) {
    out->count = 0;
    return rumor_tokenizer_encode(template->tokenizer, text, size, out, err);
}

/* In a trial conversation of `count` messages, the special token that follows the answer. */
static rumor_status find_end(rumor_chat_template *template, json_t *trial, size_t count,
                             uint32_t *end, rumor_error *err) {
    enum { MOST_BETWEEN = 2 }; /* Tokens of white space. */
    json_t *text;
    RUMOR_TRY(render(template, trial, count, 1, false, &text, err));
    const char *answer = strstr(json_string_value(text), MARK), *rest = answer ? answer + 1 : "";
    rumor_tokens *tokens = &template->scratch;
    rumor_status status = tokenize(template, rest, strlen(rest), tokens, err);
    json_decref(text);
    RUMOR_TRY(status);
    for (size_t i = 0; i < tokens->count && i <= MOST_BETWEEN; i++) {
        *end = tokens->ids[i];
        if (rumor_tokenizer_is_added(template->tokenizer, *end))
            return RUMOR_OK;
    }
    return rumor_fail(err, RUMOR_BAD_INPUT, "it puts no end token after an answer");
}

static rumor_status build(rumor_chat_template *template, rumor_error *err) {
    RUMOR_TRY(rumor_jinja_parse(template->source, &template->jinja, err));
    json_t *trial = json_pack("[{ssss} {ssss} {ssss}]", "role", "user", "content", "One?", "role",
                              "assistant", "content", "Two.", "role", "user", "content", "Three?");
    rumor_status status = trial ? RUMOR_OK : rumor_out_of_memory(err);
    for (size_t i = 0; status == RUMOR_OK && i < 2; i++)
        status = find_end(template, trial, 2 + i, &template->ends[i], err);
    json_decref(trial);
    return status;
}

rumor_status rumor_chat_template_new(const char *source, json_t *special_tokens,
                                     rumor_tokenizer *tokenizer, rumor_chat_template **out,
                                     rumor_error *err) {
    const char *plain =
        rumor_tokenizer_start(tokenizer) >= 0 ? "{{ bos_token }}" PLAIN_TURNS : PLAIN_TURNS;
    rumor_chat_template *template = *out = calloc(1, sizeof *template);
    if (!template || !(template->source = strdup(source ? source : plain)))
        return rumor_out_of_memory(err);
    template->is_plain = !source;
    template->special_tokens = json_incref(special_tokens);
    template->tokenizer = tokenizer;
    rumor_status status = build(template, err);
    if (status != RUMOR_OK)
        rumor_text_clean(err->message);
    return status;
}

void rumor_chat_template_free(rumor_chat_template *template) {
    if (!template)
        return;
    rumor_jinja_free(&template->jinja);
    json_decref(template->special_tokens);
    free(template->scratch.ids);
    free(template->source);
    free(template);
}

const char *rumor_chat_template_source(const rumor_chat_template *template) {
    return template->source;
}

bool rumor_chat_template_is_plain(const rumor_chat_template *template) {
    return template->is_plain;
}

uint32_t rumor_chat_end_of_turn(const rumor_chat_template *template) {
    return template->ends[0];
}

rumor_status rumor_chat_prompt(rumor_chat_template *template, json_t *messages, rumor_tokens *out,
                               rumor_error *err) {
    json_t *text;
    if (render(template, messages, json_array_size(messages), SIZE_MAX, true, &text, err))
        return rumor_wrap(err, "the chat template");
    rumor_status status =
        tokenize(template, json_string_value(text), json_string_length(text), out, err);
    json_decref(text);
    return status;
}

static size_t common_bytes(const char *a, const char *b) {
    size_t count = 0;
    while (a[count] && a[count] == b[count])
        count++;
    return count;
}

/* Where the answer at `turn` begins in the `whole` text. Some templates write earlier turns
 * otherwise than their prompts, and then it is where another answer would first differ. */
static rumor_status find_start(const rumor_chat_template *template, json_t *messages, size_t turn,
                               const char *whole, size_t *start, rumor_error *err) {
    json_t *text;
    RUMOR_TRY(render(template, messages, turn, SIZE_MAX, true, &text, err));
    *start = common_bytes(whole, json_string_value(text));
    bool is_prefix = *start == json_string_length(text);
    json_decref(text);
    if (is_prefix)
        return RUMOR_OK;
    RUMOR_TRY(render(template, messages, json_array_size(messages), turn, false, &text, err));
    *start = common_bytes(whole, json_string_value(text));
    json_decref(text);
    return RUMOR_OK;
}

static bool is_end(const rumor_chat_template *template, uint32_t id) {
    return id == template->ends[0] || id == template->ends[1];
}

/* Some files close each answer with the end token, which does no harm. */
static rumor_status check_answer(rumor_chat_template *template, const json_t *message,
                                 rumor_error *err) {
    const char *text = json_string_value(json_object_get(message, "content"));
    size_t size = strlen(text);
    while (size > 0 && strchr(" \t\n", text[size - 1]))
        size--;
    RUMOR_TRY(tokenize(template, text, size, &template->scratch, err));
    for (size_t i = 0; i + 1 < template->scratch.count; i++)
        if (is_end(template, template->scratch.ids[i]))
            return rumor_fail(err, RUMOR_BAD_INPUT, "an answer goes on after an end token");
    return RUMOR_OK;
}

static rumor_status mark_turns(rumor_chat_template *template, json_t *messages, const char *whole,
                               size_t most, rumor_tokens *out, rumor_error *err) {
    rumor_tokens *before = &template->scratch;
    RUMOR_TRY(tokenize(template, whole, strlen(whole), out, err));
    size_t at = 0;
    for (size_t turn = 1; turn < json_array_size(messages) && at <= most; turn++) {
        if (!rumor_message_is_learned(json_array_get(messages, turn)))
            continue;
        RUMOR_TRY(check_answer(template, json_array_get(messages, turn), err));
        size_t start;
        RUMOR_TRY(find_start(template, messages, turn, whole, &start, err));
        RUMOR_TRY(tokenize(template, whole, start, before, err));
        while (at < before->count && at < out->count && before->ids[at] == out->ids[at])
            at++;
        for (bool has_ended = false; !has_ended; out->ids[at++] |= RUMOR_LEARNED_TOKEN) {
            if (at == out->count)
                return rumor_fail(err, RUMOR_BAD_INPUT, "an answer gets no end token");
            has_ended = is_end(template, out->ids[at]);
        }
    }
    return RUMOR_OK;
}

rumor_status rumor_chat_encode(rumor_chat_template *template, json_t *messages, size_t most,
                               rumor_tokens *out, rumor_error *err) {
    json_t *text;
    rumor_status status =
        render(template, messages, json_array_size(messages), SIZE_MAX, false, &text, err);
    if (status == RUMOR_OK)
        status = mark_turns(template, messages, json_string_value(text), most, out, err);
    json_decref(text);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "the chat template");
}
