/* `rumor export`: a language model that stands alone, as a Hugging Face folder or as GGUF. */
#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "model/data/common/text_file.h"
#include "model/hub/export.h"
#include "model/hub/merged/gguf.h"
#include "node/commands/commands.h"
#include "node/commands/trained.h"

typedef struct {
    rumor_trained trained;
    rumor_merged merged;
    rumor_gguf_tokenizer tokenizer;
    rumor_path source; /* The folder that has the configuration and the tokenizer. */
} exporter;

static rumor_status open_model(exporter *e, const char *dir, rumor_error *err) {
    rumor_trained *trained = &e->trained;
    const rumor_node_job *job = &trained->model.job;
    rumor_spec spec;
    RUMOR_TRY(rumor_trained_find(trained, dir, 0, err));
    RUMOR_TRY(rumor_spec_parse(job->terms.model, &spec, err));
    if (!rumor_spec_is_language(&spec))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "export is for language models; %s loads in PyTorch as it is",
                          trained->path.text);
    RUMOR_TRY(rumor_trained_open_base(trained, err));
    rumor_path file = trained->path;
    e->source = trained->pretrained.files.count ? trained->pretrained.dir
                                                : rumor_path_in("", dirname(file.text));
    bool is_tuned_whole = trained->model.tensors && !job->terms.recipe.lora;
    e->merged = (rumor_merged){.find = rumor_trained_tensor, .context = trained};
    if (!is_tuned_whole) {
        RUMOR_TRY(rumor_pretrained_map_weights(&trained->pretrained, err));
        rumor_hub_weights *weights = trained->pretrained.weights;
        e->merged = (rumor_merged){.find = rumor_hub_weights_find,
                                   .context = weights,
                                   .adapters = trained->model.tensors,
                                   .precision = rumor_hub_weights_are_bf16(weights) ? RUMOR_BF16
                                                                                    : RUMOR_FP32};
    }
    size_t vocabulary = spec.transformer.vocab ? spec.transformer.vocab : rumor_job_vocabulary(job);
    return rumor_merged_open(&e->merged, &spec, vocabulary, err);
}

/* The template that `chat` would use, if the model has one or was tuned here without one. */
static const rumor_chat_template *chat_template_of(exporter *e) {
    rumor_pretrained *pretrained = &e->trained.pretrained;
    rumor_error err;
    if (!pretrained->files.count || !pretrained->tokenizer)
        return NULL;
    if (rumor_pretrained_read_chat_template(pretrained, &err) != RUMOR_OK) {
        fprintf(stderr, "rumor: warning: %s\n", err.message);
        return NULL;
    }
    return rumor_chat_template_is_plain(pretrained->chat_template) && !e->trained.model.tensors
               ? NULL
               : pretrained->chat_template;
}

static rumor_status write_gguf(FILE *file, const void *context, rumor_error *err) {
    exporter *e = (exporter *)context;
    return rumor_gguf_write(&e->merged, &e->tokenizer, file, err);
}

static rumor_status export_gguf(exporter *e, const char *to, rumor_error *err) {
    rumor_pretrained *pretrained = &e->trained.pretrained;
    rumor_path path = rumor_path_in(e->source.text, RUMOR_HUB_TOKENIZER);
    if (!pretrained->tokenizer) /* One of bytes, unless there is none. */
        RUMOR_TRY(rumor_tokenizer_open(path.text, &pretrained->tokenizer, err));
    const rumor_chat_template *template = chat_template_of(e);
    char *text;
    RUMOR_TRY(rumor_file_read_text(path.text, RUMOR_MAX_TEXT_BYTES, &text, err));
    e->tokenizer = (rumor_gguf_tokenizer){
        .json = json_loads(text, 0, NULL),
        .chat_template = template ? rumor_chat_template_source(template) : NULL,
        .start = rumor_tokenizer_start(pretrained->tokenizer),
        .end_of_text = pretrained->files.count ? pretrained->config.end_of_text : -1,
        .end_of_turn = template ? (int64_t)rumor_chat_end_of_turn(template) : -1};
    free(text);
    return e->tokenizer.json ? rumor_file_replace(to, NULL, 0666, write_gguf, e, err)
                             : rumor_out_of_memory(err);
}

static rumor_status write_weights(FILE *file, const void *context, rumor_error *err) {
    return rumor_merged_write_safetensors((rumor_merged *)context, file, err);
}

static rumor_status write_text(const char *text, const char *to, const char *name,
                               rumor_error *err) {
    return rumor_file_write(rumor_path_in(to, name).text, text, strlen(text), err);
}

static rumor_status write_json(const json_t *json, const char *to, const char *name,
                               rumor_error *err) {
    char *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    rumor_status status = text ? write_text(text, to, name, err) : rumor_out_of_memory(err);
    free(text);
    return status;
}

