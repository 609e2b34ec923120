/* Llama and its relatives, under transformers' names.
 *
 * Qwen3 normalises each head of the queries and keys. SmolLM3 leaves RoPE out of some layers.
 * Gemma 3 is Qwen3 with a norm at the end of each branch too, GELU, a scaled embedding, and
 * windows.
 */
#include <math.h>

#include "model/families/architectures.h"

typedef struct {
    rumor_graph *graph;
    const rumor_transformer *t;
    rumor_family family;
    rumor_angles angles, local_angles;
} llama;

static rumor_activations add_norm(const llama *m, const char *name, rumor_activations x,
                                  size_t width) {
    rumor_norm_options options = {
        .epsilon = (float)m->t->epsilon, .from_one = m->family == RUMOR_GEMMA3, .width = width};
    return rumor_add_layer_norm(m->graph, name, x, options);
}

static rumor_activations add_projection(const llama *m, const char *name, rumor_activations x,
                                        size_t outputs, bool bias) {
    return rumor_add_dense(m->graph, name, x,
                           (rumor_dense_options){.outputs = outputs,
                                                 .bias = bias,
                                                 .spread = RUMOR_TRANSFORMER_SPREAD});
}

/* `norm` is the name of Gemma's. */
static rumor_activations end_branch(const llama *m, const char *name, const char *norm,
                                    rumor_activations h, rumor_activations stream) {
    if (m->family != RUMOR_GEMMA3)
        return rumor_add_to_stream(m->graph, name, h, stream,
                                   (rumor_dense_options){.spread = RUMOR_TRANSFORMER_SPREAD},
                                   m->t->layers);
    h = add_norm(m, norm, add_projection(m, name, h, stream.channels, false), 0);
    return rumor_add_dropout(m->graph, "residual", h, &stream);
}

/* Layers are numbered from 1 here. */
static rumor_activations add_self_attention(llama *m, size_t number, rumor_activations x) {
    const rumor_transformer *t = m->t;
    bool has_head_norms = m->family == RUMOR_QWEN3 || m->family == RUMOR_GEMMA3;
    bool rotates = m->family != RUMOR_SMOLLM3 || number % t->no_rope_every != 0;
    bool is_local = m->family == RUMOR_GEMMA3 && number % t->full_every != 0;
    rumor_angles *angles = is_local ? &m->local_angles : &m->angles;
    size_t q_width = t->heads * t->head_dim, kv_width = t->kv_heads * t->head_dim;

    rumor_activations h = add_norm(m, "input_layernorm", rumor_activations_shared(x), 0);
    rumor_activations shared = rumor_activations_shared(h);
    rumor_activations q = add_projection(m, "self_attn.q_proj", shared, q_width, t->qkv_bias);
    rumor_activations k = add_projection(m, "self_attn.k_proj", shared, kv_width, t->qkv_bias);
    rumor_activations v = add_projection(m, "self_attn.v_proj", h, kv_width, t->qkv_bias);
    if (has_head_norms) {
        q = add_norm(m, "self_attn.q_norm", q, t->head_dim);
        k = add_norm(m, "self_attn.k_norm", k, t->head_dim);
    }
    if (rotates) {
        q = rumor_add_rotation(m->graph, "self_attn.q_rotary", q, angles);
        k = rumor_add_rotation(m->graph, "self_attn.k_rotary", k, angles);
    }
    if (t->query_scalar)
        q = rumor_add_scaling(m->graph, "self_attn.q_scale", q,
                              sqrtf((float)t->head_dim / (float)t->query_scalar));
    h = rumor_add_attention(m->graph, "self_attn", q, k, v, t, is_local ? t->window : 0);
    return end_branch(m, "self_attn.o_proj", "post_attention_layernorm", h, x);
}

static rumor_activations add_mlp(const llama *m, rumor_activations x) {
    bool is_gemma = m->family == RUMOR_GEMMA3;
    rumor_activations h =
        add_norm(m, is_gemma ? "pre_feedforward_layernorm" : "post_attention_layernorm",
                 rumor_activations_shared(x), 0);
    rumor_activations gate =
        add_projection(m, "mlp.gate_proj", rumor_activations_shared(h), m->t->mlp, false);
    rumor_activations up = add_projection(m, "mlp.up_proj", h, m->t->mlp, false);
    h = rumor_add_glu(m->graph, "mlp.act_fn", gate, up, is_gemma);
    return end_branch(m, "mlp.down_proj", "post_feedforward_layernorm", h, x);
}

static rumor_activations add_block(llama *m, size_t number, rumor_activations x) {
    rumor_checkpoint_start start = rumor_graph_begin_checkpoint(m->graph, x);
    rumor_block block = rumor_graph_begin_block(m->graph);
    x = add_self_attention(m, number, x);
    rumor_graph_end_block(m->graph, block);
    x = add_mlp(m, x);
    rumor_graph_end_block(m->graph, block);
    return rumor_graph_end_checkpoint(m->graph, start, x);
}

rumor_activations rumor_add_llama(rumor_graph *graph, const rumor_spec *spec, rumor_activations x,
                                  size_t outputs) {
    const rumor_transformer *t = &spec->transformer;
    llama m = {graph, t, spec->family, .angles.shape = *t, .local_angles.shape = *t};
    m.local_angles.shape.rope = t->rope_local;
    m.local_angles.shape.rope_linear = 1;

    RUMOR_SET_PREFIX(graph, "model.");
    rumor_weight words = rumor_graph_words(graph, "embed_tokens", outputs, t->dim, t->tie);
    x = rumor_add_embedding(graph, "embed_tokens", x.values, words, (rumor_weight){0}, t->dim);
    if (m.family == RUMOR_GEMMA3)
        x = rumor_add_scaling(graph, "embed_scale", x, sqrtf((float)t->dim));
    for (unsigned i = 0; i < t->layers; i++) {
        RUMOR_SET_PREFIX(graph, "model.layers.%u.", i);
        x = add_block(&m, i + 1, x);
    }
    RUMOR_SET_PREFIX(graph, "model.");
    return rumor_add_language_head(graph, t, add_norm(&m, "norm", x, 0), words, outputs);
}
