#include "model/families/architectures.h"

#include <math.h>
#include <stdio.h>

#include "model/layers/layers.h"

enum { CNN_HIDDEN = 128, RESNET_STAGES = 3, RESNET_CHANNELS = 16 };

/* Uniform, with GPT-2's standard deviation of 0.02. */
static const float TRANSFORMER_SPREAD = 0.034641F;

#define SET_PREFIX(graph, ...) snprintf((graph)->prefix, sizeof(graph)->prefix, __VA_ARGS__)

static rumor_activations add_classifier(rumor_graph *graph, const char *name, rumor_activations x,
                                        size_t outputs) {
    return rumor_add_dense(
        graph, name, x, (rumor_dense_options){.outputs = outputs, .bias = true, .is_head = true});
}

static rumor_activations add_mlp(rumor_graph *graph, rumor_activations x, const size_t *widths,
                                 size_t count, size_t outputs) {
    SET_PREFIX(graph, "layers.");
    for (size_t i = 0;; i++) {
        char name[32];
        snprintf(name, sizeof name, "%zu", i);
        if (i == count)
            return add_classifier(graph, name, x, outputs);
        rumor_dense_options hidden = {.outputs = widths[i], .bias = true, .activation = RUMOR_RELU};
        x = rumor_add_dense(graph, name, x, hidden);
        snprintf(name, sizeof name, "%zu.dropout", i);
        x = rumor_add_dropout(graph, name, x, NULL);
    }
}

static rumor_activations add_cnn(rumor_graph *graph, const rumor_spec *spec, rumor_activations x,
                                 size_t outputs) {
    for (size_t i = 0; i < spec->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "convs.%zu", i);
        rumor_convolution shape = {
            .outputs = spec->sizes[i], .size = 3, .stride = 1, .pooled = true};
        x = rumor_add_convolution(graph, name, x, shape);
    }
    x = rumor_add_dropout(graph, "dropout", x, NULL);
    return add_mlp(graph, x, (const size_t[]){CNN_HIDDEN}, 1, outputs);
}

static rumor_activations add_residual_block(rumor_graph *graph, rumor_activations x,
                                            size_t channels) {
    rumor_convolution shape = {.outputs = channels, .size = 1, .stride = channels / x.channels};
    rumor_activations shortcut = x;
    if (shape.stride > 1) {
        shortcut = rumor_add_convolution(graph, "downsample.0", rumor_activations_shared(x), shape);
        shortcut = rumor_add_batch_norm(graph, "downsample.1", shortcut, false, NULL);
    } else {
        x = rumor_activations_shared(x);
    }
    rumor_block block = rumor_graph_begin_block(graph);
    shape.size = 3;
    x = rumor_add_convolution(graph, "conv1", x, shape);
    x = rumor_add_batch_norm(graph, "bn1", x, true, NULL);
    shape.stride = 1;
    x = rumor_add_convolution(graph, "conv2", x, shape);
    x = rumor_add_batch_norm(graph, "bn2", x, true, &shortcut);
    rumor_graph_end_block(graph, block);
    return x;
}

/* The network for small images of He et al. (arXiv 1512.03385), under torchvision's names. */
static rumor_activations add_resnet(rumor_graph *graph, size_t depth, rumor_activations x,
                                    size_t outputs) {
    rumor_convolution stem = {.outputs = RESNET_CHANNELS, .size = 3, .stride = 1};
    x = rumor_add_convolution(graph, "conv1", x, stem);
    x = rumor_add_batch_norm(graph, "bn1", x, true, NULL);
    for (unsigned stage = 0; stage < RESNET_STAGES; stage++)
        for (unsigned i = 0; i < (depth - 2) / (2 * RESNET_STAGES); i++) {
            SET_PREFIX(graph, "layer%u.%u.", stage + 1, i);
            x = add_residual_block(graph, x, (size_t)RESNET_CHANNELS << stage);
        }
    graph->prefix[0] = '\0';
    x = rumor_add_average(graph, "avgpool", x);
    return add_classifier(graph, "fc", rumor_add_dropout(graph, "dropout", x, NULL), outputs);
}

