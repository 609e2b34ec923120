/* model/learner.h: a network and its optimizer on one device. All memory is planned at creation,
 * so a step allocates nothing. One thread uses a learner, the one that made it. */
#pragma once

#include "model/data.h"
#include "model/safetensors.h"

typedef struct rumor_learner rumor_learner;

typedef struct {
    const char *model;     /* "linear" or "mlp:256,128". May come from a peer. */
    const json_t *schema;  /* From rumor_data_schema. May come from a peer. */
    const char *optimizer; /* "adamw" or "sgd"; NULL to evaluate only. */
    const char *device;    /* "auto" or "cpu". */
    unsigned threads;      /* 0: as many as help, within the CPU affinity and the cgroup's quota. */
    size_t batch;          /* The most samples in one step. */
} rumor_learner_config;

/* Writes the one spelling of a model, so that equal models compare equal as strings. */
rumor_status rumor_model_canonical(const char *model, char *out, size_t size, rumor_error *err);
/* Checks an optimizer's name and gives its default peak learning rate. */
rumor_status rumor_optimizer_default_lr(const char *optimizer, double *lr, rumor_error *err);
/* The share of the peak learning rate at `fraction` of the budget: warm-up, then decay. Above 0
 * at the start, so that no step is wasted. */
double rumor_schedule(double fraction);
/* The CPUs that this process may use, by its affinity and its cgroup's quota. */
unsigned rumor_usable_cpus(void);

/* Nothing in `config` is kept. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_learner_new(const rumor_learner_config *config, rumor_learner **out,
                               rumor_error *err);
void rumor_learner_free(rumor_learner *learner); /* Accepts NULL. */

const char *rumor_learner_device(const rumor_learner *learner);  /* "cpu" */
const char *rumor_learner_details(const rumor_learner *learner); /* "2 threads, avx2, BLIS zen3" */

/* The flat weights, which the caller may change between steps. Their order depends on the model
 * alone, never on the device or instruction set, so peers can average them place by place. */
float *rumor_learner_weights(rumor_learner *learner);
size_t rumor_learner_parameters(const rumor_learner *learner);

void rumor_learner_initialize(rumor_learner *learner, uint64_t random_seed);
void rumor_learner_reset_optimizer(rumor_learner *learner);

/* A place in the endless sequence of shuffled passes over a site's samples. */
typedef struct {
    uint64_t random_seed;
    uint64_t position; /* Samples drawn so far. */
} rumor_cursor;

/* Trains on the next `count` samples (1 to `batch`) and returns their mean loss, which is not
 * finite once the weights are not. */
float rumor_learner_step(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor,
                         size_t count, float lr);

typedef struct {
    double loss;     /* NaN without evaluation samples, like the next two. */
    double accuracy; /* A classifier's; NaN for regression. */
    double rmse;     /* A regression's root mean squared error, in the label's units; else NaN. */
    bool regression;
} rumor_metrics;

rumor_metrics rumor_learner_evaluate(rumor_learner *learner, const rumor_data *data);

typedef struct {
    const char *class_name; /* Borrowed from the data. NULL for regression. */
    double value;           /* That class's probability, or the number in the label's units. */
} rumor_prediction;

/* Fills `out` for `count` of the evaluation samples, from `first` on. */
void rumor_learner_predict(rumor_learner *learner, const rumor_data *data, size_t first,
                           size_t count, rumor_prediction *out);

typedef enum { RUMOR_STATE_WEIGHTS, RUMOR_STATE_WITH_OPTIMIZER } rumor_state_part;

/* A copy of the state under PyTorch's names and layouts. It borrows nothing, so another thread can
 * write it out. It is one block: release it with `free`. */
typedef struct {
    size_t count;
    rumor_tensor tensors[]; /* The weights come first, in PyTorch's order. */
} rumor_snapshot;

rumor_snapshot *rumor_learner_snapshot(rumor_learner *learner,
                                       rumor_state_part part); /* Or NULL. */
/* Changes nothing unless every tensor is there, with the right shape and finite values. */
rumor_status rumor_learner_restore(rumor_learner *learner, const rumor_safetensors *file,
                                   rumor_state_part part, rumor_error *err);
