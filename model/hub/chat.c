#include "model/hub/chat.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "model/data/common/text_file.h"

const char *const rumor_hub_chat_files[] = {RUMOR_HUB_TOKENIZER_CONFIG, RUMOR_HUB_SPECIAL_TOKENS,
                                            RUMOR_HUB_CHAT_TEMPLATE, NULL};

typedef struct {
    json_t *settings, *token_map, *special_tokens;
    rumor_text_file file;
} parts;

static void add_by_id(json_t *tokens, const char *name, const rumor_tokenizer *tokenizer,
                      int64_t id) {
    size_t size;
    const char *text = id < 0 ? NULL : rumor_tokenizer_bytes(tokenizer, (uint32_t)id, &size);
    if (text)
        json_object_set_new(tokens, name, json_stringn(text, size));
}

/* A token is its text, or an object with that as its "content". */
static void add_named(json_t *tokens, json_t *settings) {
    const char *name;
    json_t *token;
    json_object_foreach(settings, name, token) {
        json_t *text = json_is_object(token) ? json_object_get(token, "content") : token;
        if (rumor_path_ends_with(name, "_token") && json_is_string(text))
            json_object_set(tokens, name, text);
    }
}

/* Some have a list of templates, by name. */
static const char *source_in(const json_t *settings) {
    const json_t *given = json_object_get(settings, "chat_template");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(given, i), "name"));
        if (name && !strcmp(name, "default"))
            return json_string_value(json_object_get(json_array_get(given, i), "template"));
    }
    return json_string_value(given);
}

static rumor_status read_parts(const char *dir, const rumor_hub_files *files, parts *out,
                               rumor_error *err) {
    if (rumor_hub_find(files, RUMOR_HUB_TOKENIZER_CONFIG) >= 0)
        RUMOR_TRY(rumor_hub_read_json(dir, RUMOR_HUB_TOKENIZER_CONFIG, &out->settings, err));
    if (rumor_hub_find(files, RUMOR_HUB_SPECIAL_TOKENS) >= 0)
        RUMOR_TRY(rumor_hub_read_json(dir, RUMOR_HUB_SPECIAL_TOKENS, &out->token_map, err));
    if (rumor_hub_find(files, RUMOR_HUB_CHAT_TEMPLATE) >= 0) {
        rumor_path path = rumor_path_in(dir, RUMOR_HUB_CHAT_TEMPLATE);
        RUMOR_TRY(rumor_text_file_read(path.text, 1 << 20, &out->file, err));
        RUMOR_TRY(rumor_text_file_decode(&out->file, path.text, err));
    }
    return (out->special_tokens = json_object()) ? RUMOR_OK : rumor_out_of_memory(err);
}

rumor_status rumor_hub_chat_open(const char *dir, const rumor_hub_files *files,
                                 const rumor_hub_config *config, rumor_tokenizer *tokenizer,
                                 rumor_chat_template **out, rumor_error *err) {
    parts p = {0};
    *out = NULL;
    rumor_status status = read_parts(dir, files, &p, err);
    if (status == RUMOR_OK) {
        add_by_id(p.special_tokens, "bos_token", tokenizer, rumor_tokenizer_start(tokenizer));
        add_by_id(p.special_tokens, "eos_token", tokenizer, config->end_of_text);
        add_named(p.special_tokens, p.token_map);
        add_named(p.special_tokens, p.settings);
        const char *source = p.file.bytes ? p.file.bytes : source_in(p.settings);
        status = rumor_chat_template_new(source, p.special_tokens, tokenizer, out, err);
        if (status != RUMOR_OK && source)
            rumor_wrap(err, "cannot use the chat template in %s/%s", dir,
                       p.file.bytes ? RUMOR_HUB_CHAT_TEMPLATE : RUMOR_HUB_TOKENIZER_CONFIG);
        else if (status == RUMOR_BAD_INPUT)
            rumor_error_set(err, status, "%s has neither a chat template nor an end-of-text token",
                            dir);
    }
    json_decref(p.settings);
    json_decref(p.token_map);
    json_decref(p.special_tokens);
    free(p.file.bytes);
    return status;
}
