#include "model/data/text/chat/records.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define MISFIT(...) rumor_fail(err, RUMOR_BAD_INPUT, __VA_ARGS__)

/* OpenAI's, and ShareGPT's. */
static const char *const LISTS[] = {"messages", "conversations", "conversation"};

/* The question and the answer. Alpaca's come first, and then Dolly's. */
static const char *const EXCHANGES[][2] = {
    {"instruction", "output"}, {"instruction", "response"}, {"prompt", "completion"},
    {"prompt", "response"},    {"question", "answer"},      {"question", "response"},
    {"input", "output"},
};

/* What more a question may come with. */
static const char *const SUPPLEMENTS[] = {"input", "context"};

static const char *const ROLES[][2] = {
    {"system", "system"},     {"developer", "system"}, {"user", "user"},
    {"human", "user"},        {"gpt", "assistant"},    {"assistant", "assistant"},
    {"chatgpt", "assistant"}, {"bot", "assistant"},    {"model", "assistant"},
};

const char *rumor_message_role(const json_t *message) {
    return json_string_value(json_object_get(message, "role"));
}

bool rumor_message_is_learned(const json_t *message) {
    return !strcmp(rumor_message_role(message), "assistant") && !json_object_get(message, "weight");
}

/* A table's column names often have capitals. */
static const json_t *field(const json_t *object, const char *name) {
    const char *key;
    json_t *value, *found = json_object_get(object, name);
    json_object_foreach((json_t *)object, key, value) {
        if (!found && strcasecmp(key, name) == 0)
            found = value;
    }
    return found;
}

static const json_t *either(const json_t *object, const char *key, const char *other) {
    return field(object, field(object, key) ? key : other);
}

static const json_t *list_in(const json_t *record) {
    const json_t *list = json_is_object(json_array_get(record, 0)) ? record : NULL;
    for (size_t i = 0; !list && i < RUMOR_COUNT(LISTS); i++)
        list = field(record, LISTS[i]);
    return list;
}

static const char *const *exchange_in(const json_t *record) {
    for (size_t i = 0; i < RUMOR_COUNT(EXCHANGES); i++)
        if (field(record, EXCHANGES[i][0]) && field(record, EXCHANGES[i][1]))
            return EXCHANGES[i];
    return NULL;
}

bool rumor_record_is_conversation(const json_t *record) {
    if (json_is_array(record))
        return json_is_string(either(json_array_get(record, 0), "role", "from"));
    return json_is_array(list_in(record)) || exchange_in(record);
}

static bool is_blank(const json_t *text) {
    const char *start = json_string_value(text);
    return !text || json_is_null(text) || (start && !start[strspn(start, " \t\r\n")]);
}

/* Spreadsheets leave numbers where an answer is one. */
static rumor_status write_text(FILE *out, const json_t *content, rumor_error *err) {
    if (json_is_number(content)) {
        fprintf(out, "%.15g", json_number_value(content));
        return RUMOR_OK;
    }
    if (!json_is_string(content) && !json_is_array(content))
        return MISFIT("a message has no text");
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_object_get(json_array_get(content, i), "text");
        if (!json_is_string(part))
            return MISFIT("a message has a part that is not text");
        RUMOR_TRY(write_text(out, part, err));
    }
    const char *text = json_string_value(content);
    for (size_t i = 0; i < json_string_length(content); i++)
        if (text[i] && (text[i] != '\r' || text[i + 1] != '\n'))
            fputc(text[i], out);
    return RUMOR_OK;
}

static rumor_status add_message(json_t *messages, const char *role, const json_t *content,
                                const json_t *const *more, rumor_error *err) {
    if (json_array_size(messages) == RUMOR_MOST_MESSAGES)
        return MISFIT("it has more than the limit of %d messages", RUMOR_MOST_MESSAGES);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return rumor_out_of_memory(err);
    rumor_status status = write_text(out, content, err);
    for (; status == RUMOR_OK && more && *more; more++) {
        fputs("\n\n", out);
        status = write_text(out, *more, err);
    }
    if (fclose(out) ||
        json_array_append_new(messages, json_pack("{ss ss}", "role", role, "content", text)))
        status = rumor_out_of_memory(err);
    free(text);
    return status;
}

