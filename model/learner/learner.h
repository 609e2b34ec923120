/* model/learner/learner.h: a network and its optimizer on one device. All memory is planned at
 * creation, so a step allocates nothing. One thread uses a learner, the one that made it. */
#pragma once

#include "model/compute/gpu/devices.h"
#include "model/data/data.h"
#include "model/families/spec.h"
#include "model/learner/safetensors.h"
#include "model/learner/scores.h"

typedef struct rumor_learner rumor_learner;

enum { RUMOR_MAX_LORA_RANK = 256, RUMOR_MAX_BATCH = 1 << 16 };
#define RUMOR_MAX_DROPOUT 0.9

/* The terms of a job that shape its training. They may come from a peer. */
typedef struct {
    unsigned lora;    /* The adapters' rank, or 0 to train every weight. */
    bool head_only;   /* A pretrained classifier's other weights are frozen. */
    double dropout;   /* 0 to RUMOR_MAX_DROPOUT. */
    double clip;      /* The gradient's largest norm, or 0 for none. */
    unsigned augment; /* RUMOR_AUGMENT_ flags. */
} rumor_recipe;

typedef struct {
    const char *model;     /* Such as "mlp:256,128". May come from a peer. */
    const json_t *schema;  /* From rumor_data_schema. May come from a peer. */
    const char *optimizer; /* "adamw", "sgd" or "muon"; NULL to evaluate only. */
    rumor_recipe recipe;
    const char *device; /* A name of model/compute/gpu/devices.h. */
    size_t batch;       /* The most samples in one pass. */
    size_t longest;     /* Tokens in the longest sample, if that is less than the context; or 0. */
    unsigned threads;   /* 0: as many as help, within the CPU affinity and the cgroup's quota. */

    /* A language model's weights are frozen under LoRA, or if `frozen` is set. They get the widest
     * precision within the bounds that fits in memory. */
    rumor_precision widest, narrowest;
    bool frozen;
    bool is_mapped_bf16; /* The tensors to come are. */

    bool generating; /* For rumor_learner_next alone, with a cache of the schema's context. */
} rumor_learner_config;

typedef enum { RUMOR_FROM_SCRATCH, RUMOR_FINE_TUNING, RUMOR_ADAPTING } rumor_training;

typedef struct {
    const char *optimizer;
    double lr; /* The peak rate. */
    size_t batch;
    rumor_recipe recipe;
} rumor_defaults;

/* What suits `model`. `optimizer` is the user's choice, which is checked, or NULL. */
rumor_status rumor_model_defaults(const char *model, rumor_training training, const char *optimizer,
                                  rumor_defaults *out, rumor_error *err);
/* True for an image classifier that Muon trains better than AdamW, in a few large steps. */
bool rumor_model_suits_muon(const char *model);
/* The share of the peak learning rate at `fraction` of the budget: warm-up, then decay. Above 0
 * at the start, so that no step is wasted. */
double rumor_schedule(double fraction);

/* Nothing in `config` is kept. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_learner_new(const rumor_learner_config *config, rumor_learner **out,
                               rumor_error *err);
void rumor_learner_free(rumor_learner *learner); /* Accepts NULL. */

const char *rumor_learner_device(const rumor_learner *learner);  /* "cpu", "cuda:0" */
const char *rumor_learner_details(const rumor_learner *learner); /* "2 threads, avx2, BLIS zen3" */
const rumor_device_choice *rumor_learner_choice(const rumor_learner *learner);
/* Borrowed: what it gave up to fit in memory, for people, or "". */
const char *rumor_learner_economies(const rumor_learner *learner);

/* The flat weights, which the caller may change between steps. Their order depends on the model
 * alone, never on the device or instruction set.
 * On a GPU this is a copy, which the next call of any function takes back. */
float *rumor_learner_weights(rumor_learner *learner);
size_t rumor_learner_parameters(const rumor_learner *learner); /* With LoRA, the adapters alone. */
/* How many of them, from the first, gradients move. The rest are normalisation statistics. */
size_t rumor_learner_trainable(const rumor_learner *learner);

/* The layout of each depends on the model and the optimizer alone, never on the device. */
typedef enum {
    RUMOR_LEARNER_WEIGHTS,   /* rumor_learner_parameters values. */
    RUMOR_LEARNER_GRADIENTS, /* rumor_learner_trainable values, laid out as the weights are. */
    RUMOR_LEARNER_OPTIMIZER, /* rumor_learner_optimizer_size values. */
    RUMOR_LEARNER_BEST, /* A second set of weights, on the host, which training leaves alone. */
} rumor_learner_array;

/* In floats: the moments, then the step count in two 32-bit words, the low one first. Those two are
 * bits and not numbers, so they must be copied exactly. 0 without an optimizer. */
