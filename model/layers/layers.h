/* model/layers/layers.h: the kinds of layer. Each function adds one to a graph, under PyTorch's
 * names, and returns its result. A `residual` is added to that result, and may be NULL. */
#pragma once

#include "model/layers/graph.h"
#include "model/layers/transformer.h"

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
/* A head that scores each word of a table [vocabulary, channels], such as an embedding's. */
rumor_activations rumor_add_word_head(rumor_graph *graph, const char *name, rumor_activations x,
                                      rumor_weight words, size_t vocabulary);

/* `shape` gives the outputs, the size, the stride, and whether it is pooled. */
rumor_activations rumor_add_convolution(rumor_graph *graph, const char *name, rumor_activations x,
                                        rumor_convolution shape);
rumor_activations rumor_add_average(rumor_graph *graph, const char *name, rumor_activations x);

rumor_activations rumor_add_batch_norm(rumor_graph *graph, const char *name, rumor_activations x,
                                       bool relu, const rumor_activations *residual);
/* RMSNorm unless `centred`. */
rumor_activations rumor_add_layer_norm(rumor_graph *graph, const char *name, rumor_activations x,
                                       bool centred, float epsilon);

/* `places` are the position embeddings, or all zeros for none. */
rumor_activations rumor_add_embedding(rumor_graph *graph, const char *name, rumor_buffer tokens,
                                      rumor_weight words, rumor_weight places, size_t width);
/* Room for RoPE's angles, which the first rotation to use it fills in. */
rumor_buffer rumor_graph_angles(rumor_graph *graph, const rumor_transformer *shape);
rumor_activations rumor_add_rotation(rumor_graph *graph, const char *name, rumor_activations x,
                                     const rumor_transformer *shape, rumor_buffer angles,
                                     bool is_first);
/* Each of q, k and v is the first channels of its activations. */
rumor_activations rumor_add_attention(rumor_graph *graph, const char *name, rumor_activations q,
                                      rumor_activations k, rumor_activations v,
                                      const rumor_transformer *shape);

rumor_activations rumor_add_swiglu(rumor_graph *graph, const char *name, rumor_activations gate,
                                   rumor_activations up);
/* If the graph has no dropout this adds nothing, and there must be no residual. */
rumor_activations rumor_add_dropout(rumor_graph *graph, const char *name, rumor_activations x,
                                    const rumor_activations *residual);
