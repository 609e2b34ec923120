#include "model/learner/learner.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"
#include "model/compute/cpu/kernels.h"
#include "model/learner/base.h"
#include "model/learner/evaluation.h"
#include "model/learner/memory.h"
#include "model/learner/parts.h"
#include "model/learner/pipeline.h"
#include "model/learner/profile.h"
#include "model/learner/state.h"
#include "model/optimizers/optimizer.h"

enum {
    /* An evaluation's batch follows from these, so that metrics do not depend on --batch. */
    EVAL_SAMPLES = 96,
    EVAL_PIXELS = 1 << 16,
    EVAL_TOKENS = 512,
    PROMPT_TOKENS = 192,     /* Of a prompt, in one pass. */
    FEWEST_LOGITS = 1 << 25, /* At a time, on a CPU. */
    STEP_WORDS = 2,
};

struct rumor_learner {
    rumor_device *device;
    rumor_device_choice choice;
    rumor_pipeline pipeline; /* Zeroed, unless it trains on a GPU. */
    rumor_network network;
    rumor_optimizer optimizer; /* Zeroed in a learner that does not train. */
    rumor_best_weights best;
    rumor_feeder feeder;
    rumor_evaluation evaluation;
    size_t batch, eval_batch;
    rumor_layer_time *times;
    rumor_economies economies;
};

static rumor_status open_device(rumor_learner *learner, const rumor_learner_config *config,
                                rumor_error *err) {
    const char *name = config->device ? config->device : "auto";
    /* The way back costs twice the way forward. Generating is as slow as reading the weights. */
    const rumor_network *network = &learner->network;
    size_t rows =
        (config->optimizer ? config->batch : learner->eval_batch) * network->design.length;
    rumor_device_config device = {.threads = config->threads,
                                  .step_flops = 3 * network->graph.row_flops * rows,
                                  .approximates = config->optimizer &&
                                                  network->design.input == RUMOR_INPUT_TOKENS};
    return rumor_device_open(name, &device, &learner->device, &learner->choice, err);
}

static rumor_status check_config(const rumor_learner_config *config, const rumor_spec *spec,
                                 rumor_error *err) {
    const rumor_recipe *recipe = &config->recipe;
    if (config->optimizer && (config->batch < 1 || config->batch > RUMOR_MAX_BATCH))
        return rumor_fail(err, RUMOR_BAD_INPUT, "a batch must be 1 to %d samples", RUMOR_MAX_BATCH);
    if (!(recipe->dropout >= 0 && recipe->dropout <= RUMOR_MAX_DROPOUT))
        return rumor_fail(err, RUMOR_BAD_INPUT, "dropout must be 0 to %g", RUMOR_MAX_DROPOUT);
    if (!(recipe->clip >= 0 && recipe->clip <= 1e12))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the gradient's norm must be clipped at 0 to 1e12");
    if (recipe->lora > RUMOR_MAX_LORA_RANK)
        return rumor_fail(err, RUMOR_BAD_INPUT, "LoRA's rank must be 1 to %d", RUMOR_MAX_LORA_RANK);
    if ((recipe->lora || config->generating) && !rumor_spec_is_language(spec))
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s needs a language model",
                          recipe->lora ? "LoRA" : "generating");
    return RUMOR_OK;
}

static rumor_status lay_out(rumor_learner *learner, const rumor_learner_config *config,
                            const rumor_schema *schema, rumor_error *err) {
    rumor_design design = {.training = config->optimizer != NULL,
                           .lora = config->recipe.lora,
                           .frozen = config->frozen,
                           .most_logits = FEWEST_LOGITS,
                           .dropout = (float)config->recipe.dropout};
    RUMOR_TRY(rumor_spec_parse(config->model, &design.spec, err));
    RUMOR_TRY(check_config(config, &design.spec, err));
    RUMOR_TRY(rumor_design_fit(&design, schema, err));
    if (config->longest)
        design.length = rumor_min(design.length, config->longest);
    size_t room =
        rumor_min(EVAL_TOKENS / design.length, EVAL_PIXELS / (design.height * design.width));
    learner->eval_batch = config->generating ? 1 : rumor_clamp(room, 1, EVAL_SAMPLES);
    learner->batch = design.training ? config->batch : 0;
    design.samples = rumor_max(learner->batch, learner->eval_batch);
    if (config->generating) {
        design.cache = design.length;
        design.length = rumor_min(design.length, PROMPT_TOKENS);
    }
    return rumor_network_graph(&learner->network, &design, err);
}

