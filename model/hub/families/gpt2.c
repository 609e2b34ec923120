#include "base/util.h"
#include "model/hub/families/family.h"

static void read_gpt2(rumor_config_reader *r) {
    static const char *const tanh_forms[] = {"gelu_new", "gelu_pytorch_tanh", "gelu_fast",
                                             "gelu_python_tanh", "gelu_accurate"};
    const json_t *activation = rumor_setting(r->json, "activation_function");
    bool is_tanh_form = !activation;
    for (size_t i = 0; i < RUMOR_COUNT(tanh_forms); i++)
        is_tanh_form |= rumor_setting_is_word(activation, tanh_forms[i]);
    if (!is_tanh_form)
        rumor_setting_refuse(r, "activation_function", activation, "\"gelu_new\"");
    rumor_setting_require(r, "scale_attn_weights", true);
    rumor_setting_require(r, "scale_attn_by_inverse_layer_idx", false);
    rumor_setting_require(r, "add_cross_attention", false);

    /* Four sizes also go by the names that other models use, and those win. */
    size_t dim = rumor_setting_whole(r, "hidden_size", rumor_setting_whole(r, "n_embd", 768));
    r->context = rumor_setting_whole(r, "max_position_embeddings",
                                     rumor_setting_whole(r, "n_positions", 1024));
    r->vocabulary = rumor_setting_whole(r, "vocab_size", 50257);
    RUMOR_SPELL(r, "gpt:layers=%zu",
                rumor_setting_whole(r, "num_hidden_layers", rumor_setting_whole(r, "n_layer", 12)));
    RUMOR_SPELL(
        r, ",heads=%zu",
        rumor_setting_whole(r, "num_attention_heads", rumor_setting_whole(r, "n_head", 12)));
    RUMOR_SPELL(r, ",dim=%zu,mlp=%zu", dim, rumor_setting_whole(r, "n_inner", 4 * dim));
    RUMOR_SPELL(r, ",epsilon=%.10g", rumor_setting_real(r, r->json, "layer_norm_epsilon", 1e-5));
    RUMOR_SPELL(r, ",tie=%d", rumor_setting_is_on(r, "tie_word_embeddings", true));
}

// clang-format off
static json_t *write_gpt2(const rumor_transformer *t) {
    return json_pack("{ss sI sI sI sI sI sf sf sf sf}",
        "activation_function", "gelu_new",
        "n_layer", (json_int_t)t->layers,
        "n_head", (json_int_t)t->heads,
        "n_embd", (json_int_t)t->dim,
        "n_inner", (json_int_t)t->mlp,
        "n_positions", (json_int_t)t->context,
        "layer_norm_epsilon", t->epsilon,
        "attn_pdrop", 0.0, "embd_pdrop", 0.0, "resid_pdrop", 0.0);
}
// clang-format on

const rumor_hub_family rumor_hub_gpt2 = {.type = "gpt2",
                                         .architecture = "GPT2LMHeadModel",
                                         .gguf = "gpt2",
                                         .read = read_gpt2,
                                         .write = write_gpt2};
