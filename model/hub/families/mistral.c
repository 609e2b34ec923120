#include "model/hub/families/family.h"

static void read_mistral(rumor_config_reader *r) {
    rumor_read_llama_sizes(
        r, (rumor_llama_defaults){"llama", .context = 131072, .vocabulary = 32000, .kv_heads = 8});
    rumor_read_llama_layers(r, 1e4);
    rumor_setting_require(r, "attention_bias", false);
    rumor_limit_to_window(r);
}

const rumor_hub_family rumor_hub_mistral = {.type = "mistral",
                                            .architecture = "MistralForCausalLM",
                                            .gguf = "llama",
                                            .gguf_interleaves = true,
                                            .read = read_mistral,
                                            .write = rumor_write_llama_layers};
