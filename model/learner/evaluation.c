#include "model/learner/evaluation.h"

#include "base/util.h"

enum { MOST_UNAWAITED = 64 };

/* A GPU's passes, whose scores are on their way. */
typedef struct {
    float sums[MOST_UNAWAITED][2];
    size_t count;
} pending_scores;

static void collect(rumor_device *device, pending_scores *pending, rumor_score *total) {
    if (pending->count)
        device->ops->await(device, device->ops->submit(device));
    for (size_t i = 0; i < pending->count; i++) {
        total->loss += pending->sums[i][0];
        total->hits += pending->sums[i][1] > 0 ? (size_t)pending->sums[i][1] : 0; /* Or NaN. */
    }
    pending->count = 0;
}

static void score_batch(rumor_network *network, const rumor_batch *batch, pending_scores *pending,
                        rumor_score *total) {
    rumor_device *device = network->device;
    rumor_pass pass = rumor_pass_over(batch, &network->design);
    rumor_network_load(network, batch, &pass);
    rumor_network_forward(network, &pass);
    rumor_network_loss(network, batch, &pass, 1);
    total->rows += network->scored;
    if (!device->ops->submit) {
        rumor_score score = rumor_network_score(network, &pass);
        total->loss += score.loss;
        total->hits += score.hits;
        return;
    }
    rumor_network_fetch_score(network, pending->sums[pending->count++]);
    device->ops->submit(device);
    if (pending->count == MOST_UNAWAITED)
        collect(device, pending, total);
}

/* A run of text may be a single sequence, so a GPU takes as many runs at once as it has room for.
 */
rumor_score rumor_evaluate_runs(rumor_network *network, rumor_feeder *feeder,
                                const rumor_data *data, size_t run, size_t taken) {
    bool joins_runs = network->device->ops->submit && network->design.input == RUMOR_INPUT_TOKENS &&
                      !rumor_data_is_chat(data);
    size_t all = rumor_data_eval_count(data), runs = rumor_divide_up(all, run);
    pending_scores pending = {0};
    rumor_score total = {0};
    bool joined = false;
    for (size_t i = 0; i < taken; i++) {
        size_t first = i * runs / taken * run, count = rumor_min(run, all - first);
        const rumor_batch *batch = joined ? rumor_feeder_add_sequences(feeder, data, first, count)
                                          : rumor_feeder_eval(feeder, data, first, count);
        joined = joins_runs && i + 1 < taken && batch->count + run <= network->design.samples;
        if (!joined)
            score_batch(network, batch, &pending, &total);
    }
    collect(network->device, &pending, &total);
    return total;
}
