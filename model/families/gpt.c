/* GPT-2, under transformers' names. */
#include "model/families/architectures.h"

static rumor_activations from_channel(rumor_activations x, size_t first) {
    x.values = rumor_buffer_at(x.values, first);
    x.gradient = rumor_buffer_at(x.gradient, first);
    return x;
}

static rumor_activations add_norm(rumor_graph *graph, const char *name, rumor_activations x,
                                  const rumor_transformer *t) {
    return rumor_add_layer_norm(
        graph, name, x, (rumor_norm_options){.epsilon = (float)t->epsilon, .centred = true});
}

static rumor_activations add_block(rumor_graph *graph, const rumor_transformer *t,
                                   rumor_activations x) {
    const rumor_dense_options linear = {
        .bias = true, .spread = RUMOR_TRANSFORMER_SPREAD, .saved_transposed = true};
    rumor_dense_options qkv = linear, widen = linear;
    qkv.outputs = 3 * t->dim;
    widen.outputs = t->mlp;
    widen.activation = RUMOR_GELU;

    rumor_block block = rumor_graph_begin_block(graph);
    rumor_activations h = add_norm(graph, "ln_1", rumor_activations_shared(x), t);
    h = rumor_add_dense(graph, "attn.c_attn", h, qkv);
    h = rumor_add_attention(graph, "attn", h, from_channel(h, t->dim), from_channel(h, 2 * t->dim),
                            t, 0);
    x = rumor_add_to_stream(graph, "attn.c_proj", h, x, linear, t->layers);
    rumor_graph_end_block(graph, block);

    block = rumor_graph_begin_block(graph);
    h = add_norm(graph, "ln_2", rumor_activations_shared(x), t);
    h = rumor_add_dense(graph, "mlp.c_fc", h, widen);
    x = rumor_add_to_stream(graph, "mlp.c_proj", h, x, linear, t->layers);
    rumor_graph_end_block(graph, block);
    return x;
}

rumor_activations rumor_add_gpt(rumor_graph *graph, const rumor_spec *spec, rumor_activations x,
                                size_t outputs) {
    const rumor_transformer *t = &spec->transformer;
    RUMOR_SET_PREFIX(graph, "transformer.");
    rumor_weight words = rumor_graph_words(graph, "wte", outputs, t->dim, t->tie);
    rumor_weight places = rumor_graph_weight(graph, "wpe",
                                             (rumor_parameter){.name = "weight",
                                                               .rank = 2,
                                                               .shape = {t->context, t->dim},
                                                               .spread = RUMOR_TRANSFORMER_SPREAD,
                                                               .role = RUMOR_PLAIN});
    x = rumor_add_embedding(graph, "wte", x.values, words, places, t->dim);
    x = rumor_add_dropout(graph, "drop", x, NULL);
    for (unsigned i = 0; i < t->layers; i++) {
        RUMOR_SET_PREFIX(graph, "transformer.h.%u.", i);
        rumor_checkpoint_start start = rumor_graph_begin_checkpoint(graph, x);
        x = rumor_graph_end_checkpoint(graph, start, add_block(graph, t, x));
    }
    RUMOR_SET_PREFIX(graph, "transformer.");
    return rumor_add_language_head(graph, t, add_norm(graph, "ln_f", x, t), words, outputs);
}
