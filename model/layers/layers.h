/* model/layers/layers.h: the kinds of layer. Each function adds one to a graph, under PyTorch's
 * names, and returns its result. A `residual` is added to that result, and may be NULL. */
#pragma once

#include "model/layers/graph.h"
#include "model/layers/transformer.h"

/* Of a transformer's first weights: uniform, with GPT-2's standard deviation of 0.02. */
#define RUMOR_TRANSFORMER_SPREAD 0.034641F

typedef struct {
    size_t outputs;
    bool bias;
    rumor_activation_fn activation;
    const rumor_activations *residual;
    float spread;          /* Of the first weights; 0 for torch.nn.Linear's, on the bias too. */
    bool is_head;          /* The last layer: no adapter, no Muon, and its gradient replaces it. */
    bool saved_transposed; /* Files hold [in, out], as GPT-2's do. */
} rumor_dense_options;

/* An image is flattened as PyTorch does it, channel by channel. */
rumor_activations rumor_add_dense(rumor_graph *graph, const char *name, rumor_activations x,
                                  rumor_dense_options options);
/* [vocabulary, width], for an embedding, a head or both. */
rumor_weight rumor_graph_words(rumor_graph *graph, const char *name, size_t vocabulary,
                               size_t width, bool is_head);
/* A head that scores each word of such a table. It must be the last layer, and takes its rows as
 * the graph's `head` says. */
rumor_activations rumor_add_word_head(rumor_graph *graph, const char *name, rumor_activations x,
                                      rumor_weight words, size_t vocabulary);

/* `shape` gives the outputs, the size, the stride, and whether it is pooled or large. */
rumor_activations rumor_add_convolution(rumor_graph *graph, const char *name, rumor_activations x,
                                        rumor_convolution shape);
rumor_activations rumor_add_max_pool(rumor_graph *graph, const char *name, rumor_activations x);
rumor_activations rumor_add_average(rumor_graph *graph, const char *name, rumor_activations x);

rumor_activations rumor_add_batch_norm(rumor_graph *graph, const char *name, rumor_activations x,
                                       bool relu, const rumor_activations *residual);
/* (x - mean) / std, for each of the three channels of a network's input. */
rumor_activations rumor_add_standardization(rumor_graph *graph, const char *name,
                                            rumor_activations x, const double mean[3],
                                            const double std[3]);

typedef struct {
    float epsilon;
    bool centred;  /* Else it is RMSNorm. */
    bool from_one; /* It multiplies by 1 + weight, as Gemma's does. */
    size_t width;  /* Of the parts of a row that are each normalised, such as heads; 0 for all. */
} rumor_norm_options;

rumor_activations rumor_add_layer_norm(rumor_graph *graph, const char *name, rumor_activations x,
                                       rumor_norm_options options);

/* `places` are the position embeddings, or all zeros for none. */
rumor_activations rumor_add_embedding(rumor_graph *graph, const char *name, rumor_buffer tokens,
                                      rumor_weight words, rumor_weight places, size_t width);

/* RoPE's angles for one `shape`, which the first rotation to use them fills in. */
typedef struct {
    rumor_transformer shape;
    rumor_buffer values;
    bool is_used;
} rumor_angles;

rumor_activations rumor_add_rotation(rumor_graph *graph, const char *name, rumor_activations x,
                                     rumor_angles *angles);
/* Each of q, k and v is the first channels of its activations. A `window` of 0 is none. */
rumor_activations rumor_add_attention(rumor_graph *graph, const char *name, rumor_activations q,
                                      rumor_activations k, rumor_activations v,
                                      const rumor_transformer *shape, size_t window);

/* SwiGLU, or with `gelu` GeGLU. */
rumor_activations rumor_add_glu(rumor_graph *graph, const char *name, rumor_activations gate,
                                rumor_activations up, bool gelu);
/* In place, so the layer before must not need its result on the way back. */
rumor_activations rumor_add_scaling(rumor_graph *graph, const char *name, rumor_activations x,
                                    float factor);
/* With neither dropout nor a residual, this adds nothing. */
rumor_activations rumor_add_dropout(rumor_graph *graph, const char *name, rumor_activations x,
                                    const rumor_activations *residual);
