#include "model/hub/export.h"

#include <stdbool.h>

#include "model/hub/families/family.h"

/* In the form of version 4 of transformers, which version 5 reads too. */
// clang-format off
static json_t *llama_sizes(const rumor_transformer *t) {
    return json_pack("{sI sI sI sI sI sI sI sf sf}",
        "num_hidden_layers", (json_int_t)t->layers,
        "num_attention_heads", (json_int_t)t->heads,
        "num_key_value_heads", (json_int_t)t->kv_heads,
        "head_dim", (json_int_t)t->head_dim,
        "hidden_size", (json_int_t)t->dim,
        "intermediate_size", (json_int_t)t->mlp,
        "max_position_embeddings", (json_int_t)t->context,
        "rms_norm_eps", t->epsilon,
        "rope_theta", t->rope);
}
// clang-format on

/* Takes both. */
static json_t *merged(json_t *object, json_t *more) {
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *rumor_hub_export_config(const rumor_spec *spec, size_t vocabulary) {
    const rumor_transformer *t = &spec->transformer;
    const rumor_hub_family *family = rumor_hub_family_of(spec);
    json_t *config = json_pack("{ss s[s] sI sb sn sn sn ss}", "model_type", family->type,
                               "architectures", family->architecture, "vocab_size",
                               (json_int_t)(t->vocab ? t->vocab : vocabulary),
                               "tie_word_embeddings", t->tie != 0, "bos_token_id", "eos_token_id",
                               "pad_token_id", "torch_dtype", "float32");
    return merged(spec->family == RUMOR_GPT ? config : merged(config, llama_sizes(t)),
                  family->write(t));
}

/* transformers would round the result to the type that the original's weights had. */
json_t *rumor_hub_export_tuned_config(const json_t *original) {
    json_t *config = json_deep_copy(original);
    json_object_del(config, "dtype");
    return merged(config, json_pack("{ss}", "torch_dtype", "float32"));
}

json_t *rumor_hub_export_adapter_config(const rumor_spec *spec, unsigned rank, const char *base) {
    bool is_gpt = spec->family == RUMOR_GPT;
    json_t *targets = is_gpt ? json_pack("[sss]", "c_attn", "c_proj", "c_fc")
                             : json_pack("[sssssss]", "q_proj", "k_proj", "v_proj", "o_proj",
                                         "gate_proj", "up_proj", "down_proj");
    // clang-format off
    return json_pack("{ss ss so? sI sI sf ss sb sb so}",
        "peft_type", "LORA",
        "task_type", "CAUSAL_LM",
        "base_model_name_or_path", json_string(base), /* null unless it is UTF-8. */
        "r", (json_int_t)rank,
        "lora_alpha", (json_int_t)rank,
        "lora_dropout", 0.0,
        "bias", "none",
        "fan_in_fan_out", is_gpt,
        "inference_mode", true,
        "target_modules", targets);
    // clang-format on
}

/* A byte-level tokenizer spells a byte as its Latin-1 character if that is visible, and the other
 * bytes as U+0100 and on. */
static json_t *byte_vocabulary(void) {
    json_t *vocabulary = json_object();
    for (unsigned byte = 0, stand_in = 0x100; vocabulary && byte < 256; byte++) {
        bool is_visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        unsigned c = is_visible ? byte : stand_in++;
        char narrow[] = {(char)c, 0}, wide[] = {(char)(0xc0 | c >> 6), (char)(0x80 | c % 64), 0};
        vocabulary = merged(vocabulary, json_pack("{si}", c < 0x80 ? narrow : wide, (int)byte));
    }
    return vocabulary;
}

static json_t *byte_level(void) {
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                     "trim_offsets", false, "use_regex", true);
}

json_t *rumor_hub_export_byte_tokenizer(void) {
    return json_pack("{ss s[] sn so sn so s{ss so s[]}}", "version", "1.0", "added_tokens",
                     "normalizer", "pre_tokenizer", byte_level(), "post_processor", "decoder",
                     byte_level(), "model", "type", "BPE", "vocab", byte_vocabulary(), "merges");
}

json_t *rumor_hub_export_byte_tokenizer_config(void) {
    return json_pack("{ss s[ss] sb}", "tokenizer_class", "PreTrainedTokenizerFast",
                     "model_input_names", "input_ids", "attention_mask",
                     "clean_up_tokenization_spaces", false);
}
