#include "model/families/architectures.h"

#include <math.h>
#include <stdio.h>

#include "model/layers/layers.h"

enum { CNN_HIDDEN = 128, RESNET_STAGES = 3, RESNET_CHANNELS = 16 };

/* Uniform, with GPT-2's standard deviation of 0.02. */
static const float TRANSFORMER_SPREAD = 0.034641F;

#define SET_PREFIX(plan, ...) snprintf((plan)->prefix, sizeof(plan)->prefix, __VA_ARGS__)

static rumor_flow add_classifier(rumor_plan *plan, const char *name, rumor_flow x, size_t outputs) {
    return rumor_add_dense(
        plan, name, x, (rumor_dense_options){.outputs = outputs, .bias = true, .is_head = true});
}

static rumor_flow add_mlp(rumor_plan *plan, rumor_flow x, const size_t *widths, size_t count,
                          size_t outputs) {
    SET_PREFIX(plan, "layers.");
    for (size_t i = 0;; i++) {
        char name[32];
        snprintf(name, sizeof name, "%zu", i);
        if (i == count)
            return add_classifier(plan, name, x, outputs);
        rumor_dense_options hidden = {.outputs = widths[i], .bias = true, .activation = RUMOR_RELU};
        x = rumor_add_dense(plan, name, x, hidden);
        snprintf(name, sizeof name, "%zu.dropout", i);
        x = rumor_add_dropout(plan, name, x, NULL);
    }
}

static rumor_flow add_cnn(rumor_plan *plan, const rumor_spec *spec, rumor_flow x, size_t outputs) {
    for (size_t i = 0; i < spec->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "convs.%zu", i);
        rumor_convolution shape = {
            .outputs = spec->sizes[i], .size = 3, .stride = 1, .pooled = true};
        x = rumor_add_convolution(plan, name, x, shape);
    }
    x = rumor_add_dropout(plan, "dropout", x, NULL);
    return add_mlp(plan, x, (const size_t[]){CNN_HIDDEN}, 1, outputs);
}

static rumor_flow add_residual_block(rumor_plan *plan, rumor_flow x, size_t channels) {
    rumor_convolution shape = {.outputs = channels, .size = 1, .stride = channels / x.channels};
    rumor_flow shortcut = x;
    if (shape.stride > 1) {
        shortcut = rumor_add_convolution(plan, "downsample.0", rumor_flow_shared(x), shape);
        shortcut = rumor_add_batch_norm(plan, "downsample.1", shortcut, false, NULL);
    } else {
        x = rumor_flow_shared(x);
    }
    rumor_block block = rumor_plan_begin_block(plan);
    shape.size = 3;
    x = rumor_add_convolution(plan, "conv1", x, shape);
    x = rumor_add_batch_norm(plan, "bn1", x, true, NULL);
    shape.stride = 1;
    x = rumor_add_convolution(plan, "conv2", x, shape);
    x = rumor_add_batch_norm(plan, "bn2", x, true, &shortcut);
    rumor_plan_end_block(plan, block);
    return x;
}

/* The network for small images of He et al. (arXiv 1512.03385), under torchvision's names. */
static rumor_flow add_resnet(rumor_plan *plan, size_t depth, rumor_flow x, size_t outputs) {
    rumor_convolution stem = {.outputs = RESNET_CHANNELS, .size = 3, .stride = 1};
    x = rumor_add_convolution(plan, "conv1", x, stem);
    x = rumor_add_batch_norm(plan, "bn1", x, true, NULL);
    for (unsigned stage = 0; stage < RESNET_STAGES; stage++)
        for (unsigned i = 0; i < (depth - 2) / (2 * RESNET_STAGES); i++) {
            SET_PREFIX(plan, "layer%u.%u.", stage + 1, i);
            x = add_residual_block(plan, x, (size_t)RESNET_CHANNELS << stage);
        }
    plan->prefix[0] = '\0';
    x = rumor_add_average(plan, "avgpool", x);
    return add_classifier(plan, "fc", rumor_add_dropout(plan, "dropout", x, NULL), outputs);
}