static rumor_status build(rumor_learner *learner, const rumor_learner_config *config,
                          rumor_schema *schema, rumor_error *err) {
    rumor_network *network = &learner->network;
    const rumor_optimizer_kind *kind = NULL;
    if (config->optimizer)
        RUMOR_TRY(rumor_optimizer_find(config->optimizer, &kind, err));
    RUMOR_TRY(rumor_schema_from_json(config->schema, schema, err));
    RUMOR_TRY(lay_out(learner, config, schema, err));
    RUMOR_TRY(open_device(learner, config, err));
    rumor_memory_bounds bounds = {config->widest, config->narrowest, config->is_mapped_bf16,
                                  config->longest > 0, learner->eval_batch};
    RUMOR_TRY(rumor_fit_in_memory(network, learner->device, &bounds, &learner->economies, err));
    RUMOR_TRY(rumor_feeder_alloc(&learner->feeder, &network->design, schema, config->recipe.augment,
                                 err));
    RUMOR_TRY(rumor_network_alloc(network, learner->device, err));
    RUMOR_TRY(rumor_evaluation_alloc(&learner->evaluation, network, &learner->feeder,
                                     learner->eval_batch, err));
    if (kind)
        RUMOR_TRY(rumor_optimizer_alloc(&learner->optimizer, kind, (float)config->recipe.clip,
                                        network, err));
    if (kind && learner->device->ops->submit)
        learner->pipeline.network = network;
    if (kind && !(learner->best.values = calloc(network->weight_count, sizeof(float))))
        return rumor_out_of_memory(err);
    learner->times = calloc(network->graph.layer_count, sizeof *learner->times);
    return learner->times ? rumor_learner_check(learner, err) : rumor_out_of_memory(err);
}

rumor_status rumor_learner_new(const rumor_learner_config *config, rumor_learner **out,
                               rumor_error *err) {
    *out = calloc(1, sizeof **out);
    rumor_schema *schema = malloc(sizeof *schema);
    rumor_status status =
        *out && schema ? build(*out, config, schema, err) : rumor_out_of_memory(err);
    free(schema);
    if (status != RUMOR_OK) {
        rumor_learner_free(*out);
        *out = NULL;
    }
    return status;
}

void rumor_learner_free(rumor_learner *learner) {
    if (!learner)
        return;
    free(learner->times);
    free(learner->best.values);
    rumor_evaluation_release(&learner->evaluation);
    rumor_feeder_release(&learner->feeder);
    rumor_optimizer_release(&learner->optimizer);
    rumor_network_release(&learner->network);
    if (learner->device)
        learner->device->ops->close(learner->device);
    free(learner);
}

rumor_network *rumor_learner_network(rumor_learner *learner) {
    return &learner->network;
}

rumor_feeder *rumor_learner_feeder(rumor_learner *learner) {
    return &learner->feeder;
}

const char *rumor_learner_device(const rumor_learner *learner) {
    return learner->choice.name;
}

const rumor_device_choice *rumor_learner_choice(const rumor_learner *learner) {
    return &learner->choice;
}

