#include "model/hub/families/family.h"

static void read_smollm3(rumor_config_reader *r) {
    rumor_read_llama_sizes(r,
                           (rumor_llama_defaults){"smollm3", .context = 32768, .vocabulary = 128256,
                                                  .kv_heads = 4, .tie = true});
    rumor_read_llama_layers(r, 2e6);
    rumor_setting_require(r, "attention_bias", false);
    rumor_setting_require(r, "use_sliding_window", false);
    RUMOR_SPELL(
        r, ",no-rope-every=%zu",
        rumor_setting_period(r, "no_rope_layers", json_integer(0), "no_rope_layer_interval", 4));
}

static json_t *write_smollm3(const rumor_transformer *t) {
    json_t *json = rumor_write_llama_layers(t);
    json_object_set_new(json, "no_rope_layer_interval", json_integer((json_int_t)t->no_rope_every));
    return json;
}

const rumor_hub_family rumor_hub_smollm3 = {.type = "smollm3",
                                            .architecture = "SmolLM3ForCausalLM",
                                            .gguf = "smollm3",
                                            .gguf_interleaves = true,
                                            .read = read_smollm3,
                                            .write = write_smollm3};
