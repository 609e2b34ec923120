#include "node/run/stepper.h"

#include <math.h>

#include "base/clock.h"
#include "base/util.h"
#include "node/run/evaluation.h"
#include "node/run/privacy.h"
#include "node/system/files.h"

enum {
    /* A cleared optimizer takes full steps in noisy directions, so the rate rises again over these.
     */
    REWARM_STEPS = 8,
    MOST_RELAPSES = 5,   /* Divergences in a row... */
    RELAPSE_STEPS = 100, /* ...each within this many steps of the last. */
};

static void count_time(rumor_stepper *stepper, double began_s) {
    stepper->work.busy_us += (uint64_t)(1e6 * (rumor_seconds() - began_s));
}

/* It still counts its samples, or the others would wait for them, and a lone job would never end.
 */
static bool is_silent(const rumor_node *node) {
    return node->privacy && rumor_privacy_is_silent(node->privacy);
}

static bool count_loss(rumor_node *node, float loss, uint64_t samples) {
    rumor_stepper *stepper = &node->stepper;
    if (!isfinite(loss)) {
        bool is_relapse = stepper->work.steps - stepper->diverged_at_step < RELAPSE_STEPS;
        stepper->device_failed = rumor_learner_check(node->learner, &(rumor_error){0}) != RUMOR_OK;
        stepper->relapses = is_relapse ? stepper->relapses + 1 : 1;
        stepper->diverged_at_step = stepper->work.steps;
        stepper->work.divergences++;
        return false;
    }
    stepper->work.samples += samples;
    node->standing.samples += samples;
    stepper->loss_sum += (double)loss * (double)samples;
    stepper->loss_samples += is_silent(node) ? 0 : samples;
    return true;
}

/* A batch that lacked an image had zeros in its place. The node is about to stop, and meanwhile
 * nothing that was learned from those may reach the weights or a peer. */
static void drop_gradient(rumor_node *node) {
    enum { PIECE = 1024 };
    float zeros[PIECE] = {0};
    for (size_t at = 0, size = rumor_learner_trainable(node->learner); at < size; at += PIECE)
        rumor_learner_access(node->learner, RUMOR_LEARNER_GRADIENTS, at,
                             rumor_min(PIECE, size - at), zeros, true);
}

static bool compute_gradient(void *context, uint64_t samples) {
    rumor_node *node = context;
    double began_s = rumor_seconds();
    float loss = node->privacy ? rumor_privacy_gradient(node->privacy, samples)
                               : rumor_learner_gradient(node->learner, node->data,
                                                        &node->standing.cursor, samples);
    rumor_error fault;
    if (rumor_data_check(node->data, &fault) != RUMOR_OK)
        drop_gradient(node);
    count_time(&node->stepper, began_s);
    return count_loss(node, loss, samples);
}

static void count_step(rumor_node *node) {
    node->stepper.work.steps++;
    node->standing.step++;
}

static void update(void *context, double progress, double lr_scale) {
    rumor_node *node = context;
    rumor_stepper *stepper = &node->stepper;
    double began_s = rumor_seconds();
    stepper->rewarm_steps -= stepper->rewarm_steps > 0;
    stepper->lr = node->job.terms.lr * lr_scale * rumor_schedule(progress) *
                  (1 - (double)stepper->rewarm_steps / REWARM_STEPS);
    rumor_learner_update(node->learner, (float)stepper->lr);
    count_step(node);
    count_time(stepper, began_s);
}

void rumor_stepper_step(rumor_node *node, uint64_t samples, double progress, double lr_scale) {
    if (!compute_gradient(node, samples))
        return;
    if (is_silent(node)) /* Momentum and weight decay would go on moving the weights. */
        count_step(node);
    else
        update(node, progress, lr_scale);
}

bool rumor_stepper_keeps_diverging(const rumor_stepper *stepper) {
    return stepper->relapses >= MOST_RELAPSES;
}

static void reset_optimizer(void *context, double progress) {
    rumor_node *node = context;
    rumor_learner_reset_optimizer(node->learner);
    /* At the start of a job, the schedule has a warm-up of its own. */
    node->stepper.rewarm_steps = progress > 0 ? REWARM_STEPS : 0;
}

static bool access_array(void *context, rumor_array array, size_t offset, size_t count,
                         float *values, bool writing) {
    static const rumor_learner_array arrays[] = {[RUMOR_WEIGHTS] = RUMOR_LEARNER_WEIGHTS,
                                                 [RUMOR_GRADIENTS] = RUMOR_LEARNER_GRADIENTS,
                                                 [RUMOR_OPTIMIZER] = RUMOR_LEARNER_OPTIMIZER,
                                                 [RUMOR_BEST_WEIGHTS] = RUMOR_LEARNER_BEST};
    return rumor_learner_access(((rumor_node *)context)->learner, arrays[array], offset, count,
                                values, writing);
}

static void keep_retired_weights(void *context) {
    rumor_node *node = context;
    rumor_path path = rumor_path_unused(node->settings.dir, "retired", ".safetensors");
    rumor_error err;
    bool kept = rumor_node_save_model(node, path.text, NULL, &err) == RUMOR_OK;
    rumor_log_warn(node->log, "adopting a more trained lineage of this job; %s%s",
                   kept ? "the old weights are in " : "", kept ? path.text : err.message);
}

rumor_store rumor_stepper_store(rumor_node *node) {
    return (rumor_store){.context = node,
                         .access = access_array,
                         .retire = keep_retired_weights,
                         .gradient = compute_gradient,
                         .update = update,
                         .reset_optimizer = reset_optimizer,
                         .score = rumor_evaluation_score};
}