const char *rumor_learner_economies(const rumor_learner *learner) {
    return learner->economies.text;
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

size_t rumor_learner_trainable(const rumor_learner *learner) {
    return learner->network.trainable;
}

size_t rumor_learner_optimizer_size(const rumor_learner *learner) {
    const rumor_optimizer_kind *kind = learner->optimizer.kind;
    return kind ? kind->moment_count * learner->network.trainable + STEP_WORDS : 0;
}

/* Maps all that is left of the buffer, so that the pieces to come find it on the host. */
static void access_buffer(rumor_device *device, rumor_buffer buffer, size_t size, size_t offset,
                          size_t count, float *values, bool writing) {
    assert(buffer.memory && offset <= size && count <= size - offset);
    rumor_buffer rest = rumor_buffer_at(buffer, offset);
    if (writing)
        memcpy(device->ops->map(device, rest, size - offset), values, count * sizeof *values);
    else
        memcpy(values, rumor_device_view(device, rest, size - offset), count * sizeof *values);
}

static void access_optimizer(rumor_learner *learner, size_t offset, size_t count, float *values,
                             bool writing) {
    rumor_optimizer *optimizer = &learner->optimizer;
    size_t each = learner->network.trainable, moments = optimizer->kind->moment_count * each;
    assert(offset + count <= moments + STEP_WORDS);
    while (count > 0 && offset < moments) {
        size_t part = rumor_min(count, each - offset % each);
        access_buffer(learner->device, optimizer->moments[offset / each], each, offset % each, part,
                      values, writing);
        offset += part, values += part, count -= part;
    }
    if (count == 0)
        return;
    uint32_t words[STEP_WORDS] = {(uint32_t)optimizer->steps, (uint32_t)(optimizer->steps >> 32)};
    if (writing) {
        memcpy(words + (offset - moments), values, count * sizeof *values);
        optimizer->steps = (uint64_t)words[1] << 32 | words[0];
    } else {
        memcpy(values, words + (offset - moments), count * sizeof *values);
    }
}

bool rumor_learner_access(rumor_learner *learner, rumor_learner_array array, size_t offset,
                          size_t count, float *values, bool writing) {
    const rumor_network *network = &learner->network;
    assert(array == RUMOR_LEARNER_WEIGHTS || learner->optimizer.kind);
    switch (array) {
    case RUMOR_LEARNER_WEIGHTS:
        access_buffer(learner->device, network->graph.weights, network->weight_count, offset, count,
                      values, writing);
        if (writing)
            rumor_pipeline_forget(&learner->pipeline);
        break;
    case RUMOR_LEARNER_GRADIENTS:
        access_buffer(learner->device, network->graph.gradients, network->trainable, offset, count,
                      values, writing);
        break;
    case RUMOR_LEARNER_OPTIMIZER:
        access_optimizer(learner, offset, count, values, writing);
        break;
    case RUMOR_LEARNER_BEST:
        assert(offset + count <= network->weight_count);
        memcpy(writing ? learner->best.values + offset : values,
               writing ? values : learner->best.values + offset, count * sizeof *values);
        learner->best.is_written |= writing;
        break;
    }
    rumor_error err;
    return rumor_learner_check(learner, &err) == RUMOR_OK;
}

void rumor_learner_swap_best(rumor_learner *learner) {
    float *weights = rumor_learner_weights(learner), *best = learner->best.values;
    for (size_t i = 0; i < learner->network.weight_count; i++) {
        float weight = weights[i];
        weights[i] = best[i];
        best[i] = weight;
    }
}

void rumor_learner_initialize(rumor_learner *learner, uint64_t random_seed) {
    rumor_network_initialize(&learner->network, random_seed);
    rumor_learner_reset_optimizer(learner);
}

void rumor_learner_reset_optimizer(rumor_learner *learner) {
    if (learner->optimizer.kind)
        rumor_optimizer_reset(&learner->optimizer);
    rumor_pipeline_forget(&learner->pipeline);
}

rumor_status rumor_learner_load_base(rumor_learner *learner, rumor_tensor_finder *find,
                                     void *context, rumor_error *err) {
    return rumor_load_base(&learner->network, find, context, err);
}

/* fp16 would lose the small gradients of a mean over many tokens. So where matmuls use it, the loss
 * is scaled until each token's share is about 1, by a power of two, which is undone exactly. */
static double loss_scale(size_t rows) {
    return exp2(floor(log2((double)rows)));
}

/* The rows that have a target, in the next `count` samples. */
static size_t count_scored(const rumor_learner *learner, const rumor_data *data,
                           rumor_cursor cursor, size_t count) {
    if (!rumor_data_is_chat(data))
        return count * learner->network.design.length;
    size_t scored = 0;
    for (size_t i = 0; i < count; i++)
        scored += rumor_data_train_extent(data, cursor.random_seed, cursor.position + i).targets;
    return scored;
}

/* The loss is 0 if a GPU keeps it. */
static rumor_score run_passes(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor,
                              size_t count) {
    assert(learner->optimizer.kind && count > 0);
    rumor_network *network = &learner->network;
    rumor_pipeline *pipeline = learner->pipeline.network ? &learner->pipeline : NULL;
    bool is_language = network->design.input == RUMOR_INPUT_TOKENS;
    bool in_fp16 = is_language && learner->device->multiplies_in_fp16;
    rumor_score total = {.rows = count_scored(learner, data, *cursor, count)};
    double scale = in_fp16 ? loss_scale(total.rows) : 1;
    for (size_t done = 0; done < count;) {
        rumor_cursor start = *cursor;
        const rumor_batch *batch = rumor_feeder_train(&learner->feeder, data, cursor,
                                                      rumor_min(learner->batch, count - done));
        rumor_pass pass = rumor_pass_over(batch, &network->design);
        pass.training = true;
        pass.accumulates = done > 0;
        pass.fits_fp16 = in_fp16;
        pass.approximate = is_language;
        pass.random_seed = rumor_mix(start.random_seed + start.position);
        size_t scored = count_scored(learner, data, start, batch->count);
        rumor_network_load(network, batch, &pass);
        rumor_network_forward(network, &pass);
        rumor_network_loss(network, batch, &pass, scale * (double)scored / (double)total.rows);
        rumor_network_backward(network, &pass);
        done += batch->count;
        if (pipeline)
            rumor_pipeline_end_pass(pipeline, &pass, done == count);
        else
            total.loss += rumor_network_score(network, &pass).loss;
    }
    rumor_buffer gradients = network->graph.gradients;
    if (in_fp16)
        learner->device->ops->blend(learner->device,
                                    &(rumor_blend){network->trainable, (float)(1 / scale), 0,
                                                   gradients, gradients, gradients});
    return total;
}

/* It also sets a GPU going. */
static float mean_loss(rumor_learner *learner, rumor_score total) {
    double rows = (double)total.rows;
    return learner->pipeline.network ? rumor_pipeline_end_step(&learner->pipeline, rows)
                                     : (float)(total.loss / rows);
}

float rumor_learner_gradient(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor,
                             size_t count) {
    return mean_loss(learner, run_passes(learner, data, cursor, count));
}

void rumor_learner_update(rumor_learner *learner, float lr) {
    assert(learner->optimizer.kind);
    rumor_optimizer_step(&learner->optimizer, lr);
    if (learner->pipeline.network)
        learner->device->ops->submit(learner->device);
}

float rumor_learner_step(rumor_learner *learner, const rumor_data *data, rumor_cursor *cursor,
                         size_t count, float lr) {
    rumor_score total = run_passes(learner, data, cursor, count);
    rumor_optimizer_step(&learner->optimizer, lr);
    return mean_loss(learner, total);
}

rumor_status rumor_learner_check(rumor_learner *learner, rumor_error *err) {
    rumor_device *device = learner->device;
    return device->ops->check ? device->ops->check(device, err) : RUMOR_OK;
}

/* Runs the next batch of the evaluation samples in [first, end). */
static rumor_pass run_eval_batch(rumor_learner *learner, const rumor_data *data, size_t first,
                                 size_t end) {
    rumor_network *network = &learner->network;
    rumor_pass pass = {.samples = rumor_min(learner->eval_batch, end - first),
                       .length = network->design.length};
    rumor_network_load(network, rumor_feeder_eval(&learner->feeder, data, first, pass.samples),
                       &pass);
    rumor_network_forward(network, &pass);
    return pass;
}

rumor_metrics rumor_learner_evaluate(rumor_learner *learner, const rumor_data *data) {
    return rumor_learner_evaluate_some(learner, data, SIZE_MAX);
}

rumor_metrics rumor_learner_evaluate_some(rumor_learner *learner, const rumor_data *data,
                                          size_t most) {
    const rumor_design *design = &learner->network.design;
    rumor_metrics metrics = {NAN,
                             NAN,
                             NAN,
                             .regression = design->outputs == 0,
                             .language = design->input == RUMOR_INPUT_TOKENS,
                             .scores = rumor_class_scores_unknown()};
    size_t all = rumor_data_eval_count(data), batch = learner->eval_batch;
    if (all == 0)
        return metrics;
    size_t batches = rumor_divide_up(all, batch);
    size_t taken = most < all ? rumor_max(most / batch, 1) : batches;
    rumor_score total = rumor_evaluate_runs(&learner->evaluation, data, taken);
    metrics.loss = total.loss / (double)total.rows;
    if (metrics.regression)
        metrics.rmse = sqrt(metrics.loss) * rumor_data_job(data)->target.scale;
    else if (!metrics.language)
        metrics.accuracy = (double)total.hits / (double)total.rows;
    if (learner->evaluation.tally.classes)
        metrics.scores = rumor_class_tally_scores(&learner->evaluation.tally);
    return metrics;
}

const uint32_t *rumor_learner_confusion(const rumor_learner *learner) {
    return learner->evaluation.tally.confusion;
}

void rumor_learner_losses(rumor_learner *learner, const rumor_data *data, float *losses) {
    rumor_evaluate_each(&learner->evaluation, data, losses);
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
                           size_t count, rumor_prediction *out, float *probabilities) {
    const rumor_schema *job = rumor_data_job(data);
    size_t width = rumor_max(job->classes.count, 1);
    for (size_t done = 0; done < count; done += learner->eval_batch) {
        size_t rows = run_eval_batch(learner, data, first + done, first + count).samples;
        const float *outputs = rumor_network_outputs(&learner->network, rows);
        for (size_t i = 0; i < rows; i++)
            out[done + i] = interpret(job, outputs + i * width);
        for (size_t i = 0; probabilities && i < rows; i++)
            rumor_softmax(outputs + i * width, width, probabilities + (done + i) * width);
    }
}

const float *rumor_learner_next(rumor_learner *learner, const uint32_t *tokens, size_t count,
                                size_t position) {
    rumor_network *network = &learner->network;
    assert(count > 0 && position + count <= network->design.cache);
    rumor_pass pass = {.samples = 1};
    for (size_t done = 0; done < count; done += pass.length) {
        pass.past = position + done;
        pass.length = rumor_min(network->design.length, count - done);
        memcpy(learner->feeder.batch.tokens, tokens + done, pass.length * sizeof *tokens);
        rumor_network_load(network, &learner->feeder.batch, &pass);
        rumor_network_forward(network, &pass);
    }
    return rumor_network_logits(network, pass.length - 1);
}

bool rumor_learner_layer(const rumor_learner *learner, size_t index, rumor_layer_info *out) {
    const rumor_network *network = &learner->network;
    if (index >= network->graph.layer_count)
        return false;
    const rumor_layer *layer = &network->graph.layers[index];
    *out = (rumor_layer_info){.name = layer->name,
                              .kind = layer->kind->name,
                              .parameters = layer->parameters,
                              .forward_s = learner->times[index].forward_s,
                              .backward_s = learner->times[index].backward_s};
    if (network->design.input == RUMOR_INPUT_TOKENS)
        rumor_text_append(out->shape, sizeof out->shape, "%zux", network->design.length);
    else if (layer->y.height * layer->y.width > 1)
        rumor_text_append(out->shape, sizeof out->shape, "%zux%zux", layer->y.height,
                          layer->y.width);
    rumor_text_append(out->shape, sizeof out->shape, "%zu", layer->y.channels);
    return true;
}

double rumor_learner_profile(rumor_learner *learner) {
    assert(learner->optimizer.kind);
    learner->feeder.batch.count = rumor_min(learner->batch, learner->network.design.samples);
    return rumor_profile(&learner->optimizer, &learner->feeder.batch, learner->times);
}

static rumor_state state_of(rumor_learner *learner, rumor_state_part part) {
    bool is_whole = part == RUMOR_STATE_WITH_OPTIMIZER && learner->optimizer.kind;
    return is_whole ? (rumor_state){&learner->network, &learner->optimizer, &learner->best}
                    : (rumor_state){.network = &learner->network};
}

rumor_snapshot *rumor_learner_snapshot(rumor_learner *learner, rumor_state_part part) {
    rumor_snapshot *snapshot = rumor_state_snapshot(state_of(learner, part));
    rumor_error err;
    if (rumor_learner_check(learner, &err) == RUMOR_OK)
        return snapshot;
    free(snapshot);
    return NULL;
}

rumor_status rumor_learner_restore(rumor_learner *learner, const rumor_safetensors *file,
                                   rumor_state_part part, rumor_error *err) {
    rumor_pipeline_forget(&learner->pipeline);
    return rumor_state_restore(state_of(learner, part), file, err);
}
