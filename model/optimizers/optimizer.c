#include "model/optimizers/optimizer.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

static const double WEIGHT_DECAY = 0.01;

typedef struct {
    double beta1, beta2, epsilon;
} adam_terms;
static const adam_terms CLASSIFIER = {0.7, 0.98, 1e-4}, LANGUAGE_MODEL = {0.9, 0.95, 1e-8};
static const float SGD_MOMENTUM = 0.9F;

typedef struct {
    float momentum;
    float rest; /* Of its rate, for the weights that it leaves to AdamW. */
} muon_terms;
/* A classifier takes few steps with large batches, so it needs less memory of them. */
static const muon_terms CLASSIFIER_MUON = {0.8F, 0.1F}, LANGUAGE_MODEL_MUON = {0.9F, 0.3F};

static void blend(const rumor_optimizer *optimizer, size_t count, float a, rumor_buffer x, float b,
                  rumor_buffer y, rumor_buffer out) {
    rumor_device *device = optimizer->network->device;
    device->ops->blend(device,
                       &(rumor_blend){.count = count, .a = a, .b = b, .x = x, .y = y, .out = out});
}

static void adamw_from(rumor_optimizer *optimizer, size_t first, float lr) {
    const rumor_network *network = optimizer->network;
    adam_terms terms = network->design.input == RUMOR_INPUT_TOKENS ? LANGUAGE_MODEL : CLASSIFIER;
    /* m / c1 / (sqrt(v) / c2 + e) is (c2 / c1) m / (sqrt(v) + c2 e), which spares the kernel two
     * of its three divisions. */
    double c1 = 1 - pow(terms.beta1, (double)optimizer->steps);
    double c2 = sqrt(1 - pow(terms.beta2, (double)optimizer->steps));
    rumor_adamw op = {.count = network->trainable - first,
                      .beta1 = (float)terms.beta1,
                      .beta2 = (float)terms.beta2,
                      .keep = (float)(1 - lr * WEIGHT_DECAY),
                      .step = (float)(lr * c2 / c1),
                      .epsilon = (float)(terms.epsilon * c2),
                      .w = rumor_buffer_at(network->graph.weights, first),
                      .g = rumor_buffer_at(network->graph.gradients, first),
                      .m = rumor_buffer_at(optimizer->moments[0], first),
                      .v = rumor_buffer_at(optimizer->moments[1], first)};
    if (op.count > 0)
        network->device->ops->adamw(network->device, &op);
}

static void update_adamw(rumor_optimizer *optimizer, float lr) {
    adamw_from(optimizer, 0, lr);
}

static void update_sgd(rumor_optimizer *optimizer, float lr) {
    const rumor_network *network = optimizer->network;
    rumor_buffer w = network->graph.weights, m = optimizer->moments[0];
    blend(optimizer, network->trainable, SGD_MOMENTUM, m, 1, network->graph.gradients, m);
    blend(optimizer, network->trainable, 1, w, -lr, m, w);
}

enum { MOST_STACKED = 64, MOST_STACKED_VALUES = 1 << 25 };

/* Matrices of one shape, which Muon takes at once. */
typedef struct {
    const rumor_parameter *members[MOST_STACKED];
    size_t count;
} matrix_group;

static bool have_one_shape(const rumor_parameter *a, const rumor_parameter *b) {
    return a->role == b->role && a->rows == b->rows && a->columns == b->columns;
}

/* Empty unless `first` is a matrix that begins a group. */
static matrix_group group_from(const rumor_network *network, const rumor_parameter *first) {
    const rumor_parameter *all = network->graph.parameters,
                          *end = all + network->graph.parameter_count;
    matrix_group group = {0};
    if (first->role != RUMOR_MATRIX)
        return group;
    size_t most = network->device->prefers_batches
                      ? rumor_clamp(MOST_STACKED_VALUES / first->count, 1, MOST_STACKED)
                      : 1;
    size_t before = 0;
    for (const rumor_parameter *p = all; most > 1 && p < first; p++)
        before += have_one_shape(p, first);
    for (const rumor_parameter *p = first; before % most == 0 && group.count < most && p < end; p++)
        if (have_one_shape(p, first))
            group.members[group.count++] = p;
    return group;
}

static void update_group(rumor_optimizer *optimizer, const matrix_group *group, float momentum,
                         float lr) {
    const rumor_graph *graph = &optimizer->network->graph;
    const rumor_parameter *first = group->members[0];
    size_t count = first->count;
    rumor_buffer x =
        group->count > 1 ? optimizer->stack : rumor_buffer_at(graph->gradients, first->offset);
    for (size_t i = 0; i < group->count; i++) {
        rumor_buffer g = rumor_buffer_at(graph->gradients, group->members[i]->offset);
        rumor_buffer m = rumor_buffer_at(optimizer->moments[0], group->members[i]->offset);
        rumor_buffer nesterov = rumor_buffer_at(x, i * count);
        blend(optimizer, count, momentum, m, 1 - momentum, g, m);
        blend(optimizer, count, momentum, m, 1 - momentum, g, nesterov);
    }
    float factor = rumor_orthogonalise(&optimizer->orthogonaliser, group->count, first->rows,
                                       first->columns, &x);
    for (size_t i = 0; i < group->count; i++) {
        size_t outputs = group->members[i]->outputs, inputs = count / outputs;
        float size = factor * sqrtf(fmaxf(1, (float)outputs / (float)inputs));
        rumor_buffer w = rumor_buffer_at(graph->weights, group->members[i]->offset);
        blend(optimizer, count, (float)(1 - lr * WEIGHT_DECAY), w, -lr * size,
              rumor_buffer_at(x, i * count), w);
    }
}

