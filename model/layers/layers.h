/* model/layers/layers.h: the kinds of layer. Each function adds one to a plan, under PyTorch's
 * names, and returns its result. A `residual` is added to that result, and may be NULL. */
#pragma once

#include "model/layers/graph.h"
#include "model/layers/transformer.h"

typedef struct {
    size_t outputs;
    bool bias;
    rumor_activation activation;
    const rumor_flow *residual;
    float spread;          /* Of the first weights; 0 for torch.nn.Linear's, on the bias too. */
    bool is_head;          /* The last layer: no adapter, no Muon, and its gradient replaces it. */
    bool saved_transposed; /* Files hold [in, out], as GPT-2's do. */
} rumor_dense_options;

/* An image is flattened as PyTorch does it, channel by channel. */
rumor_flow rumor_add_dense(rumor_plan *plan, const char *name, rumor_flow x,
                           rumor_dense_options options);
/* A head that scores each word of a table [vocabulary, channels], such as an embedding's. */
rumor_flow rumor_add_word_head(rumor_plan *plan, const char *name, rumor_flow x, rumor_weight words,
                               size_t vocabulary);

/* `shape` gives the outputs, the size, the stride, and whether it is pooled. */
rumor_flow rumor_add_convolution(rumor_plan *plan, const char *name, rumor_flow x,
                                 rumor_convolution shape);
rumor_flow rumor_add_average(rumor_plan *plan, const char *name, rumor_flow x);

rumor_flow rumor_add_batch_norm(rumor_plan *plan, const char *name, rumor_flow x, bool relu,
                                const rumor_flow *residual);
/* RMSNorm unless `centred`. */
rumor_flow rumor_add_layer_norm(rumor_plan *plan, const char *name, rumor_flow x, bool centred,
                                float epsilon);

/* `places` may be zeroed. */
rumor_flow rumor_add_embedding(rumor_plan *plan, const char *name, rumor_buffer tokens,
                               rumor_weight words, rumor_weight places, size_t width);
/* Room for RoPE's angles, which the first rotation to use it fills in. */
rumor_buffer rumor_plan_angles(rumor_plan *plan, const rumor_transformer *shape);
rumor_flow rumor_add_rotation(rumor_plan *plan, const char *name, rumor_flow x,
                              const rumor_transformer *shape, rumor_buffer angles, bool is_first);
/* Each of q, k and v is the first channels of its flow. */
rumor_flow rumor_add_attention(rumor_plan *plan, const char *name, rumor_flow q, rumor_flow k,
                               rumor_flow v, const rumor_transformer *shape);

rumor_flow rumor_add_swiglu(rumor_plan *plan, const char *name, rumor_flow gate, rumor_flow up);
/* If the plan has no dropout this adds nothing, and there must be no residual. */
rumor_flow rumor_add_dropout(rumor_plan *plan, const char *name, rumor_flow x,
                             const rumor_flow *residual);
