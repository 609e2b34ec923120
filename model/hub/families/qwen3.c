#include "model/hub/families/family.h"

static void read_qwen3(rumor_config_reader *r) {
    rumor_read_llama_sizes(r,
                           (rumor_llama_defaults){"qwen3", .context = 32768, .vocabulary = 151936,
                                                  .kv_heads = 32, .head_dim = 128});
    rumor_read_llama_layers(r, 1e4);
    rumor_setting_require(r, "attention_bias", false);
    if (rumor_setting_is_on(r, "use_sliding_window", false))
        rumor_limit_to_window(r);
}

const rumor_hub_family rumor_hub_qwen3 = {.type = "qwen3",
                                          .architecture = "Qwen3ForCausalLM",
                                          .gguf = "qwen3",
                                          .read = read_qwen3,
                                          .write = rumor_write_llama_layers};