size_t rumor_learner_optimizer_size(const rumor_learner *learner);
/* Copies `count` values from `offset` on into `values`, or with `writing` out of them. False if the
 * device has failed. A GPU sends the host the rest of the array with the first piece, and takes
 * back what was written when it next has work, so go through an array in order. */
bool rumor_learner_access(rumor_learner *learner, rumor_learner_array array, size_t offset,
                          size_t count, float *values, bool writing);

void rumor_learner_swap_best(rumor_learner *learner); /* With the weights. */

void rumor_learner_initialize(rumor_learner *learner, uint64_t random_seed);
void rumor_learner_reset_optimizer(rumor_learner *learner);

/* Fills every weight but the adapters from F32, F16 or BF16 tensors under transformers' names.
 * Those that are mapped must stay so while the learner lives. */
rumor_status rumor_learner_load_base(rumor_learner *learner, rumor_tensor_finder *find,
                                     void *context, rumor_error *err);

/* Leaves the mean gradient of the next `count` samples, unclipped, in the gradients array, in as
 * many passes as that needs. Each pass moves the normalisation statistics. Returns the mean loss,
 * which is not finite once the weights are not, or once the device has failed. A GPU is not waited
 * for, and gives the loss of the call before. */
float rumor_learner_gradient(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor,
                             size_t count);
/* Clips whatever the gradients array holds, and applies the optimizer to it, which spoils it. On a
 * CPU the result depends on the instruction set, but not on the number of threads. */
void rumor_learner_update(rumor_learner *learner, float lr);
/* A gradient and then an update, which a GPU gets as one launch. */
float rumor_learner_step(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor,
                         size_t count, float lr);
/* RUMOR_FAILED, with the cause, once the device has failed. */
rumor_status rumor_learner_check(rumor_learner *learner, rumor_error *err);

typedef struct {
    double loss;     /* NaN without evaluation samples, like the next two. */
    double accuracy; /* A classifier's; else NaN. */
    double rmse;     /* A regression's root mean squared error, in the label's units; else NaN. */
    bool regression, language; /* A language model's loss is for each token. */
    rumor_class_scores scores; /* A classifier's, if its weights are finite. */
} rumor_metrics;

rumor_metrics rumor_learner_evaluate(rumor_learner *learner, const rumor_data *data);
/* On about `most` of the samples, in batches that are evenly spread. */
rumor_metrics rumor_learner_evaluate_some(rumor_learner *learner, const rumor_data *data,
                                          size_t most);
/* Borrowed: a classifier's counts at its last evaluation, as [true class, predicted class]. */
const uint32_t *rumor_learner_confusion(const rumor_learner *learner);
/* Fills in the loss of every evaluation sample. Not for a language model. */
void rumor_learner_losses(rumor_learner *learner, const rumor_data *data, float *losses);

typedef struct {
    const char *class_name; /* Borrowed from the data. NULL for regression. */
    double value;           /* That class's probability, or the number in the label's units. */
} rumor_prediction;

/* Fills `out` for `count` of the evaluation samples, from `first` on, and also `probabilities`,
 * which is [count, classes], unless that is NULL. */
void rumor_learner_predict(rumor_learner *learner, const rumor_data *data, size_t first,
                           size_t count, rumor_prediction *out, float *probabilities);

/* Feeds `count` tokens, the first of them at `position`, and returns the logits of the one to
 * follow, which are valid until the next call. Those before come from the cache, so position +
 * count must be within the schema's context. */
const float *rumor_learner_next(rumor_learner *learner, const uint32_t *tokens, size_t count,
                                size_t position);

typedef struct {
    const char *name, *kind; /* Borrowed: "transformer.h.0.attn.c_attn" and "dense". */
    char shape[48];          /* Of one sample's result: "14x14x32". */
    size_t parameters;
    double forward_s, backward_s; /* In a step, as of the last rumor_learner_profile. */
} rumor_layer_info;

/* False past the last. */
bool rumor_learner_layer(const rumor_learner *learner, size_t index, rumor_layer_info *out);
/* Times each layer on made-up batches, and returns the optimizer's seconds. It needs an optimizer,
 * and spoils the state. */
double rumor_learner_profile(rumor_learner *learner);

/* RUMOR_STATE_WITH_OPTIMIZER has the best weights too, if any have been written. */
typedef enum { RUMOR_STATE_WEIGHTS, RUMOR_STATE_WITH_OPTIMIZER } rumor_state_part;

rumor_snapshot *rumor_learner_snapshot(rumor_learner *learner,
                                       rumor_state_part part); /* Or NULL. */
/* Changes nothing unless every tensor is there, with the right shape and finite values. */
rumor_status rumor_learner_restore(rumor_learner *learner, const rumor_safetensors *file,
                                   rumor_state_part part, rumor_error *err);
