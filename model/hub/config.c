/* A setting that is missing or null has the default that transformers gives it. Reals are spelt to
 * the ten digits that a canonical spec keeps, so that what is checked is what is kept. */
#include "model/hub/config.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

/* Keeps the first error, so that a run of settings can be read without a check after each. */
typedef struct {
    const json_t *json;
    rumor_error *err;
    bool failed;
    char spec[2 * RUMOR_MODEL_SPEC_SIZE];
    size_t vocabulary, context;
} reader;

#define SPELL(r, ...) rumor_text_append((r)->spec, sizeof(r)->spec, __VA_ARGS__)

static const json_t *setting(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static void refuse(reader *r, const char *key, const json_t *value, const char *expected) {
    if (r->failed)
        return;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    rumor_error_set(r->err, RUMOR_BAD_INPUT, "%s is %.80s, and rumor needs %s", key,
                    text ? text : "missing", expected);
    free(text);
    r->failed = true;
}

/* With a `usual` of 0 the setting must be there. Gives 1 after a failure. */
static size_t whole_in(reader *r, const json_t *object, const char *key, size_t usual) {
    const json_t *value = setting(object, key);
    json_int_t number = value ? json_integer_value(value) : (json_int_t)usual;
    if (number >= 1 && number <= INT32_MAX)
        return (size_t)number;
    refuse(r, key, value, "a whole number above 0");
    return 1;
}

static size_t whole(reader *r, const char *key, size_t usual) {
    return whole_in(r, r->json, key, usual);
}

static double real_in(reader *r, const json_t *object, const char *key, double usual) {
    const json_t *value = setting(object, key);
    double number = value ? json_number_value(value) : usual;
    if (!(number > 0))
        refuse(r, key, value, "a number above 0");
    return number;
}

static bool is_on(reader *r, const char *key, bool usual) {
    const json_t *value = setting(r->json, key);
    if (value && !json_is_boolean(value))
        refuse(r, key, value, "true or false");
    return value ? json_is_true(value) : usual;
}

static void require(reader *r, const char *key, bool wanted) {
    if (is_on(r, key, wanted) != wanted)
        refuse(r, key, setting(r->json, key), wanted ? "true" : "false");
}

static bool is_word(const json_t *value, const char *word) {
    return json_is_string(value) && !strcmp(json_string_value(value), word);
}

static void read_gpt2(reader *r) {
    static const char *const tanh_forms[] = {"gelu_new", "gelu_pytorch_tanh", "gelu_fast",
                                             "gelu_python_tanh", "gelu_accurate"};
    const json_t *activation = setting(r->json, "activation_function");
    bool is_tanh_form = !activation;
    for (size_t i = 0; i < RUMOR_COUNT(tanh_forms); i++)
        is_tanh_form |= is_word(activation, tanh_forms[i]);
    if (!is_tanh_form)
        refuse(r, "activation_function", activation, "\"gelu_new\"");
    require(r, "scale_attn_weights", true);
    require(r, "scale_attn_by_inverse_layer_idx", false);
    require(r, "add_cross_attention", false);

    /* Four sizes also go by the names that other models use, and those win. */
    size_t dim = whole(r, "hidden_size", whole(r, "n_embd", 768));
    r->context = whole(r, "max_position_embeddings", whole(r, "n_positions", 1024));
    r->vocabulary = whole(r, "vocab_size", 50257);
    SPELL(r, "gpt:layers=%zu", whole(r, "num_hidden_layers", whole(r, "n_layer", 12)));
    SPELL(r, ",heads=%zu", whole(r, "num_attention_heads", whole(r, "n_head", 12)));
    SPELL(r, ",dim=%zu,mlp=%zu", dim, whole(r, "n_inner", 4 * dim));
    SPELL(r, ",epsilon=%.10g", real_in(r, r->json, "layer_norm_epsilon", 1e-5));
    SPELL(r, ",tie=%d", is_on(r, "tie_word_embeddings", true));
}

/* Version 4 of transformers has rope_theta beside rope_scaling, and 5 has all in rope_parameters.
 */
static void read_rope(reader *r) {
    const json_t *scaling = setting(r->json, "rope_scaling");
    bool is_empty = !scaling || (json_is_object(scaling) && !json_object_size(scaling));
    const char *key = is_empty ? "rope_parameters" : "rope_scaling";
    const json_t *rope = setting(r->json, key);
    if (rope && !json_is_object(rope))
        refuse(r, key, rope, "an object");
    double theta = real_in(r, r->json, "rope_theta", 10000);
    SPELL(r, ",rope=%.10g", real_in(r, rope, "rope_theta", theta));
    static const char share[] = "partial_rotary_factor";
    if (real_in(r, rope, share, real_in(r, r->json, share, 1)) != 1)
        refuse(r, share, setting(setting(rope, share) ? rope : r->json, share), "1");

    const json_t *type = setting(rope, setting(rope, "rope_type") ? "rope_type" : "type");
    if (!type || is_word(type, "default"))
        return;
    if (!is_word(type, "llama3"))
        refuse(r, "rope_type", type, "\"default\" or \"llama3\"");
    SPELL(r, ",rope-factor=%.10g", real_in(r, rope, "factor", 0));
    SPELL(r, ",rope-low=%.10g", real_in(r, rope, "low_freq_factor", 0));
    SPELL(r, ",rope-high=%.10g", real_in(r, rope, "high_freq_factor", 0));
    SPELL(r, ",rope-context=%zu", whole_in(r, rope, "original_max_position_embeddings", 0));
}

/* Mistral and Qwen2 differ from Llama in their defaults, and in these ways. */
typedef struct {
    const char *type;
    size_t context, kv_heads, vocabulary; /* Defaults. */
    bool qkv_bias;
    enum { NEVER_SLIDES, MAY_SLIDE, SLIDES } window;
} relative;

static const relative relatives[] = {
    {"llama", 2048, 0, 32000, false, NEVER_SLIDES},
    {"mistral", 131072, 8, 32000, false, SLIDES},
    {"qwen2", 32768, 32, 151936, true, MAY_SLIDE},
};

static void read_llama(reader *r, const relative *kind) {
    const json_t *activation = setting(r->json, "hidden_act");
    if (activation && !is_word(activation, "silu") && !is_word(activation, "swish"))
        refuse(r, "hidden_act", activation, "\"silu\"");
    if (!kind->qkv_bias)
        require(r, "attention_bias", false); /* It would give the output's projection one too. */
    require(r, "mlp_bias", false);

    r->vocabulary = whole(r, "vocab_size", kind->vocabulary);
    r->context = whole(r, "max_position_embeddings", kind->context);
    /* A sliding window changes nothing in a sequence that fits in it. */
    bool slides = kind->window == SLIDES ||
                  (kind->window == MAY_SLIDE && is_on(r, "use_sliding_window", false));
    if (slides && !json_is_null(json_object_get(r->json, "sliding_window")))
        r->context = rumor_min(r->context, whole(r, "sliding_window", 4096));

    size_t dim = whole(r, "hidden_size", 0), heads = whole(r, "num_attention_heads", 0);
    bool is_grouped = kind->kv_heads && !json_object_get(r->json, "num_key_value_heads");
    SPELL(r, "llama:layers=%zu,heads=%zu,dim=%zu", whole(r, "num_hidden_layers", 0), heads, dim);
    SPELL(r, ",kv-heads=%zu", whole(r, "num_key_value_heads", is_grouped ? kind->kv_heads : heads));
    SPELL(r, ",head-dim=%zu", whole(r, "head_dim", dim / heads));
    SPELL(r, ",mlp=%zu", whole(r, "intermediate_size", 0));
    SPELL(r, ",epsilon=%.10g", real_in(r, r->json, "rms_norm_eps", 1e-6));
    SPELL(r, ",tie=%d,qkv-bias=%d", is_on(r, "tie_word_embeddings", false), kind->qkv_bias);
    read_rope(r);
}

static void read_model(reader *r) {
    const json_t *type = setting(r->json, "model_type");
    const relative *kind = NULL;
    for (size_t i = 0; i < RUMOR_COUNT(relatives); i++)
        if (is_word(type, relatives[i].type))
            kind = &relatives[i];
    if (kind)
        read_llama(r, kind);
    else if (is_word(type, "gpt2"))
        read_gpt2(r);
    else
        refuse(r, "model_type", type, "gpt2, llama, mistral or qwen2");
    SPELL(r, ",context=%zu,vocab=%zu", r->context, r->vocabulary);

    const json_t *quantization = setting(r->json, "quantization_config");
    if (quantization)
        refuse(r, "quantization_config", quantization, "weights in fp32, fp16 or bf16");
    const json_t *pruned = setting(r->json, "pruned_heads");
    if (json_object_size(pruned))
        refuse(r, "pruned_heads", pruned, "every head");
    require(r, "is_causal", true);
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
    reader r = {.json = json, .err = err};
    read_model(&r);
    if (r.failed)
        return RUMOR_BAD_INPUT;
    *out = (rumor_hub_config){.vocabulary = r.vocabulary, .context = r.context};
    out->begin_of_text = token_of(json_object_get(json, "bos_token_id"), out);
    add_ends(json, out);
    out->end_of_text = out->end_count ? (int64_t)out->ends[0] : -1;
    return rumor_model_canonical(r.spec, out->model, sizeof out->model, err);
}

rumor_status rumor_hub_config_read(const char *dir, const rumor_hub_files *files,
                                   rumor_hub_config *out, rumor_error *err) {
    json_t *json;
    RUMOR_TRY(rumor_hub_read_json(dir, RUMOR_HUB_CONFIG, &json, err));
    rumor_status status = rumor_hub_config_parse(json, out, err);
    json_decref(json);
    if (status != RUMOR_OK)
        return rumor_wrap(err, "%s/%s", dir, RUMOR_HUB_CONFIG);
    if (rumor_hub_find(files, RUMOR_HUB_GENERATION_CONFIG) < 0)
        return RUMOR_OK;
    RUMOR_TRY(rumor_hub_read_json(dir, RUMOR_HUB_GENERATION_CONFIG, &json, err));
    add_ends(json, out);
    json_decref(json);
    return RUMOR_OK;
}