static rumor_weight add_table(rumor_graph *graph, const char *name, size_t rows, size_t width) {
    rumor_parameter table = {.name = "weight",
                             .rank = 2,
                             .shape = {rows, width},
                             .spread = TRANSFORMER_SPREAD,
                             .role = RUMOR_PLAIN};
    return rumor_graph_weight(graph, name, table);
}

/* Ends a branch: stream + dropout(dense(h)). Its weights start small, since so many add up. */
static rumor_activations add_to_stream(rumor_graph *graph, const char *name, rumor_activations h,
                                       rumor_activations stream, rumor_dense_options options,
                                       size_t layers) {
    options.outputs = stream.channels;
    options.spread /= sqrtf(2 * (float)layers);
    options.residual = graph->dropout > 0 ? NULL : &stream;
    h = rumor_add_dense(graph, name, h, options);
    return options.residual ? h : rumor_add_dropout(graph, "dropout", h, &stream);
}

static rumor_activations add_language_head(rumor_graph *graph, const rumor_transformer *t,
                                           rumor_activations x, rumor_weight words,
                                           size_t vocabulary) {
    graph->prefix[0] = '\0';
    if (!t->tie)
        words = add_table(graph, "lm_head", vocabulary, t->dim);
    return rumor_add_word_head(graph, "lm_head", x, words, vocabulary);
}

static rumor_activations from_channel(rumor_activations x, size_t first) {
    x.values = rumor_buffer_at(x.values, first);
    x.gradient = rumor_buffer_at(x.gradient, first);
    return x;
}

static rumor_activations add_gpt_block(rumor_graph *graph, const rumor_transformer *t,
                                       rumor_activations x) {
    const rumor_dense_options linear = {
        .bias = true, .spread = TRANSFORMER_SPREAD, .saved_transposed = true};
    rumor_dense_options qkv = linear, widen = linear;
    qkv.outputs = 3 * t->dim;
    widen.outputs = t->mlp;
    widen.activation = RUMOR_GELU;

    rumor_block block = rumor_graph_begin_block(graph);
    rumor_activations h =
        rumor_add_layer_norm(graph, "ln_1", rumor_activations_shared(x), true, (float)t->epsilon);
    h = rumor_add_dense(graph, "attn.c_attn", h, qkv);
    h = rumor_add_attention(graph, "attn", h, from_channel(h, t->dim), from_channel(h, 2 * t->dim),
                            t);
    x = add_to_stream(graph, "attn.c_proj", h, x, linear, t->layers);
    rumor_graph_end_block(graph, block);

    block = rumor_graph_begin_block(graph);
    h = rumor_add_layer_norm(graph, "ln_2", rumor_activations_shared(x), true, (float)t->epsilon);
    h = rumor_add_dense(graph, "mlp.c_fc", h, widen);
    x = add_to_stream(graph, "mlp.c_proj", h, x, linear, t->layers);
    rumor_graph_end_block(graph, block);
    return x;
}

static rumor_activations add_gpt(rumor_graph *graph, const rumor_transformer *t,
                                 rumor_buffer tokens, size_t vocabulary) {
    SET_PREFIX(graph, "transformer.");
    rumor_weight words = add_table(graph, "wte", vocabulary, t->dim);
    rumor_weight places = add_table(graph, "wpe", t->context, t->dim);
    rumor_activations x = rumor_add_embedding(graph, "wte", tokens, words, places, t->dim);
    x = rumor_add_dropout(graph, "drop", x, NULL);
    for (unsigned i = 0; i < t->layers; i++) {
        SET_PREFIX(graph, "transformer.h.%u.", i);
        x = add_gpt_block(graph, t, x);
    }
    SET_PREFIX(graph, "transformer.");
    x = rumor_add_layer_norm(graph, "ln_f", x, true, (float)t->epsilon);
    return add_language_head(graph, t, x, words, vocabulary);
}

