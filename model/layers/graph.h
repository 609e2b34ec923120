/* model/layers/graph.h: a network as a list of layers, with a place for each weight and each
 * result.
 *
 * A model's code (model/families/) runs twice. The first time the graph has no memory and only
 * counts; the second time it hands out real places. So adding a layer cannot fail. */
#pragma once

#include "model/compute/backend.h"

enum { RUMOR_NAME_SIZE = 96 };

/* Where a tensor lives. The first three make up the flat weights, in this order. */
typedef enum {
    RUMOR_MATRIX,    /* A hidden layer's, which Muon may train. A step replaces its gradient. */
    RUMOR_PLAIN,     /* Its gradient starts each step at zero, and layers add to it. */
    RUMOR_STATISTIC, /* It has no gradient. */
    RUMOR_FROZEN,    /* Neither trained nor exchanged. */
    RUMOR_ROLES,
} rumor_role;

typedef struct {
    char name[RUMOR_NAME_SIZE]; /* PyTorch's, */
    size_t rank, shape[4];      /* and so is the shape. */
    /* Seen as [sizes[0], sizes[1], sizes[2]], PyTorch's tensor lies with these strides in memory.
     * All zeros means that it lies as it is. */
    size_t sizes[3], strides[3];
    float centre, spread; /* It starts uniform, at most `spread` from `centre`. */
    bool is_adapter, is_variance;
    bool is_new; /* A pretrained model's files do not give it. */

    rumor_role role;
    size_t rows, columns; /* A matrix's, as it lies in memory. */
    size_t outputs;       /* A matrix's: one of those two. */
    size_t offset, count; /* Within the flat weights, unless it is frozen. */

    /* How a frozen tensor may be held. Those that a language model has most of may be narrow. */
    enum { RUMOR_AS_VECTOR, RUMOR_AS_MATRIX, RUMOR_AS_HEAD, RUMOR_AS_LOOKUP } use;
    rumor_precision precision;
    size_t padding; /* Values after its end that may be read, or added to. */
} rumor_parameter;

typedef struct {
    rumor_buffer values, gradient; /* No gradient, unless it is trained. */
    rumor_buffer operand;          /* For matmuls: the values, or the pass's bf16 copy. */
    bool replaced;                 /* The first pass of a step must replace the gradient. */
} rumor_weight;

/* What one layer hands to the next: an image or a vector for each sample, or for each token. */
typedef struct {
    size_t height, width, channels;
    size_t padding; /* Values after each row. Only a language model's logits have any. */
    rumor_buffer values;
    rumor_buffer gradient; /* The next layer fills it in, unless there is none. */
    bool adds;             /* A later layer has filled it in already, so add to it. */
    /* `gradient` is with respect to the values before this function, so the next layer multiplies
     * by its derivative, which it finds from `gate`. */
    rumor_activation_fn activation;
    rumor_buffer gate;
} rumor_activations;

static inline size_t rumor_activations_size(rumor_activations x) {
    return x.height * x.width * x.channels;
}

/* For activations that a later layer takes too. */
static inline rumor_activations rumor_activations_shared(rumor_activations x) {
    x.adds = true;
    return x;
}

/* One run through the layers. */
typedef struct {
    size_t samples, length; /* Tokens in a sample, or 1. */
    const size_t *lengths;  /* Optional: each sample's own. They lie end to end. */
    size_t past;            /* Tokens that came before, and are in the cache. */
    bool training;
    bool accumulates;     /* An earlier pass of this step left gradients to add to. */
    bool fits_fp16;       /* Activations do, and so do gradients, since the loss is scaled. */
    bool approximate;     /* Its matmuls may be, as a language model's in training. */
    uint64_t random_seed; /* For dropout. */
} rumor_pass;

static inline size_t rumor_pass_rows(const rumor_pass *pass) {
    size_t rows = pass->lengths ? 0 : pass->samples * pass->length;
    for (size_t i = 0; pass->lengths && i < pass->samples; i++)
        rows += pass->lengths[i];
    return rows;
}

/* Samples of one length, which an operation can take together. */
typedef struct {
    size_t first_sample, first_row, samples, length;
} rumor_stretch;

/* Moves a stretch that starts as zeros on to the next. False after the last. */
static inline bool rumor_pass_advance(const rumor_pass *pass, rumor_stretch *stretch) {
    stretch->first_sample += stretch->samples;
    stretch->first_row += stretch->samples * stretch->length;
    if (stretch->first_sample == pass->samples)
        return false;
    stretch->samples = pass->lengths ? 1 : pass->samples;
    stretch->length = pass->lengths ? pass->lengths[stretch->first_sample] : pass->length;
    return true;
}

