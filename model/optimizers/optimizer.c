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

static void update_muon(rumor_optimizer *optimizer, float lr) {
    const rumor_graph *graph = &optimizer->network->graph;
    muon_terms terms = optimizer->network->design.input == RUMOR_INPUT_TOKENS ? LANGUAGE_MODEL_MUON
                                                                              : CLASSIFIER_MUON;
    for (const rumor_parameter *p = graph->parameters;
         p < graph->parameters + graph->parameter_count; p++) {
        if (p->role != RUMOR_MATRIX)
            continue;
        rumor_buffer w = rumor_buffer_at(graph->weights, p->offset);
        rumor_buffer g = rumor_buffer_at(graph->gradients, p->offset);
        rumor_buffer m = rumor_buffer_at(optimizer->moments[0], p->offset);
        blend(optimizer, p->count, terms.momentum, m, 1 - terms.momentum, g, m);
        blend(optimizer, p->count, terms.momentum, m, 1 - terms.momentum, g, g); /* Nesterov's. */
        size_t inputs = p->count / p->outputs;
        float size = rumor_orthogonalise(&optimizer->orthogonaliser, p->rows, p->columns, &g) *
                     sqrtf(fmaxf(1, (float)p->outputs / (float)inputs));
        blend(optimizer, p->count, (float)(1 - lr * WEIGHT_DECAY), w, -lr * size, g, w);
    }
    adamw_from(optimizer, optimizer->network->counts[RUMOR_MATRIX], lr * terms.rest);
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
    for (const rumor_parameter *p = graph->parameters;
         p < graph->parameters + graph->parameter_count; p++)
        if (p->role == RUMOR_MATRIX)
            rumor_newton_schulz_plan(work, p->rows, p->columns);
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