static rumor_status add_turn(json_t *messages, const json_t *turn, rumor_error *err) {
    const char *speaker = json_string_value(either(turn, "role", "from")), *role = NULL;
    for (size_t i = 0; speaker && i < RUMOR_COUNT(ROLES); i++)
        role = strcasecmp(speaker, ROLES[i][0]) ? role : ROLES[i][1];
    if (!role)
        return speaker ? MISFIT("the role '%.40s' is not system, user or assistant", speaker)
                       : MISFIT("a message has no role");
    if (json_array_size(field(turn, "tool_calls")) ||
        json_object_size(field(turn, "function_call")))
        return MISFIT("it calls a tool");
    RUMOR_TRY(add_message(messages, role, either(turn, "content", "value"), NULL, err));
    json_t *added = json_array_get(messages, json_array_size(messages) - 1);
    const json_t *weight = field(turn, "weight");
    bool is_skipped = (json_is_number(weight) && json_number_value(weight) == 0) ||
                      is_blank(json_object_get(added, "content"));
    return is_skipped && json_object_set_new(added, "weight", json_integer(0))
               ? rumor_out_of_memory(err)
               : RUMOR_OK;
}

static rumor_status add_turns(json_t *messages, const json_t *list, rumor_error *err) {
    for (size_t i = 0; i < json_array_size(list); i++)
        RUMOR_TRY(add_turn(messages, json_array_get(list, i), err));
    return RUMOR_OK;
}

/* TRL's prompts and completions may be lists of messages. LLaMA-Factory's "history" has pairs. */
static rumor_status add_exchange(json_t *messages, const json_t *record, const char *const *fields,
                                 rumor_error *err) {
    const json_t *history = field(record, "history");
    for (size_t i = 0; i < 2 * json_array_size(history); i++)
        RUMOR_TRY(add_message(messages, i % 2 ? "assistant" : "user",
                              json_array_get(json_array_get(history, i / 2), i % 2), NULL, err));
    const json_t *question = field(record, fields[0]);
    const json_t *answer = field(record, fields[1]);
    const json_t *more[RUMOR_COUNT(SUPPLEMENTS) + 1] = {0};
    for (size_t i = 0, count = 0; i < RUMOR_COUNT(SUPPLEMENTS); i++) {
        const json_t *given = field(record, SUPPLEMENTS[i]);
        if (given != question && !is_blank(given))
            more[count++] = given;
    }
    RUMOR_TRY(json_is_array(question) ? add_turns(messages, question, err)
                                      : add_message(messages, "user", question, more, err));
    if (is_blank(answer))
        return MISFIT("its '%s' is empty", fields[1]);
    return json_is_array(answer) ? add_turns(messages, answer, err)
                                 : add_message(messages, "assistant", answer, NULL, err);
}

static rumor_status fill(json_t *messages, const json_t *record, rumor_error *err) {
    const json_t *list = list_in(record), *system = either(record, "system", "system_prompt");
    const char *const *fields = exchange_in(record);
    if (!json_is_array(list) && !fields)
        return MISFIT("it is no conversation");
    if (!is_blank(system))
        RUMOR_TRY(add_message(messages, "system", system, NULL, err));
    RUMOR_TRY(json_is_array(list) ? add_turns(messages, list, err)
                                  : add_exchange(messages, record, fields, err));
    size_t count = json_array_size(messages);
    while (count > 0 && !rumor_message_is_learned(json_array_get(messages, count - 1)))
        json_array_remove(messages, --count);
    return count > 1 ? RUMOR_OK : MISFIT("it has no question with an answer to learn");
}

rumor_status rumor_record_read(const json_t *record, json_t **messages, rumor_error *err) {
    *messages = json_array();
    rumor_status status = *messages ? fill(*messages, record, err) : rumor_out_of_memory(err);
    if (status != RUMOR_OK) {
        json_decref(*messages);
        *messages = NULL;
    }
    return status;
}