typedef struct {
    const char *name;
    /* Optional. `pass` is the longest that will come. */
    rumor_status (*prepare)(const void *state, rumor_device *device, const rumor_pass *pass,
                            rumor_error *err);
    void (*forward)(const void *state, rumor_device *device, const rumor_pass *pass);
    void (*backward)(const void *state, rumor_device *device, const rumor_pass *pass);
} rumor_layer_kind;

typedef struct {
    const rumor_layer_kind *kind;
    char name[RUMOR_NAME_SIZE];
    const void *state;
    rumor_activations y;
    size_t parameters;
} rumor_layer;

typedef struct {
    rumor_buffer memory;
    size_t used, size; /* The size is the most that was ever in use. */
} rumor_arena;

typedef struct {
    size_t rows;                    /* The most in a pass. */
    size_t context;                 /* The most tokens that one sees. */
    bool training;                  /* So every result is kept for the way back. */
    bool generating;                /* So attention has a cache. */
    bool recomputes;                /* But not those within a checkpoint, which are made again. */
    bool freezes;                   /* The next weights, unless they are adapters. */
    bool is_new;                    /* The next weights, as a new head's are. */
    bool keeps_statistics;          /* Batch norm uses its running ones in training too. */
    size_t lora;                    /* The adapters' rank. */
    rumor_precision base_precision; /* Of frozen matrices, where their shape allows it. */
    size_t most_logits;             /* That a language model holds at a time. */
    float dropout;                  /* The share of values that a dropout layer zeroes. */
    char prefix[48];                /* Of the names of the next layers, as in "model.layers.3.". */

    rumor_buffer weights, gradients;
    rumor_buffer *frozen;         /* One for each parameter, or NULL while counting. */
    rumor_buffer rounded;         /* Optional: the weights as bf16, made anew for each pass. */
    size_t next[RUMOR_ROLES];     /* Offsets. */
    rumor_arena values, d_values; /* Results and their gradients, which may be held as bf16. */
    rumor_arena kept;             /* What lasts from pass to pass, or must be exact. */

    rumor_layer *layers; /* So are these three. */
    rumor_parameter *parameters;
    char *states;
    size_t layer_count, parameter_count, state_bytes;

    size_t unclaimed;                    /* Weights since the last layer. */
    size_t overhang;                     /* The most padding of a trained tensor. */
    uint64_t frozen_bytes, lookup_bytes; /* The second are among the first. */
    /* A language model's head takes `rows` rows at a time, which are picked from the `hidden`. */
    struct {
        rumor_activations hidden, picked;
        size_t rows;
    } head;
    size_t largest_array; /* Of the results. */
    uint64_t row_flops;   /* Roughly, on the way forward. */
} rumor_graph;

/* `parameter.name` is the part after the prefix and the layer's name. */
rumor_weight rumor_graph_weight(rumor_graph *graph, const char *layer, rumor_parameter parameter);
/* A plain vector, whose values all start the same. */
rumor_weight rumor_graph_vector(rumor_graph *graph, const char *layer, const char *name,
                                size_t count, float start);
/* Room for `width` values in each row. There is none for a gradient unless the graph trains. */
rumor_buffer rumor_graph_values(rumor_graph *graph, size_t width);
rumor_buffer rumor_graph_gradient(rumor_graph *graph, size_t width);
rumor_buffer rumor_graph_keep(rumor_graph *graph, size_t count);
/* A layer's result. If it adds a `residual`, whose shape it has, the two share a gradient, and
 * their values too unless those must be kept. */
rumor_activations rumor_graph_activations(rumor_graph *graph, size_t height, size_t width,
                                          size_t channels, const rumor_activations *residual);
/* Copies the layer's state, which its kind's functions will be given, and returns `y`. */
rumor_activations rumor_graph_layer(rumor_graph *graph, const rumor_layer_kind *kind,
                                    const char *name, const void *state, size_t size,
                                    rumor_activations y);

/* What is planned between these two is needed by those layers alone, so later ones reuse it. */
typedef struct {
    size_t values, d_values;
} rumor_block;

rumor_block rumor_graph_begin_block(const rumor_graph *graph);
void rumor_graph_end_block(rumor_graph *graph, rumor_block block);

/* If the graph recomputes, the layers between these two keep only their last result, which has the
 * shape of `x`, and run forward once more on the way back. */
typedef struct {
    rumor_buffer kept;
    size_t first_layer, values;
} rumor_checkpoint_start;

rumor_checkpoint_start rumor_graph_begin_checkpoint(rumor_graph *graph, rumor_activations x);
rumor_activations rumor_graph_end_checkpoint(rumor_graph *graph, rumor_checkpoint_start start,
                                             rumor_activations y);