static void update_muon(rumor_optimizer *optimizer, float lr) {
    const rumor_network *network = optimizer->network;
    muon_terms terms =
        network->design.input == RUMOR_INPUT_TOKENS ? LANGUAGE_MODEL_MUON : CLASSIFIER_MUON;
    for (size_t i = 0; i < network->graph.parameter_count; i++) {
        matrix_group group = group_from(network, &network->graph.parameters[i]);
        if (group.count)
            update_group(optimizer, &group, terms.momentum, lr);
    }
    adamw_from(optimizer, network->counts[RUMOR_MATRIX], lr * terms.rest);
}

static const rumor_optimizer_kind KINDS[] = {
    {.name = "adamw",
     .moment_count = 2,
     .moments = {{.name = "exp_avg"}, {.name = "exp_avg_sq", .never_negative = true}},
     .update = update_adamw},
    {.name = "sgd",
     .moment_count = 1,
     .moments = {{.name = "momentum_buffer"}},
     .update = update_sgd},
    {.name = "muon",
     .moment_count = 2,
     .moments = {{.name = "exp_avg"}, {.name = "exp_avg_sq", .never_negative = true}},
     .update = update_muon},
};

rumor_status rumor_optimizer_find(const char *name, const rumor_optimizer_kind **out,
                                  rumor_error *err) {
    for (size_t i = 0; i < RUMOR_COUNT(KINDS); i++) {
        if (strcmp(name, KINDS[i].name) == 0) {
            *out = &KINDS[i];
            return RUMOR_OK;
        }
    }
    rumor_error_set(err, RUMOR_BAD_INPUT, "optimizer '%.40s': expected adamw, sgd or muon", name);
    rumor_text_clean(err->message);
    return RUMOR_BAD_INPUT;
}

static rumor_status alloc_for_muon(rumor_optimizer *optimizer, rumor_error *err) {
    const rumor_graph *graph = &optimizer->network->graph;
    rumor_newton_schulz *work = &optimizer->orthogonaliser;
    work->device = optimizer->network->device;
    size_t stacked = 0;
    for (size_t i = 0; i < graph->parameter_count; i++) {
        const rumor_parameter *p = &graph->parameters[i];
        size_t batch = group_from(optimizer->network, p).count;
        rumor_newton_schulz_plan(work, batch, p->rows, p->columns);
        stacked = rumor_max(stacked, batch > 1 ? batch * p->count : 0);
    }
    if (stacked)
        RUMOR_TRY(work->device->ops->alloc(work->device, stacked, &optimizer->stack, err));
    return rumor_newton_schulz_alloc(work, err);
}

rumor_status rumor_optimizer_alloc(rumor_optimizer *optimizer, const rumor_optimizer_kind *kind,
                                   float clip, rumor_network *network, rumor_error *err) {
    rumor_device *device = network->device;
    *optimizer = (rumor_optimizer){.kind = kind, .network = network, .clip = clip};
    for (size_t i = 0; i < kind->moment_count; i++)
        RUMOR_TRY(device->ops->alloc(device, network->trainable, &optimizer->moments[i], err));
    return kind->update == update_muon ? alloc_for_muon(optimizer, err) : RUMOR_OK;
}

void rumor_optimizer_release(rumor_optimizer *optimizer) {
    if (!optimizer->kind)
        return;
    rumor_device *device = optimizer->network->device;
    for (size_t i = 0; i < optimizer->kind->moment_count; i++)
        device->ops->release(device, optimizer->moments[i]);
    device->ops->release(device, optimizer->stack);
    rumor_newton_schulz_release(&optimizer->orthogonaliser);
}

void rumor_optimizer_reset(rumor_optimizer *optimizer) {
    rumor_device *device = optimizer->network->device;
    for (size_t i = 0; i < optimizer->kind->moment_count; i++)
        device->ops->zero(device, optimizer->network->trainable, optimizer->moments[i]);
    optimizer->steps = 0;
}

void rumor_optimizer_step(rumor_optimizer *optimizer, float lr) {
    const rumor_network *network = optimizer->network;
    rumor_rescale clip = {.count = network->trainable,
                          .norm = optimizer->clip,
                          .only_down = true,
                          .x = network->graph.gradients};
    if (clip.norm > 0)
        network->device->ops->rescale(network->device, &clip);
    optimizer->steps++;
    optimizer->kind->update(optimizer, lr);
}
