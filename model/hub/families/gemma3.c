#include "model/hub/families/family.h"

static void forbid(rumor_config_reader *r, const char *key) {
    if (rumor_setting(r->json, key))
        rumor_setting_refuse(r, key, rumor_setting(r->json, key), "null");
}

static bool is_plain(const json_t *rope) {
    return !rumor_setting(rope, "rope_type") ||
           rumor_setting_is_word(rumor_setting(rope, "rope_type"), "default");
}

/* Version 4 of transformers has three settings, and 5 has all in rope_parameters. */
static void read_ropes(rumor_config_reader *r) {
    const json_t *both = rumor_setting(r->json, "rope_parameters"),
                 *scaling = rumor_setting(r->json, "rope_scaling");
    const json_t *full = rumor_setting(both, "full_attention"),
                 *local = rumor_setting(both, "sliding_attention");
    RUMOR_SPELL(r, ",rope=%.10g",
                rumor_setting_real(r, full, "rope_theta",
                                   rumor_setting_real(r, r->json, "rope_theta", 1e6)));
    RUMOR_SPELL(r, ",rope-local=%.10g",
                rumor_setting_real(r, local, "rope_theta",
                                   rumor_setting_real(r, r->json, "rope_local_base_freq", 1e4)));
    if (!is_plain(local))
        rumor_setting_refuse(r, "rope_parameters", local, "plain RoPE in windows");
    scaling = json_object_size(scaling) ? scaling : full;
    if (rumor_setting_is_word(rumor_setting(scaling, "rope_type"), "linear"))
        RUMOR_SPELL(r, ",rope-linear=%.10g", rumor_setting_real(r, scaling, "factor", 0));
    else if (!is_plain(scaling) || rumor_setting(scaling, "factor"))
        rumor_setting_refuse(r, "rope_type", rumor_setting(scaling, "rope_type"),
                             "\"default\" or \"linear\"");
}

static void read_gemma3(rumor_config_reader *r) {
    rumor_read_llama_sizes(r,
                           (rumor_llama_defaults){"gemma3", .context = 131072, .vocabulary = 262208,
                                                  .kv_heads = 4, .head_dim = 256, .tie = true});
    const json_t *activation = rumor_setting(r->json, "hidden_activation");
    if (activation && !rumor_setting_is_word(activation, "gelu_pytorch_tanh"))
        rumor_setting_refuse(r, "hidden_activation", activation, "\"gelu_pytorch_tanh\"");
    rumor_setting_require(r, "attention_bias", false);
    rumor_setting_require(r, "use_bidirectional_attention", false);
    forbid(r, "attn_logit_softcapping");
    forbid(r, "final_logit_softcapping");
    RUMOR_SPELL(r, ",query-scalar=%zu", rumor_setting_whole(r, "query_pre_attn_scalar", 256));
    RUMOR_SPELL(r, ",window=%zu", rumor_setting_whole(r, "sliding_window", 4096));
    RUMOR_SPELL(r, ",full-every=%zu",
                rumor_setting_period(r, "layer_types", json_string("full_attention"),
                                     "sliding_window_pattern", 6));
    read_ropes(r);
}

// clang-format off
static json_t *write_gemma3(const rumor_transformer *t) {
    return json_pack("{sI sI sI sf s{ss sf}}",
        "query_pre_attn_scalar", (json_int_t)(t->query_scalar ? t->query_scalar : t->head_dim),
        "sliding_window", (json_int_t)(t->window ? t->window : t->context),
        "sliding_window_pattern", (json_int_t)t->full_every,
        "rope_local_base_freq", t->rope_local,
        "rope_scaling", "rope_type", "linear", "factor", t->rope_linear);
}
// clang-format on

const rumor_hub_family rumor_hub_gemma3 = {.type = "gemma3_text",
                                           .architecture = "Gemma3ForCausalLM",
                                           .gguf = "gemma3",
                                           .read = read_gemma3,
                                           .write = write_gemma3};
