#include "base/util.h"
#include "model/hub/families/family.h"

/* Version 4 of transformers has rope_theta beside rope_scaling, and 5 has all in rope_parameters.
 */
static void read_rope(rumor_config_reader *r, double usual) {
    const json_t *scaling = rumor_setting(r->json, "rope_scaling");
    bool is_empty = !scaling || (json_is_object(scaling) && !json_object_size(scaling));
    const char *key = is_empty ? "rope_parameters" : "rope_scaling";
    const json_t *rope = rumor_setting(r->json, key);
    if (rope && !json_is_object(rope))
        rumor_setting_refuse(r, key, rope, "an object");
    double theta = rumor_setting_real(r, r->json, "rope_theta", usual);
    RUMOR_SPELL(r, ",rope=%.10g", rumor_setting_real(r, rope, "rope_theta", theta));
    static const char share[] = "partial_rotary_factor";
    if (rumor_setting_real(r, rope, share, rumor_setting_real(r, r->json, share, 1)) != 1)
        rumor_setting_refuse(
            r, share, rumor_setting(rumor_setting(rope, share) ? rope : r->json, share), "1");

    const json_t *type =
        rumor_setting(rope, rumor_setting(rope, "rope_type") ? "rope_type" : "type");
    if (!type || rumor_setting_is_word(type, "default"))
        return;
    if (!rumor_setting_is_word(type, "llama3"))
        rumor_setting_refuse(r, "rope_type", type, "\"default\" or \"llama3\"");
    RUMOR_SPELL(r, ",rope-factor=%.10g", rumor_setting_real(r, rope, "factor", 0));
    RUMOR_SPELL(r, ",rope-low=%.10g", rumor_setting_real(r, rope, "low_freq_factor", 0));
    RUMOR_SPELL(r, ",rope-high=%.10g", rumor_setting_real(r, rope, "high_freq_factor", 0));
    RUMOR_SPELL(r, ",rope-context=%zu",
                rumor_setting_whole_in(r, rope, "original_max_position_embeddings", 0));
}

void rumor_read_llama_layers(rumor_config_reader *r, double theta) {
    const json_t *activation = rumor_setting(r->json, "hidden_act");
    if (activation && !rumor_setting_is_word(activation, "silu") &&
        !rumor_setting_is_word(activation, "swish"))
        rumor_setting_refuse(r, "hidden_act", activation, "\"silu\"");
    rumor_setting_require(r, "mlp_bias", false);
    read_rope(r, theta);
}

void rumor_read_llama_sizes(rumor_config_reader *r, rumor_llama_defaults usual) {
    r->vocabulary = rumor_setting_whole(r, "vocab_size", usual.vocabulary);
    r->context = rumor_setting_whole(r, "max_position_embeddings", usual.context);
    size_t dim = rumor_setting_whole(r, "hidden_size", 0),
           heads = rumor_setting_whole(r, "num_attention_heads", 0);
    bool is_grouped = usual.kv_heads && !json_object_get(r->json, "num_key_value_heads");
    RUMOR_SPELL(r, "%s:layers=%zu,heads=%zu,dim=%zu", usual.spec,
                rumor_setting_whole(r, "num_hidden_layers", 0), heads, dim);
    RUMOR_SPELL(r, ",kv-heads=%zu",
                rumor_setting_whole(r, "num_key_value_heads", is_grouped ? usual.kv_heads : heads));
    RUMOR_SPELL(r, ",head-dim=%zu",
                rumor_setting_whole(r, "head_dim", usual.head_dim ? usual.head_dim : dim / heads));
    RUMOR_SPELL(r, ",mlp=%zu", rumor_setting_whole(r, "intermediate_size", 0));
    RUMOR_SPELL(r, ",epsilon=%.10g", rumor_setting_real(r, r->json, "rms_norm_eps", 1e-6));
    RUMOR_SPELL(r, ",tie=%d", rumor_setting_is_on(r, "tie_word_embeddings", usual.tie));
}

void rumor_limit_to_window(rumor_config_reader *r) {
    if (!json_is_null(json_object_get(r->json, "sliding_window")))
        r->context = rumor_min(r->context, rumor_setting_whole(r, "sliding_window", 4096));
}

static void read_llama(rumor_config_reader *r) {
    rumor_setting_require(r, "attention_bias",
                          false); /* It would give the output's projection one too. */
    rumor_read_llama_sizes(r,
                           (rumor_llama_defaults){"llama", .context = 2048, .vocabulary = 32000});
    rumor_read_llama_layers(r, 1e4);
}

// clang-format off
static json_t *rope_scaling(const rumor_transformer *t) {
    if (!t->rope_context)
        return json_null();
    return json_pack("{ss sf sf sf sI}",
        "rope_type", "llama3",
        "factor", t->rope_factor,
        "low_freq_factor", t->rope_low,
        "high_freq_factor", t->rope_high,
        "original_max_position_embeddings", (json_int_t)t->rope_context);
}
// clang-format on

json_t *rumor_write_llama_layers(const rumor_transformer *t) {
    return json_pack("{ss so}", "hidden_act", "silu", "rope_scaling", rope_scaling(t));
}

const rumor_hub_family rumor_hub_llama = {.type = "llama",
                                          .architecture = "LlamaForCausalLM",
                                          .gguf = "llama",
                                          .gguf_interleaves = true,
                                          .read = read_llama,
                                          .write = rumor_write_llama_layers};
