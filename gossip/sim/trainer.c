#include "gossip/sim/trainer.h"

#include <math.h>
#include <string.h>

static const double PEAK_LR = 0.01, WARM_UP = 0.03;
enum { REWARM_STEPS = 8 };

static bool access_array(void *context, rumor_array array, size_t offset, size_t count,
                         float *values, bool writing) {
    const rumor_sim_model *model = &((rumor_sim_node *)context)->model;
    float *const arrays[] = {[RUMOR_WEIGHTS] = model->weights,
                             [RUMOR_GRADIENTS] = model->gradients,
                             [RUMOR_OPTIMIZER] = model->optimizer,
                             [RUMOR_BEST_WEIGHTS] = model->best};
    float *own = arrays[array] + offset;
    memcpy(writing ? own : values, writing ? values : own, count * sizeof *own);
    return true;
}

static void retire(void *context) {
    ((rumor_sim_node *)context)->state.retirements++;
}

static rumor_sim_site site_of(const rumor_sim_node *node) {
    return (rumor_sim_site){node->index + 1, node->setup.rows, node->setup.classes};
}

static double score(void *context, const rumor_task *task) {
    (void)task;
    const rumor_sim_node *node = context;
    return rumor_sim_model_loss(&node->model, site_of(node));
}

static bool compute_gradient(void *context, uint64_t samples) {
    rumor_sim_node *node = context;
    rumor_world *world = node->world;
    const rumor_sim_node_config *setup = &node->setup;
    double loss = rumor_sim_model_gradient(&node->model, site_of(node),
                                           rumor_random_next(&world->random), samples);
    for (size_t i = 0; setup->noise > 0 && i < node->model.count; i++)
        node->model.weights[i] += (float)(setup->noise * rumor_random_normal(&world->random));
    node->work.busy_us += 1000 * setup->step_ms * samples / RUMOR_SIM_BATCH;
    node->work.samples += samples;
    world->state.samples += samples;
    return isfinite(loss);
}

static void update(void *context, double progress, double lr_scale) {
    rumor_sim_node *node = context;
    double steps = node->model.optimizer[2 * node->model.count];
    double schedule = fmin(fmax(0.01, progress / WARM_UP), (1 - progress) / (1 - WARM_UP));
    rumor_sim_model_update(&node->model,
                           PEAK_LR * lr_scale * schedule * fmin(1, (steps + 1) / REWARM_STEPS));
    node->work.steps++;
}

static void reset_optimizer(void *context, double progress) {
    (void)progress;
    rumor_sim_model *model = &((rumor_sim_node *)context)->model;
    memset(model->optimizer, 0, rumor_sim_optimizer_size(model->count) * sizeof(float));
}

static bool is_loop(const rumor_sim_node *node) {
    return node->world->config.unit == RUMOR_BUDGET_NONE;
}

rumor_store rumor_sim_store(rumor_sim_node *node) {
    if (is_loop(node))
        return (rumor_store){node, access_array, retire, .reset_optimizer = reset_optimizer};
    return (rumor_store){node,   access_array,    retire, compute_gradient,
                         update, reset_optimizer, score};
}

static bool take_gradient(rumor_sim_node *node, uint64_t samples) {
    bool is_sound = compute_gradient(node, samples);
    node->work.divergences += !is_sound;
    return is_sound;
}

/* As someone else's loop calls the library: gradient, offer, update. */
static bool advance_loop(rumor_sim_node *node) {
    const rumor_view *view = &node->state.view;
    rumor_work *work = &node->work;
    if (node->loop_stage == RUMOR_SIM_BEFORE_GRADIENT) {
        if (view->phase != RUMOR_PHASE_TRAINING || work->done ||
            work->steps >= view->pause_at_steps || work->divergences != view->seen.divergences)
            return false;
        if (take_gradient(node, RUMOR_SIM_BATCH))
            node->loop_stage = RUMOR_SIM_HAS_GRADIENT;
        return true;
    }
    if (node->loop_stage == RUMOR_SIM_HAS_GRADIENT && view->wants_gradients) {
        node->loop_stage = RUMOR_SIM_HAS_OFFERED;
        work->offers++;
        return true;
    }
    if (view->wants_gradients && view->offers_met < work->offers)
        return false;
    update(node, (double)work->steps / (double)node->setup.steps, 1);
    node->loop_stage = RUMOR_SIM_BEFORE_GRADIENT;
    work->done = work->steps == node->setup.steps;
    return true;
}

bool rumor_sim_train(rumor_sim_node *node) {
    const rumor_view *view = &node->state.view;
    if (is_loop(node))
        return advance_loop(node);
    uint64_t samples = rumor_view_allowance(view, &node->work);
    double progress = rumor_view_fraction(view, &node->work);
    if (samples && take_gradient(node, samples))
        update(node, progress, view->lr_scale);
    return samples;
}