static rumor_weight add_table(rumor_plan *plan, const char *name, size_t rows, size_t width) {
    rumor_parameter table = {.name = "weight",
                             .rank = 2,
                             .shape = {rows, width},
                             .spread = TRANSFORMER_SPREAD,
                             .role = RUMOR_PLAIN};
    return rumor_plan_weight(plan, name, table);
}

/* Ends a branch: stream + dropout(dense(h)). Its weights start small, since so many add up. */
static rumor_flow add_to_stream(rumor_plan *plan, const char *name, rumor_flow h, rumor_flow stream,
                                rumor_dense_options options, size_t layers) {
    options.outputs = stream.channels;
    options.spread /= sqrtf(2 * (float)layers);
    options.residual = plan->dropout > 0 ? NULL : &stream;
    h = rumor_add_dense(plan, name, h, options);
    return options.residual ? h : rumor_add_dropout(plan, "dropout", h, &stream);
}

static rumor_flow add_language_head(rumor_plan *plan, const rumor_transformer *t, rumor_flow x,
                                    rumor_weight words, size_t vocabulary) {
    plan->prefix[0] = '\0';
    if (!t->tie)
        words = add_table(plan, "lm_head", vocabulary, t->dim);
    return rumor_add_word_head(plan, "lm_head", x, words, vocabulary);
}

static rumor_flow from_channel(rumor_flow x, size_t first) {
    x.values = rumor_buffer_at(x.values, first);
    x.gradient = rumor_buffer_at(x.gradient, first);
    return x;
}

static rumor_flow add_gpt_block(rumor_plan *plan, const rumor_transformer *t, rumor_flow x) {
    const rumor_dense_options linear = {
        .bias = true, .spread = TRANSFORMER_SPREAD, .saved_transposed = true};
    rumor_dense_options qkv = linear, widen = linear;
    qkv.outputs = 3 * t->dim;
    widen.outputs = t->mlp;
    widen.activation = RUMOR_GELU;

    rumor_block block = rumor_plan_begin_block(plan);
    rumor_flow h =
        rumor_add_layer_norm(plan, "ln_1", rumor_flow_shared(x), true, (float)t->epsilon);
    h = rumor_add_dense(plan, "attn.c_attn", h, qkv);
    h = rumor_add_attention(plan, "attn", h, from_channel(h, t->dim), from_channel(h, 2 * t->dim),
                            t);
    x = add_to_stream(plan, "attn.c_proj", h, x, linear, t->layers);
    rumor_plan_end_block(plan, block);

    block = rumor_plan_begin_block(plan);
    h = rumor_add_layer_norm(plan, "ln_2", rumor_flow_shared(x), true, (float)t->epsilon);
    h = rumor_add_dense(plan, "mlp.c_fc", h, widen);
    x = add_to_stream(plan, "mlp.c_proj", h, x, linear, t->layers);
    rumor_plan_end_block(plan, block);
    return x;
}

static rumor_flow add_gpt(rumor_plan *plan, const rumor_transformer *t, rumor_buffer tokens,
                          size_t vocabulary) {
    SET_PREFIX(plan, "transformer.");
    rumor_weight words = add_table(plan, "wte", vocabulary, t->dim);
    rumor_weight places = add_table(plan, "wpe", t->context, t->dim);
    rumor_flow x = rumor_add_embedding(plan, "wte", tokens, words, places, t->dim);
    x = rumor_add_dropout(plan, "drop", x, NULL);
    for (unsigned i = 0; i < t->layers; i++) {
        SET_PREFIX(plan, "transformer.h.%u.", i);
        x = add_gpt_block(plan, t, x);
    }
    SET_PREFIX(plan, "transformer.");
    x = rumor_add_layer_norm(plan, "ln_f", x, true, (float)t->epsilon);
    return add_language_head(plan, t, x, words, vocabulary);
}

