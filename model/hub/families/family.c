#include "model/hub/families/family.h"

#include "base/util.h"

static const rumor_hub_family *const FAMILIES[] = {
    &rumor_hub_gpt2,  &rumor_hub_llama,  &rumor_hub_mistral, &rumor_hub_qwen2,
    &rumor_hub_qwen3, &rumor_hub_gemma3, &rumor_hub_smollm3,
};

void rumor_hub_family_read(rumor_config_reader *r) {
    const json_t *type = rumor_setting(r->json, "model_type");
    char known[192] = "";
    for (size_t i = 0; i < RUMOR_COUNT(FAMILIES); i++) {
        if (rumor_setting_is_word(type, FAMILIES[i]->type)) {
            FAMILIES[i]->read(r);
            return;
        }
        rumor_text_append(known, sizeof known, "%s%s",
                          !i                              ? ""
                          : i + 1 < RUMOR_COUNT(FAMILIES) ? ", "
                                                          : " or ",
                          FAMILIES[i]->type);
    }
    if (rumor_setting_is_word(type, "gemma3"))
        rumor_text_append(known, sizeof known,
                          "; save the text model alone, as a Gemma3ForCausalLM");
    else
        rumor_text_append(known, sizeof known, "; or resnet, for images");
    rumor_setting_refuse(r, "model_type", type, known);
}

const rumor_hub_family *rumor_hub_family_of(const rumor_spec *spec) {
    static const rumor_hub_family *const by_spec[] = {[RUMOR_GPT] = &rumor_hub_gpt2,
                                                      [RUMOR_LLAMA] = &rumor_hub_llama,
                                                      [RUMOR_QWEN3] = &rumor_hub_qwen3,
                                                      [RUMOR_GEMMA3] = &rumor_hub_gemma3,
                                                      [RUMOR_SMOLLM3] = &rumor_hub_smollm3};
    return spec->transformer.qkv_bias ? &rumor_hub_qwen2 : by_spec[spec->family];
}