/* A base model stops at the end of a text, but one that was tuned to chat ends its turn. */
static rumor_status stop_at(uint32_t end, const exporter *e, const char *to, rumor_error *err) {
    const rumor_hub_config *config = &e->trained.pretrained.config;
    for (size_t i = 0; i < config->end_count; i++)
        if (config->ends[i] == end)
            return RUMOR_OK;
    json_t *settings = NULL;
    if (rumor_path_exists(rumor_path_in(to, RUMOR_HUB_GENERATION_CONFIG).text))
        RUMOR_TRY(rumor_hub_read_json(to, RUMOR_HUB_GENERATION_CONFIG, &settings, err));
    else
        settings = json_object();
    json_t *ends = json_array();
    bool failed = false;
    for (size_t i = 0; i <= config->end_count; i++)
        failed |= json_array_append_new(
                      ends, json_integer(i < config->end_count ? config->ends[i] : end)) != 0;
    failed |= json_object_set_new(settings, "eos_token_id", ends) != 0;
    rumor_status status = failed ? rumor_out_of_memory(err)
                                 : write_json(settings, to, RUMOR_HUB_GENERATION_CONFIG, err);
    json_decref(settings);
    return status;
}

static rumor_status write_config(const exporter *e, const char *to, rumor_error *err) {
    json_t *original;
    RUMOR_TRY(rumor_hub_read_json(e->source.text, RUMOR_HUB_CONFIG, &original, err));
    json_t *config = e->merged.precision == RUMOR_BF16 ? json_incref(original)
                                                       : rumor_hub_export_tuned_config(original);
    rumor_status status = write_json(config, to, RUMOR_HUB_CONFIG, err);
    json_decref(config);
    json_decref(original);
    return status;
}

/* config.json comes last, so that a folder that was cut short is no model. */
static rumor_status export_folder(exporter *e, const char *to, rumor_error *err) {
    static const char *const copied[] = {RUMOR_HUB_TOKENIZER,         RUMOR_HUB_TOKENIZER_CONFIG,
                                         RUMOR_HUB_SPECIAL_TOKENS,    RUMOR_HUB_CHAT_TEMPLATE,
                                         RUMOR_HUB_GENERATION_CONFIG, NULL};
    RUMOR_TRY(rumor_dir_make(to, err));
    RUMOR_TRY(
        rumor_file_replace(rumor_model_path(to).text, NULL, 0666, write_weights, &e->merged, err));
    for (const char *const *name = copied; *name; name++) {
        rumor_path from = rumor_path_in(e->source.text, *name);
        if (rumor_path_exists(from.text))
            RUMOR_TRY(rumor_file_copy(from.text, rumor_path_in(to, *name).text, err));
    }
    const rumor_chat_template *template = chat_template_of(e);
    if (template && rumor_chat_template_is_plain(template))
        RUMOR_TRY(
            write_text(rumor_chat_template_source(template), to, RUMOR_HUB_CHAT_TEMPLATE, err));
    if (template)
        RUMOR_TRY(stop_at(rumor_chat_end_of_turn(template), e, to, err));
    return write_config(e, to, err);
}

static bool is_taken(const char *path) {
    DIR *dir = opendir(path);
    size_t entries = 0;
    while (dir && readdir(dir))
        entries++;
    return dir ? closedir(dir) || entries > 2 : rumor_path_exists(path);
}

static rumor_status export(exporter *e, const rumor_flags *flags, rumor_error *err) {
    const char *to = flags->values[RUMOR_FLAG_TO];
    rumor_settings settings;
    RUMOR_TRY(rumor_settings_read(flags, &settings, err));
    if (!to || strlen(to) > RUMOR_LONGEST_DIR)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "export needs --to: a new folder, or a file whose name ends in .gguf");
    if (is_taken(to))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s exists already; remove it, or give another --to", to);
    RUMOR_TRY(open_model(e, settings.dir, err));
    RUMOR_TRY(rumor_path_ends_with(to, ".gguf") ? export_gguf(e, to, err)
                                                : export_folder(e, to, err));
    fprintf(stderr, "wrote %s, in %s\n", to, rumor_precision_name(e->merged.precision));
    return RUMOR_OK;
}

rumor_status rumor_export(const rumor_flags *flags, rumor_error *err) {
    exporter *e = calloc(1, sizeof *e);
    if (!e)
        return rumor_out_of_memory(err);
    rumor_status status = export(e, flags, err);
    json_decref(e->tokenizer.json);
    rumor_merged_close(&e->merged);
    rumor_trained_close(&e->trained);
    free(e);
    return status;
}
