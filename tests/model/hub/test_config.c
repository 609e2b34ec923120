#include <criterion/criterion.h>
#include <string.h>

#include "base/util.h"
#include "model/families/spec.h"
#include "model/hub/config.h"

TestSuite(hub_config, .timeout = 30);

#define LLAMA                                                                                      \
    "'hidden_size':32,'num_attention_heads':4,'num_hidden_layers':2,'intermediate_size':48,"       \
    "'num_key_value_heads':2,'vocab_size':300,'max_position_embeddings':512"

/* `settings` are an object's members, with single quotes. */
static rumor_status parse(const char *settings, rumor_hub_config *out, rumor_error *err) {
    char text[512];
    snprintf(text, sizeof text, "{%s}", settings);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *json = json_loads(text, 0, NULL);
    cr_assert(json, "%s", text);
    rumor_status status = rumor_hub_config_parse(json, out, err);
    json_decref(json);
    return status;
}

static rumor_transformer sizes_of(const char *settings) {
    rumor_hub_config config;
    rumor_spec spec;
    rumor_error err;
    cr_assert_eq(parse(settings, &config, &err), RUMOR_OK, "%s", err.message);
    cr_assert_eq(rumor_spec_parse(config.model, &spec, &err), RUMOR_OK, "%s", err.message);
    return spec.transformer;
}

Test(hub_config, missing_settings_are_those_of_gpt2) {
    rumor_transformer t = sizes_of("'model_type':'gpt2','n_inner':null");
    cr_expect(t.layers == 12 && t.heads == 12 && t.dim == 768 && t.mlp == 3072);
    cr_expect(t.context == 1024 && t.vocab == 50257 && t.tie && t.epsilon == 1e-5);
}

Test(hub_config, rope_is_read_as_versions_4_and_5_write_it) {
    static const char *const forms[] = {
        "'model_type':'llama'," LLAMA ",'rope_theta':5e5,'rope_scaling':{'rope_type':'llama3',"
        "'factor':8,'low_freq_factor':1,'high_freq_factor':4,'original_max_position_embeddings':"
        "64}",
        "'model_type':'llama'," LLAMA
        ",'rope_parameters':{'rope_type':'llama3','rope_theta':500000,"
        "'factor':8,'low_freq_factor':1,'high_freq_factor':4,'original_max_position_embeddings':"
        "64}",
        "'model_type':'llama','rope_scaling':{}," LLAMA
        ",'rope_parameters':{'rope_type':'llama3','rope_theta':500000,"
        "'factor':8,'low_freq_factor':1,'high_freq_factor':4,'original_max_position_embeddings':"
        "64}",
    };
    for (size_t i = 0; i < RUMOR_COUNT(forms); i++) {
        rumor_transformer t = sizes_of(forms[i]);
        cr_expect(t.rope == 5e5 && t.rope_factor == 8 && t.rope_low == 1 && t.rope_high == 4 &&
                      t.rope_context == 64,
                  "form %zu", i);
    }
}

Test(hub_config, a_sliding_window_bounds_the_context) {
    cr_expect_eq(sizes_of("'model_type':'mistral'," LLAMA ",'sliding_window':64").context, 64);
    cr_expect_eq(sizes_of("'model_type':'mistral'," LLAMA ",'sliding_window':null").context, 512);
    cr_expect_eq(sizes_of("'model_type':'qwen2'," LLAMA ",'sliding_window':64").context, 512);
    cr_expect_eq(
        sizes_of("'model_type':'qwen2'," LLAMA ",'sliding_window':64,'use_sliding_window':true")
            .context,
        64);
}

Test(hub_config, another_computation_is_refused_by_its_name) {
    static const char *const cases[][2] = {
        {"'model_type':'bert'", "model_type is \"bert\""},
        {"", "model_type is missing"},
        {"'model_type':'gpt2','activation_function':'gelu'", "activation_function"},
        {"'model_type':'gpt2','scale_attn_weights':false", "scale_attn_weights"},
        {"'model_type':'gpt2','scale_attn_by_inverse_layer_idx':true", "inverse_layer_idx"},
        {"'model_type':'gpt2','add_cross_attention':true", "add_cross_attention"},
        {"'model_type':'gpt2','pruned_heads':{'0':[1]}", "pruned_heads"},
        {"'model_type':'gpt2','n_layer':'6'", "n_layer"},
        {"'model_type':'gpt2','n_head':0", "n_head"},
        {"'model_type':'llama'", "hidden_size is missing"},
        {"'model_type':'llama'," LLAMA ",'hidden_act':'gelu'", "hidden_act"},
        {"'model_type':'llama'," LLAMA ",'attention_bias':true", "attention_bias"},
        {"'model_type':'llama'," LLAMA ",'mlp_bias':true", "mlp_bias"},
        {"'model_type':'llama'," LLAMA ",'partial_rotary_factor':0.5", "partial_rotary_factor"},
        {"'model_type':'llama'," LLAMA ",'rope_scaling':{'type':'linear'}", "is \"linear\""},
        {"'model_type':'llama'," LLAMA ",'rope_parameters':{'rope_type':'yarn'}", "is \"yarn\""},
        {"'model_type':'llama'," LLAMA ",'rope_scaling':{'rope_type':'llama3'}", "factor is miss"},
        {"'model_type':'llama'," LLAMA ",'quantization_config':{}", "quantization_config"},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_hub_config config;
        rumor_error err = {0};
        cr_expect_eq(parse(cases[i][0], &config, &err), RUMOR_BAD_INPUT, "%s", cases[i][0]);
        cr_expect(strstr(err.message, cases[i][1]), "%s: %s", cases[i][1], err.message);
    }
}

Test(hub_config, ends_of_text_outside_the_vocabulary_are_dropped) {
    rumor_hub_config config;
    rumor_error err;
    cr_assert_eq(parse("'model_type':'llama'," LLAMA ",'eos_token_id':[300,7,9,7],"
                       "'bos_token_id':50256",
                       &config, &err),
                 RUMOR_OK);
    cr_expect(config.end_count == 2 && config.ends[0] == 7 && config.ends[1] == 9);
    cr_expect(config.end_of_text == 7 && config.begin_of_text == -1);
}

Test(hub_config, factors_that_differ_only_beyond_a_specs_digits_are_refused) {
    rumor_hub_config config;
    rumor_error err;
    cr_assert_eq(parse("'model_type':'llama'," LLAMA ",'rope_scaling':{'rope_type':'llama3',"
                       "'factor':8,'low_freq_factor':1,'high_freq_factor':1.000000000001,"
                       "'original_max_position_embeddings':64}",
                       &config, &err),
                 RUMOR_BAD_INPUT);
    cr_assert(strstr(err.message, "a larger rope-high"), "%s", err.message);
}
