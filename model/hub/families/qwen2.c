#include "model/hub/families/family.h"

static void read_qwen2(rumor_config_reader *r) {
    rumor_read_llama_sizes(
        r, (rumor_llama_defaults){"llama", .context = 32768, .vocabulary = 151936, .kv_heads = 32});
    rumor_read_llama_layers(r, 1e4);
    RUMOR_SPELL(r, ",qkv-bias=1");
    if (rumor_setting_is_on(r, "use_sliding_window", false))
        rumor_limit_to_window(r);
}

const rumor_hub_family rumor_hub_qwen2 = {.type = "qwen2",
                                          .architecture = "Qwen2ForCausalLM",
                                          .gguf = "qwen2",
                                          .read = read_qwen2,
                                          .write = rumor_write_llama_layers};