static rumor_flow add_projection(rumor_plan *plan, const char *name, rumor_flow x, size_t outputs,
                                 bool bias) {
    return rumor_add_dense(
        plan, name, x,
        (rumor_dense_options){.outputs = outputs, .bias = bias, .spread = TRANSFORMER_SPREAD});
}

static rumor_flow add_llama_block(rumor_plan *plan, const rumor_transformer *t, rumor_flow x,
                                  rumor_buffer angles, bool is_first) {
    const rumor_dense_options linear = {.spread = TRANSFORMER_SPREAD};
    size_t q_width = t->heads * t->head_dim, kv_width = t->kv_heads * t->head_dim;
    float epsilon = (float)t->epsilon;

    rumor_block block = rumor_plan_begin_block(plan);
    rumor_flow h =
        rumor_add_layer_norm(plan, "input_layernorm", rumor_flow_shared(x), false, epsilon);
    rumor_flow q =
        add_projection(plan, "self_attn.q_proj", rumor_flow_shared(h), q_width, t->qkv_bias);
    q = rumor_add_rotation(plan, "self_attn.q_rotary", q, t, angles, is_first);
    rumor_flow k =
        add_projection(plan, "self_attn.k_proj", rumor_flow_shared(h), kv_width, t->qkv_bias);
    k = rumor_add_rotation(plan, "self_attn.k_rotary", k, t, angles, false);
    rumor_flow v = add_projection(plan, "self_attn.v_proj", h, kv_width, t->qkv_bias);
    h = rumor_add_attention(plan, "self_attn", q, k, v, t);
    x = add_to_stream(plan, "self_attn.o_proj", h, x, linear, t->layers);
    rumor_plan_end_block(plan, block);

    block = rumor_plan_begin_block(plan);
    h = rumor_add_layer_norm(plan, "post_attention_layernorm", rumor_flow_shared(x), false,
                             epsilon);
    rumor_flow gate = add_projection(plan, "mlp.gate_proj", rumor_flow_shared(h), t->mlp, false);
    rumor_flow up = add_projection(plan, "mlp.up_proj", h, t->mlp, false);
    h = rumor_add_swiglu(plan, "mlp.act_fn", gate, up);
    x = add_to_stream(plan, "mlp.down_proj", h, x, linear, t->layers);
    rumor_plan_end_block(plan, block);
    return x;
}

static rumor_flow add_llama(rumor_plan *plan, const rumor_transformer *t, rumor_buffer tokens,
                            size_t vocabulary) {
    SET_PREFIX(plan, "model.");
    rumor_buffer angles = rumor_plan_angles(plan, t);
    rumor_weight words = add_table(plan, "embed_tokens", vocabulary, t->dim);
    rumor_flow x =
        rumor_add_embedding(plan, "embed_tokens", tokens, words, (rumor_weight){0}, t->dim);
    for (unsigned i = 0; i < t->layers; i++) {
        SET_PREFIX(plan, "model.layers.%u.", i);
        x = add_llama_block(plan, t, x, angles, i == 0);
    }
    SET_PREFIX(plan, "model.");
    x = rumor_add_layer_norm(plan, "norm", x, false, (float)t->epsilon);
    return add_language_head(plan, t, x, words, vocabulary);
}

rumor_flow rumor_add_model(rumor_plan *plan, const rumor_spec *spec, rumor_flow x, size_t outputs) {
    switch (spec->family) {
    case RUMOR_CNN:
        return add_cnn(plan, spec, x, outputs);
    case RUMOR_RESNET:
        return add_resnet(plan, spec->sizes[0], x, outputs);
    case RUMOR_GPT:
        return add_gpt(plan, &spec->transformer, x.values, outputs);
    case RUMOR_LLAMA:
        return add_llama(plan, &spec->transformer, x.values, outputs);
    default:
        return add_mlp(plan, x, spec->sizes, spec->count, outputs);
    }
}
