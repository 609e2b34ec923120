/* model/compute/gpu/kernels/shapes.h: what the host tells each kernel, apart from its arrays. This
 * file is C, OpenCL C and CUDA at once, so it includes nothing and uses only 32-bit fields. Names
 * mean what they do in model/compute/operations.h. */
#ifndef RUMOR_KERNEL_SHAPES
#define RUMOR_KERNEL_SHAPES

enum {
    RUMOR_GROUP = 256, /* Threads in every work-group. One size means one compilation. */
    RUMOR_TEAM = 32,   /* Threads that share a sum: a warp, on NVIDIA's cards. */
    RUMOR_RUN = 8,     /* Values that a thread moves at once: 16 bytes of bf16. */
    RUMOR_MATMUL_TILE = 64,
    RUMOR_MAX_HEAD_SIZE = 256,
    RUMOR_TENSOR_ROWS = 128, /* Queries or keys for each group of the tensor-core attention. */
};

typedef struct {
    unsigned count;
} rumor_count_shape;

typedef struct {
    unsigned count, width, stride;
} rumor_copy_shape;

typedef struct {
    unsigned count, bits; /* Of a weight: 16, 8 or 4. */
} rumor_widen_shape;

typedef struct {
    unsigned count, gelu;
} rumor_swiglu_shape;

typedef struct {
    unsigned count;
    float a, b;
} rumor_blend_shape;

typedef struct {
    unsigned count, key, threshold;
    float scale;
} rumor_dropout_shape;

typedef struct {
    unsigned count;
    float beta1, beta2, keep, step, epsilon;
} rumor_adamw_shape;

typedef struct {
    unsigned count, groups, only_down;
    float norm;
} rumor_rescale_shape;

typedef struct {
    unsigned m, n, k, a_transposed, b_transposed, relu, gelu;
    unsigned batch, in_fp16; /* For a library. */
} rumor_matmul_shape;

typedef struct {
    unsigned pixels; /* That the kernel makes. Each tap of a patch is one. */
    unsigned height, width, channels, size, stride, out_height, out_width, adds;
} rumor_image_shape;

typedef struct {
    unsigned count, pixels, channels;
} rumor_average_shape;

/* The two things that are summed down each column, where n is x after normalising. */
enum {
    RUMOR_SUM_PLAIN,      /* g, and nothing. */
    RUMOR_SUM_MOMENTS,    /* x and its square, less the first row's x. */
    RUMOR_SUM_BATCH_NORM, /* g and g n, with statistics for each column, and g gated by y. */
    RUMOR_SUM_LAYER_NORM, /* g and g n, with statistics for each row. */
};

typedef struct {
    unsigned rows, columns, what, parts;
    unsigned across; /* A group's threads on one row: a power of two, up to RUMOR_TEAM. */
    unsigned firsts; /* How many of the sums are first ones. */
} rumor_columns_shape;

typedef struct {
    unsigned rows, width, training, relu, centred, adds;
    float epsilon, momentum;
} rumor_norm_shape;

typedef struct {
    unsigned rows, width, length, past;
    unsigned bits; /* Of a word's values; 32 for an array like any other. */
} rumor_embedding_shape;

typedef struct {
    unsigned count, heads, pairs, length, past;
    float sign;
} rumor_rope_shape;

typedef struct {
    unsigned samples, length, past, heads, kv_heads, head_size, q_stride, kv_stride;
    float scale;
    unsigned window;
} rumor_attention_shape;

typedef struct {
    unsigned rows, classes, padding;
    float share;
} rumor_loss_shape;

#endif
