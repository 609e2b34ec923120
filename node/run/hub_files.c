#include "node/run/hub_files.h"

#include <stdlib.h>
#include <string.h>

#include "model/data/common/schema.h"
#include "model/hub/export.h"
#include "model/hub/resnet.h"

static bool holds(const char *path, rumor_span bytes) {
    char *found;
    size_t size;
    bool same =
        rumor_file_read(path, bytes.size + 1, &found, &size, &(rumor_error){0}) == RUMOR_OK &&
        size == bytes.size && !memcmp(found, bytes.data, size);
    free(found);
    return same;
}

/* These are common names, so a different file that has one may be the user's. */
static rumor_status put(rumor_node *node, const char *name, rumor_span bytes, rumor_error *err) {
    rumor_path path = rumor_path_in(node->settings.dir, name);
    if (holds(path.text, bytes))
        return RUMOR_OK;
    RUMOR_TRY(rumor_node_set_aside(node, path.text, err));
    return rumor_file_write(path.text, bytes.data, bytes.size, err);
}

/* Takes `json`. */
static rumor_status put_json(rumor_node *node, const char *name, json_t *json, rumor_error *err) {
    char *text = json ? json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) : NULL;
    json_decref(json);
    rumor_status status =
        text ? put(node, name, rumor_span_of(text), err) : rumor_out_of_memory(err);
    free(text);
    return status;
}

/* A copy and not a link, so that editing it does not spoil the base. */
static rumor_status put_copy(rumor_node *node, const char *base, const char *name,
                             rumor_error *err) {
    char *bytes;
    size_t size, most = rumor_hub_largest_file(rumor_hub_role_of(name));
    RUMOR_TRY(rumor_file_read(rumor_path_in(base, name).text, most, &bytes, &size, err));
    rumor_status status = put(node, name, (rumor_span){bytes, size}, err);
    free(bytes);
    return status;
}

static rumor_status export_new(rumor_node *node, const rumor_spec *spec, rumor_error *err) {
    size_t vocabulary = rumor_job_vocabulary(&node->job);
    RUMOR_TRY(put_json(node, RUMOR_HUB_CONFIG, rumor_hub_export_config(spec, vocabulary), err));
    if (vocabulary != RUMOR_BYTE_VOCABULARY) /* It came from a tokenizer that we never saw. */
        return RUMOR_OK;
    RUMOR_TRY(put_json(node, RUMOR_HUB_TOKENIZER, rumor_hub_export_byte_tokenizer(), err));
    return put_json(node, RUMOR_HUB_TOKENIZER_CONFIG, rumor_hub_export_byte_tokenizer_config(),
                    err);
}

static rumor_status export_tuned(rumor_node *node, const char *base, rumor_error *err) {
    json_t *original;
    RUMOR_TRY(rumor_hub_read_json(base, RUMOR_HUB_CONFIG, &original, err));
    json_t *config = rumor_hub_export_tuned_config(original);
    json_decref(original);
    return put_json(node, RUMOR_HUB_CONFIG, config, err);
}

static rumor_status export_adapters(rumor_node *node, const rumor_spec *spec, const char *base,
                                    rumor_error *err) {
    const char *dir = node->settings.dir;
    rumor_path whole, weights = rumor_path_in(dir, RUMOR_HUB_ADAPTER_WEIGHTS);
    rumor_saved earlier;
    bool is_ours = rumor_model_read(weights.text, &earlier, &(rumor_error){0}) == RUMOR_OK &&
                   !strcmp(earlier.job.text, node->job.text);
    rumor_saved_free(&earlier);
    if (!is_ours)
        RUMOR_TRY(rumor_node_set_aside(node, weights.text, err));
    RUMOR_TRY(rumor_file_link(rumor_model_path(dir).text, weights.text, err));
    json_t *config = rumor_hub_export_adapter_config(
        spec, node->job.terms.recipe.lora, realpath(base, whole.text) ? whole.text : base);
    return put_json(node, RUMOR_HUB_ADAPTER_CONFIG, config, err);
}

/* Takes `json`, which is whole unless memory ran out. */
static rumor_status put_changed(rumor_node *node, const char *name, json_t *json, bool is_whole,
                                rumor_error *err) {
    if (is_whole)
        return put_json(node, name, json, err);
    json_decref(json);
    return rumor_out_of_memory(err);
}

static rumor_status export_resnet(rumor_node *node, const rumor_spec *spec, rumor_error *err) {
    rumor_path base = rumor_base_path(node->settings.dir);
    size_t width, height;
    json_t *json;
    RUMOR_TRY(rumor_job_image_size(spec, node->job.schema, &width, &height, err));
    if (spec->family == RUMOR_TRANSFORMERS_RESNET) {
        RUMOR_TRY(rumor_hub_read_json(base.text, RUMOR_HUB_PREPROCESSOR, &json, err));
        RUMOR_TRY(put_changed(node, RUMOR_HUB_PREPROCESSOR, json,
                              rumor_hub_resnet_tune_preprocessor(json, width), err));
    }
    RUMOR_TRY(rumor_hub_read_json(base.text, RUMOR_HUB_CONFIG, &json, err));
    const rumor_classes *classes = &rumor_data_job(node->data)->classes;
    return put_changed(node, RUMOR_HUB_CONFIG, json,
                       rumor_hub_resnet_tune_config(json, classes, width, height), err);
}

rumor_status rumor_write_hub_files(rumor_node *node, rumor_error *err) {
    const rumor_job_terms *terms = &node->job.terms;
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(terms->model, &spec, err));
    if (rumor_spec_is_pretrained_resnet(&spec))
        return export_resnet(node, &spec, err);
    if (!rumor_spec_is_language(&spec))
        return RUMOR_OK;
    if (!terms->base)
        return export_new(node, &spec, err);
    rumor_path base = rumor_base_path(node->settings.dir);
    for (size_t i = 0; i < terms->base->files.count; i++) {
        const char *name = terms->base->files.names[i];
        if (rumor_hub_role_of(name) != RUMOR_HUB_WEIGHTS && strcmp(name, RUMOR_HUB_CONFIG) != 0)
            RUMOR_TRY(put_copy(node, base.text, name, err));
    }
    const rumor_chat_template *template = node->pretrained.chat_template;
    if (template && rumor_chat_template_is_plain(template))
        RUMOR_TRY(put(node, RUMOR_HUB_CHAT_TEMPLATE,
                      rumor_span_of(rumor_chat_template_source(template)), err));
    return terms->recipe.lora ? export_adapters(node, &spec, base.text, err)
                              : export_tuned(node, base.text, err);
}
