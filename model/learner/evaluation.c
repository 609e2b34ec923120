#include "model/learner/evaluation.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { MOST_UNAWAITED = 64 };

/* A GPU's passes, whose scores are on their way. */
typedef struct {
    float sums[MOST_UNAWAITED][2];
    size_t count;
    size_t rows; /* Of a classifier's logits. */
} pending_scores;

rumor_status rumor_evaluation_alloc(rumor_evaluation *evaluation, rumor_network *network,
                                    rumor_feeder *feeder, size_t run, rumor_error *err) {
    *evaluation = (rumor_evaluation){.network = network, .feeder = feeder, .run = run};
    size_t classes = network->design.outputs, rows = MOST_UNAWAITED * run;
    if (network->design.input == RUMOR_INPUT_TOKENS || classes == 0)
        return RUMOR_OK;
    RUMOR_TRY(rumor_class_tally_alloc(&evaluation->tally, classes, err));
    if (!network->device->ops->submit)
        return RUMOR_OK;
    evaluation->logits = calloc(rows * classes, sizeof *evaluation->logits);
    evaluation->labels = calloc(rows, sizeof *evaluation->labels);
    return evaluation->logits && evaluation->labels ? RUMOR_OK : rumor_out_of_memory(err);
}

void rumor_evaluation_release(rumor_evaluation *evaluation) {
    rumor_class_tally_release(&evaluation->tally);
    free(evaluation->logits);
    free(evaluation->labels);
}

static void collect(rumor_evaluation *evaluation, pending_scores *pending, rumor_score *total) {
    rumor_device *device = evaluation->network->device;
    if (pending->count)
        device->ops->await(device, device->ops->submit(device));
    for (size_t i = 0; i < pending->count; i++) {
        total->loss += pending->sums[i][0];
        total->hits += pending->sums[i][1] > 0 ? (size_t)pending->sums[i][1] : 0; /* Or NaN. */
    }
    rumor_class_tally_add(&evaluation->tally, evaluation->logits, evaluation->labels,
                          pending->rows);
    pending->count = pending->rows = 0;
}

static rumor_pass run_batch(rumor_network *network, const rumor_batch *batch) {
    rumor_pass pass = rumor_pass_over(batch, &network->design);
    rumor_network_load(network, batch, &pass);
    rumor_network_forward(network, &pass);
    rumor_network_loss(network, batch, &pass, 1);
    return pass;
}

static void score_batch(rumor_evaluation *evaluation, const rumor_batch *batch,
                        pending_scores *pending, rumor_score *total) {
    rumor_network *network = evaluation->network;
    rumor_device *device = network->device;
    size_t classes = evaluation->tally.classes;
    rumor_pass pass = run_batch(network, batch);
    total->rows += network->scored;
    if (!device->ops->submit) {
        rumor_score score = rumor_network_score(network, &pass);
        total->loss += score.loss;
        total->hits += score.hits;
        if (classes)
            rumor_class_tally_add(&evaluation->tally, rumor_network_outputs(network, batch->count),
                                  batch->classes, batch->count);
        return;
    }
    rumor_network_fetch_score(network, pending->sums[pending->count++]);
    if (classes) {
        device->ops->fetch(device, network->y.values, batch->count * classes,
                           evaluation->logits + pending->rows * classes);
        memcpy(evaluation->labels + pending->rows, batch->classes,
               batch->count * sizeof *batch->classes);
        pending->rows += batch->count;
    }
    device->ops->submit(device);
    if (pending->count == MOST_UNAWAITED)
        collect(evaluation, pending, total);
}

/* A run of text may be a single sequence, so a GPU takes as many runs at once as it has room for.
 */
rumor_score rumor_evaluate_runs(rumor_evaluation *evaluation, const rumor_data *data,
                                size_t taken) {
    const rumor_network *network = evaluation->network;
    rumor_feeder *feeder = evaluation->feeder;
    bool joins_runs = network->device->ops->submit && network->design.input == RUMOR_INPUT_TOKENS &&
                      !rumor_data_is_chat(data);
    size_t run = evaluation->run, all = rumor_data_eval_count(data);
    size_t runs = rumor_divide_up(all, run);
    pending_scores pending = {0};
    rumor_score total = {0};
    bool joined = false;
    if (evaluation->tally.classes)
        rumor_class_tally_begin(&evaluation->tally, rumor_min(all, taken * run));
    for (size_t i = 0; i < taken; i++) {
        size_t first = i * runs / taken * run, count = rumor_min(run, all - first);
        const rumor_batch *batch = joined ? rumor_feeder_add_sequences(feeder, data, first, count)
                                          : rumor_feeder_eval(feeder, data, first, count);
        joined = joins_runs && i + 1 < taken && batch->count + run <= network->design.samples;
        if (!joined)
            score_batch(evaluation, batch, &pending, &total);
    }
    collect(evaluation, &pending, &total);
    return total;
}

void rumor_evaluate_each(rumor_evaluation *evaluation, const rumor_data *data, float *losses) {
    rumor_network *network = evaluation->network;
    size_t all = rumor_data_eval_count(data);
    for (size_t first = 0; first < all; first += evaluation->run) {
        size_t count = rumor_min(evaluation->run, all - first);
        run_batch(network, rumor_feeder_eval(evaluation->feeder, data, first, count));
        memcpy(losses + first, rumor_device_view(network->device, network->losses, count),
               count * sizeof *losses);
    }
}
