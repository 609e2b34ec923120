/* model/hub/folder.h: which files of a Hugging Face model's folder count. Any thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum { RUMOR_HUB_MOST_FILES = 128, RUMOR_HUB_NAME_SIZE = 96 };

#define RUMOR_HUB_CONFIG "config.json"
#define RUMOR_HUB_GENERATION_CONFIG "generation_config.json"
#define RUMOR_HUB_PREPROCESSOR "preprocessor_config.json"
#define RUMOR_HUB_TOKENIZER "tokenizer.json"
#define RUMOR_HUB_TOKENIZER_CONFIG "tokenizer_config.json"
#define RUMOR_HUB_SPECIAL_TOKENS "special_tokens_map.json"
#define RUMOR_HUB_CHAT_TEMPLATE "chat_template.jinja"
#define RUMOR_HUB_ADAPTER_CONFIG "adapter_config.json"
#define RUMOR_HUB_ADAPTER_WEIGHTS "adapter_model.safetensors"

typedef enum {
    RUMOR_HUB_FOREIGN,    /* No name that a model's file may have; any path, for one. */
    RUMOR_HUB_DEFINITION, /* The configuration or the tokenizer. */
    RUMOR_HUB_WEIGHTS,    /* A safetensors file, or the index of several. */
    RUMOR_HUB_EXTRA,      /* Has no part in training on plain text, but belongs with the result. */
} rumor_hub_role;

/* `name` may come from a peer. Unless it is foreign, it is safe to make a file of it. */
rumor_hub_role rumor_hub_role_of(const char *name);
uint64_t rumor_hub_largest_file(rumor_hub_role role); /* In bytes. */

typedef struct {
    size_t count;
    char names[RUMOR_HUB_MOST_FILES][RUMOR_HUB_NAME_SIZE];
} rumor_hub_files;

int rumor_hub_find(const rumor_hub_files *files, const char *name); /* The index, or -1. */
/* Refuses a name that is foreign, or one too many. A repeated one is listed once. */
rumor_status rumor_hub_add(rumor_hub_files *files, const char *name, rumor_error *err);

/* Lists the model in `dir`, in a fixed order. If there is none, the error says how to get one. */
rumor_status rumor_hub_list(const char *dir, rumor_hub_files *out, rumor_error *err);

/* A file's JSON object, which the caller owns. The error names the path. */
rumor_status rumor_hub_read_json(const char *dir, const char *name, json_t **out, rumor_error *err);
