#include "model/learner.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/state.h"

enum {
    MAX_BATCH = 1 << 16,
    EVAL_BATCH = 96, /* Fixed, so that the metrics of given weights do not depend on --batch. */
};

struct rumor_learner {
    rumor_device *device;
    rumor_network network;
    rumor_optimizer optimizer; /* Zeroed in a learner that only evaluates. */
    rumor_batch batch;
};

/* In order of preference. */
static const rumor_backend *const BACKENDS[] = {&rumor_backend_cpu};

static rumor_status open_device(rumor_learner *learner, const rumor_learner_config *config,
                                rumor_error *err) {
    const char *name = config->device ? config->device : "auto";
    /* A weight meets each sample in three products, with a multiplication and an addition each. */
    rumor_device_config device = {.threads = config->threads,
                                  .step_flops = (uint64_t)6 * learner->network.weight_count *
                                                (config->optimizer ? config->batch : EVAL_BATCH)};
    for (size_t i = 0; i < RUMOR_COUNT(BACKENDS); i++)
        if (strcmp(name, "auto") == 0 || strcmp(name, BACKENDS[i]->name) == 0)
            return BACKENDS[i]->open(&device, &learner->device, err);
    return rumor_fail(err, RUMOR_BAD_INPUT, "device '%.40s': expected auto or cpu", name);
}

static rumor_status plan(rumor_network *network, const rumor_learner_config *config,
                         size_t max_rows, rumor_error *err) {
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(config->model, &spec, err));
    rumor_schema *schema = malloc(sizeof *schema);
    if (!schema)
        return rumor_out_of_memory(err);
    rumor_status status = rumor_schema_from_json(config->schema, schema, err);
    if (status == RUMOR_OK)
        status = rumor_network_plan(network, &spec, schema, max_rows, err);
    free(schema);
    return status;
}