static rumor_activations add_projection(rumor_graph *graph, const char *name, rumor_activations x,
                                        size_t outputs, bool bias) {
    return rumor_add_dense(
        graph, name, x,
        (rumor_dense_options){.outputs = outputs, .bias = bias, .spread = TRANSFORMER_SPREAD});
}

static rumor_activations add_llama_block(rumor_graph *graph, const rumor_transformer *t,
                                         rumor_activations x, rumor_buffer angles, bool is_first) {
    const rumor_dense_options linear = {.spread = TRANSFORMER_SPREAD};
    size_t q_width = t->heads * t->head_dim, kv_width = t->kv_heads * t->head_dim;
    float epsilon = (float)t->epsilon;

    rumor_block block = rumor_graph_begin_block(graph);
    rumor_activations h =
        rumor_add_layer_norm(graph, "input_layernorm", rumor_activations_shared(x), false, epsilon);
    rumor_activations q = add_projection(graph, "self_attn.q_proj", rumor_activations_shared(h),
                                         q_width, t->qkv_bias);
    q = rumor_add_rotation(graph, "self_attn.q_rotary", q, t, angles, is_first);
    rumor_activations k = add_projection(graph, "self_attn.k_proj", rumor_activations_shared(h),
                                         kv_width, t->qkv_bias);
    k = rumor_add_rotation(graph, "self_attn.k_rotary", k, t, angles, false);
    rumor_activations v = add_projection(graph, "self_attn.v_proj", h, kv_width, t->qkv_bias);
    h = rumor_add_attention(graph, "self_attn", q, k, v, t);
    x = add_to_stream(graph, "self_attn.o_proj", h, x, linear, t->layers);
    rumor_graph_end_block(graph, block);

    block = rumor_graph_begin_block(graph);
    h = rumor_add_layer_norm(graph, "post_attention_layernorm", rumor_activations_shared(x), false,
                             epsilon);
    rumor_activations gate =
        add_projection(graph, "mlp.gate_proj", rumor_activations_shared(h), t->mlp, false);
    rumor_activations up = add_projection(graph, "mlp.up_proj", h, t->mlp, false);
    h = rumor_add_swiglu(graph, "mlp.act_fn", gate, up);
    x = add_to_stream(graph, "mlp.down_proj", h, x, linear, t->layers);
    rumor_graph_end_block(graph, block);
    return x;
}

static rumor_activations add_llama(rumor_graph *graph, const rumor_transformer *t,
                                   rumor_buffer tokens, size_t vocabulary) {
    SET_PREFIX(graph, "model.");
    rumor_buffer angles = rumor_graph_angles(graph, t);
    rumor_weight words = add_table(graph, "embed_tokens", vocabulary, t->dim);
    rumor_activations x =
        rumor_add_embedding(graph, "embed_tokens", tokens, words, (rumor_weight){0}, t->dim);
    for (unsigned i = 0; i < t->layers; i++) {
        SET_PREFIX(graph, "model.layers.%u.", i);
        x = add_llama_block(graph, t, x, angles, i == 0);
    }
    SET_PREFIX(graph, "model.");
    x = rumor_add_layer_norm(graph, "norm", x, false, (float)t->epsilon);
    return add_language_head(graph, t, x, words, vocabulary);
}

rumor_activations rumor_add_model(rumor_graph *graph, const rumor_spec *spec, rumor_activations x,
                                  size_t outputs) {
    switch (spec->family) {
    case RUMOR_CNN:
        return add_cnn(graph, spec, x, outputs);
    case RUMOR_RESNET:
        return add_resnet(graph, spec->sizes[0], x, outputs);
    case RUMOR_GPT:
        return add_gpt(graph, &spec->transformer, x.values, outputs);
    case RUMOR_LLAMA:
        return add_llama(graph, &spec->transformer, x.values, outputs);
    default:
        return add_mlp(graph, x, spec->sizes, spec->count, outputs);
    }
}
