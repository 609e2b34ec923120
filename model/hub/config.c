#include "model/hub/config.h"

#include "base/util.h"
#include "model/hub/families/family.h"
#include "model/hub/resnet.h"

static void read_model(rumor_config_reader *r) {
    rumor_hub_family_read(r);
    RUMOR_SPELL(r, ",context=%zu,vocab=%zu", r->context, r->vocabulary);

    const json_t *quantization = rumor_setting(r->json, "quantization_config");
    if (quantization)
        rumor_setting_refuse(r, "quantization_config", quantization,
                             "weights in fp32, fp16 or bf16");
    const json_t *pruned = rumor_setting(r->json, "pruned_heads");
    if (json_object_size(pruned))
        rumor_setting_refuse(r, "pruned_heads", pruned, "every head");
    rumor_setting_require(r, "is_causal", true);
}

/* Small models often keep GPT-2's 50256, which they can never produce. */
static int64_t token_of(const json_t *value, const rumor_hub_config *config) {
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    return id >= 0 && (size_t)id < config->vocabulary ? id : -1;
}

static void add_ends(const json_t *json, rumor_hub_config *config) {
    const json_t *ends = json_object_get(json, "eos_token_id");
    for (size_t i = 0; i < rumor_max(1, json_array_size(ends)); i++) {
        int64_t id = token_of(json_is_array(ends) ? json_array_get(ends, i) : ends, config);
        bool is_new = id >= 0;
        for (size_t k = 0; k < config->end_count; k++)
            is_new &= config->ends[k] != id;
        if (is_new && config->end_count < RUMOR_HUB_MOST_ENDS)
            config->ends[config->end_count++] = (uint32_t)id;
    }
}

rumor_status rumor_hub_config_parse(const json_t *json, rumor_hub_config *out, rumor_error *err) {
    rumor_config_reader r = {.json = json, .err = err};
    read_model(&r);
    if (r.failed)
        return RUMOR_BAD_INPUT;
    *out = (rumor_hub_config){.vocabulary = r.vocabulary, .context = r.context};
    out->begin_of_text = token_of(json_object_get(json, "bos_token_id"), out);
    add_ends(json, out);
    out->end_of_text = out->end_count ? (int64_t)out->ends[0] : -1;
    return rumor_model_canonical(r.spec, out->model, sizeof out->model, err);
}

static rumor_status read_resnet(const char *dir, const json_t *json, rumor_hub_config *out,
                                rumor_error *err) {
    rumor_spec spec;
    *out = (rumor_hub_config){.begin_of_text = -1, .end_of_text = -1};
    if (rumor_hub_resnet_read(json, &spec, &out->images, err) != RUMOR_OK)
        return rumor_wrap(err, "%s/%s", dir, RUMOR_HUB_CONFIG);
    if (spec.family == RUMOR_TRANSFORMERS_RESNET) {
        json_t *preprocessor;
        RUMOR_TRY(rumor_hub_read_json(dir, RUMOR_HUB_PREPROCESSOR, &preprocessor, err));
        rumor_status status =
            rumor_hub_resnet_read_preprocessor(preprocessor, &spec, &out->images, err);
        json_decref(preprocessor);
        if (status != RUMOR_OK)
            return rumor_wrap(err, "%s/%s", dir, RUMOR_HUB_PREPROCESSOR);
    }
    char text[RUMOR_MODEL_SPEC_SIZE];
    rumor_spec_format(&spec, text, sizeof text);
    return rumor_model_canonical(text, out->model, sizeof out->model, err);
}

rumor_status rumor_hub_config_read(const char *dir, const rumor_hub_files *files,
                                   rumor_hub_config *out, rumor_error *err) {
    json_t *json;
    RUMOR_TRY(rumor_hub_read_json(dir, RUMOR_HUB_CONFIG, &json, err));
    bool is_visual = rumor_hub_is_timm(json) || rumor_hub_is_transformers_resnet(json);
    rumor_status status =
        is_visual ? read_resnet(dir, json, out, err) : rumor_hub_config_parse(json, out, err);
    json_decref(json);
    if (is_visual)
        return status;
    if (status != RUMOR_OK)
        return rumor_wrap(err, "%s/%s", dir, RUMOR_HUB_CONFIG);
    if (rumor_hub_find(files, RUMOR_HUB_GENERATION_CONFIG) < 0)
        return RUMOR_OK;
    RUMOR_TRY(rumor_hub_read_json(dir, RUMOR_HUB_GENERATION_CONFIG, &json, err));
    add_ends(json, out);
    json_decref(json);
    return RUMOR_OK;
}
