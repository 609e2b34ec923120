/* model/compute/gpu/kernels/kernels.h: the kernels' names and source text, for the host. */
#pragma once

#include "model/compute/gpu/kernels/shapes.h"

/* clang-format off */
#define RUMOR_SHARED_KERNELS(X)                                                                    \
    X(copy_values) X(copy_rows) X(unpack_pixels) X(blend) X(dropout) X(swiglu) X(adamw)            \
    X(sum_squares) X(rescale) X(conclude_matmul) X(matmul) X(unfold) X(fold) X(pool) X(unpool)   \
    X(average) X(average_back) X(sum_columns) X(sum_norm_columns) X(batch_statistics)              \
    X(batch_norm) X(batch_norm_back) X(layer_norm) X(layer_norm_back) X(embedding) X(sort_tokens)  \
    X(embedding_back) X(rope) X(cross_entropy) X(squared_error) X(attention) X(attention_queries)  \
    X(attention_keys) X(copy_words) X(widen) X(max_pool) X(max_pool_back)

/* For compute capability 8.0 and up. */
#define RUMOR_TENSOR_KERNELS(X)                                                                    \
    X(attention_32) X(attention_queries_32) X(attention_keys_32)                                   \
    X(attention_64) X(attention_queries_64) X(attention_keys_64)                                   \
    X(attention_128) X(attention_queries_128) X(attention_keys_128)

/* For sm_90a. */
#define RUMOR_WARPGROUP_KERNELS(X)                                                                 \
    X(attention_warpgroup) X(attention_queries_warpgroup) X(attention_keys_warpgroup)

#define RUMOR_KERNEL_ID(name) RUMOR_KERNEL_##name,
typedef enum {
    RUMOR_SHARED_KERNELS(RUMOR_KERNEL_ID)
    RUMOR_TENSOR_KERNELS(RUMOR_KERNEL_ID)
    RUMOR_WARPGROUP_KERNELS(RUMOR_KERNEL_ID)
    RUMOR_KERNEL_COUNT,
    RUMOR_SHARED_KERNEL_COUNT = RUMOR_KERNEL_attention_32,
    RUMOR_TENSOR_KERNEL_COUNT = RUMOR_KERNEL_attention_warpgroup,
} rumor_gpu_kernel;
#undef RUMOR_KERNEL_ID
/* clang-format on */

extern const char *const rumor_kernel_names[RUMOR_KERNEL_COUNT];

/* The build joins the files of this folder into these. The second continues the first. */
extern const char rumor_shared_source[], rumor_tensor_source[];