static rumor_status alloc_batch(rumor_batch *batch, const rumor_network *network,
                                rumor_error *err) {
    size_t rows = network->max_rows;
    if (network->takes_pixels)
        batch->pixels = calloc(rows, sizeof *batch->pixels);
    else
        batch->values = calloc(rows * network->layers[0].inputs, sizeof *batch->values);
    if (network->regression)
        batch->targets = calloc(rows, sizeof *batch->targets);
    else
        batch->classes = calloc(rows, sizeof *batch->classes);
    bool whole = (batch->pixels || batch->values) && (batch->targets || batch->classes);
    return whole ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status build(rumor_learner *learner, const rumor_learner_config *config,
                          rumor_error *err) {
    bool training = config->optimizer != NULL;
    if (training && (config->batch < 1 || config->batch > MAX_BATCH))
        return rumor_fail(err, RUMOR_BAD_INPUT, "a batch must be 1 to %d samples", MAX_BATCH);
    size_t max_rows = rumor_max(training ? config->batch : 0, EVAL_BATCH);

    RUMOR_TRY(plan(&learner->network, config, max_rows, err));
    RUMOR_TRY(open_device(learner, config, err));
    RUMOR_TRY(rumor_network_alloc(&learner->network, learner->device, training, err));
    if (training)
        RUMOR_TRY(
            rumor_optimizer_alloc(&learner->optimizer, config->optimizer, &learner->network, err));
    return alloc_batch(&learner->batch, &learner->network, err);
}

rumor_status rumor_learner_new(const rumor_learner_config *config, rumor_learner **out,
                               rumor_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    rumor_status status = build(*out, config, err);
    if (status != RUMOR_OK) {
        rumor_learner_free(*out);
        *out = NULL;
    }
    return status;
}

void rumor_learner_free(rumor_learner *learner) {
    if (!learner)
        return;
    free(learner->batch.pixels);
    free(learner->batch.values);
    free(learner->batch.classes);
    free(learner->batch.targets);
    rumor_optimizer_release(&learner->optimizer);
    rumor_network_release(&learner->network);
    if (learner->device)
        learner->device->ops->close(learner->device);
    free(learner);
}

const char *rumor_learner_device(const rumor_learner *learner) {
    return learner->device->ops->name;
}

const char *rumor_learner_details(const rumor_learner *learner) {
    return learner->device->details;
}

float *rumor_learner_weights(rumor_learner *learner) {
    return rumor_network_weights(&learner->network);
}

size_t rumor_learner_parameters(const rumor_learner *learner) {
    return learner->network.weight_count;
}

void rumor_learner_initialize(rumor_learner *learner, uint64_t random_seed) {
    rumor_network_initialize(&learner->network, random_seed);
    rumor_learner_reset_optimizer(learner);
}

void rumor_learner_reset_optimizer(rumor_learner *learner) {
    if (learner->optimizer.kind)
        rumor_optimizer_reset(&learner->optimizer);
}

float rumor_learner_step(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor,
                         size_t count, float lr) {
    assert(learner->optimizer.kind && count <= learner->network.max_rows);
    learner->batch.count = count;
    rumor_data_train_batch(data, cursor->random_seed, cursor->position, &learner->batch);
    cursor->position += count;

    rumor_network_forward(&learner->network, &learner->batch);
    rumor_network_backward(&learner->network, count);
    rumor_optimizer_step(&learner->optimizer, lr);
    return (float)(rumor_network_score(&learner->network, count).loss / (double)count);
}

/* Runs the next batch of the evaluation samples in [first, end), and returns its size. */
static size_t run_eval_batch(rumor_learner *learner, const rumor_data *data, size_t first,
                             size_t end) {
    learner->batch.count = rumor_min(EVAL_BATCH, end - first);
    rumor_data_eval_batch(data, first, &learner->batch);
    rumor_network_forward(&learner->network, &learner->batch);
    return learner->batch.count;
}

rumor_metrics rumor_learner_evaluate(rumor_learner *learner, const rumor_data *data) {
    rumor_metrics metrics = {NAN, NAN, NAN, learner->network.regression};
    size_t count = rumor_data_eval_count(data);
    if (count == 0)
        return metrics;
    rumor_score total = {0};
    for (size_t first = 0; first < count; first += EVAL_BATCH) {
        size_t rows = run_eval_batch(learner, data, first, count);
        rumor_score score = rumor_network_score(&learner->network, rows);
        total.loss += score.loss;
        total.hits += score.hits;
    }
    metrics.loss = total.loss / (double)count;
    if (metrics.regression)
        metrics.rmse = sqrt(metrics.loss) * rumor_data_job(data)->target.scale;
    else
        metrics.accuracy = (double)total.hits / (double)count;
    return metrics;
}

static rumor_prediction interpret(const rumor_schema *job, const float *outputs) {
    if (job->classes.count == 0)
        return (rumor_prediction){.value = job->target.mean + job->target.scale * outputs[0]};
    size_t best = 0;
    for (size_t i = 1; i < job->classes.count; i++)
        best = outputs[i] > outputs[best] ? i : best;
    double sum = 0;
    for (size_t i = 0; i < job->classes.count; i++)
        sum += exp((double)outputs[i] - outputs[best]);
    return (rumor_prediction){.class_name = job->classes.names[best], .value = 1 / sum};
}

void rumor_learner_predict(rumor_learner *learner, const rumor_data *data, size_t first,
                           size_t count, rumor_prediction *out) {
    const rumor_schema *job = rumor_data_job(data);
    size_t width = rumor_max(job->classes.count, 1);
    for (size_t done = 0; done < count; done += EVAL_BATCH) {
        size_t rows = run_eval_batch(learner, data, first + done, first + count);
        const float *outputs = rumor_network_outputs(&learner->network, rows);
        for (size_t i = 0; i < rows; i++)
            out[done + i] = interpret(job, outputs + i * width);
    }
}

static rumor_optimizer *optimizer_in(rumor_learner *learner, rumor_state_part part) {
    bool wanted = part == RUMOR_STATE_WITH_OPTIMIZER && learner->optimizer.kind;
    return wanted ? &learner->optimizer : NULL;
}

rumor_snapshot *rumor_learner_snapshot(rumor_learner *learner, rumor_state_part part) {
    return rumor_state_snapshot(&learner->network, optimizer_in(learner, part));
}

rumor_status rumor_learner_restore(rumor_learner *learner, const rumor_safetensors *file,
                                   rumor_state_part part, rumor_error *err) {
    return rumor_state_restore(&learner->network, optimizer_in(learner, part), file, err);
}
