/* One row's gradient of a dense layer's matrix is the outer product of its input and its result's
 * gradient, so its norm is the product of theirs (Goodfellow, arXiv 1510.01799). The way back thus
 * comes in two parts: the results' gradients, which give each row's norm, and then the weights',
 * from those gradients scaled row by row. That takes no more matmuls than an ordinary step. */
#include "model/privacy/private_gradient.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/families/loss.h"
#include "model/layers/dense.h"
#include "model/learner/parts.h"

/* Peers see how long a step takes, which must not tell them how many rows it drew. So rows that
 * count for nothing fill it up to this many standard deviations above the mean. */
static const double PADDING_DEVIATIONS = 4;

struct rumor_private_gradient {
    rumor_network *network;
    rumor_feeder *feeder;
    rumor_secret_random *rng;
    const rumor_layer *first, *end; /* From the first layer that is trained. */
    uint32_t *rows;                 /* Of one pass, like the next. */
    double *factors;
};

rumor_status rumor_private_check_model(const char *model, bool head_only, rumor_error *err) {
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(model, &spec, err));
    if (spec.family == RUMOR_MLP || head_only)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "--dp-epsilon covers linear, mlp and a pretrained ResNet with --head-only, "
                      "but the model is %.*s",
                      (int)strcspn(model, ":"), model);
}

/* Any weight outside the dense layers, or any running statistic, would leave the site unclipped. */
static rumor_status find_trained_layers(rumor_private_gradient *g, rumor_error *err) {
    const rumor_graph *graph = &g->network->graph;
    size_t covered = 0;
    g->end = graph->layers + graph->layer_count;
    for (const rumor_layer *layer = graph->layers; layer < g->end; layer++) {
        rumor_dense_sides sides;
        if (!rumor_dense_is_trained(layer, &sides))
            continue;
        g->first = g->first ? g->first : layer;
        covered += (rumor_activations_size(sides.x) + sides.has_bias) * sides.y.channels;
    }
    if (!g->first || covered != g->network->weight_count)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--dp-epsilon covers dense layers, but the model trains others too");
    return RUMOR_OK;
}

static rumor_status prepare(rumor_private_gradient *g, rumor_error *err) {
    if (g->network->device->ops->submit)
        return rumor_fail(err, RUMOR_BAD_INPUT, "--dp-epsilon needs --device cpu");
    RUMOR_TRY(find_trained_layers(g, err));
    g->rows = calloc(g->network->design.samples, sizeof *g->rows);
    g->factors = calloc(g->network->design.samples, sizeof *g->factors);
    return g->rows && g->factors ? RUMOR_OK : rumor_out_of_memory(err);
}

rumor_status rumor_private_gradient_new(rumor_learner *learner, rumor_secret_random *rng,
                                        rumor_private_gradient **out, rumor_error *err) {
    if (!(*out = malloc(sizeof **out)))
        return rumor_out_of_memory(err);
    **out = (rumor_private_gradient){.network = rumor_learner_network(learner),
                                     .feeder = rumor_learner_feeder(learner),
                                     .rng = rng};
    rumor_status status = prepare(*out, err);
    if (status != RUMOR_OK) {
        rumor_private_gradient_free(*out);
        *out = NULL;
    }
    return status;
}

void rumor_private_gradient_free(rumor_private_gradient *g) {
    if (!g)
        return;
    free(g->rows);
    free(g->factors);
    free(g);
}

static float *map(const rumor_private_gradient *g, rumor_buffer buffer, size_t count) {
    return g->network->device->ops->map(g->network->device, buffer, count);
}

/* In double, where no float's square overflows. Several sums let the compiler use vectors. */
static double squared_norm(const float *x, size_t count) {
    enum { LANES = 8 };
    double lanes[LANES] = {0}, sum = 0;
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t k = 0; k < LANES; k++)
            lanes[k] += (double)x[i + k] * x[i + k];
    for (size_t i = whole; i < count; i++)
        sum += (double)x[i] * x[i];
    for (size_t k = 0; k < LANES; k++)
        sum += lanes[k];
    return sum;
}

static void add_squared_norms(const rumor_private_gradient *g, rumor_dense_sides sides,
                              size_t rows) {
    size_t inputs = rumor_activations_size(sides.x), outputs = sides.y.channels;
    const float *x = map(g, sides.x.values, rows * inputs);
    const float *d_y = map(g, sides.y.gradient, rows * outputs);
    for (size_t i = 0; i < rows; i++)
        g->factors[i] += (squared_norm(x + i * inputs, inputs) + sides.has_bias) *
                         squared_norm(d_y + i * outputs, outputs);
}

/* A factor of 0 clears both sides, since 0 times an infinity would spoil the sum. */
static void scale_rows(const rumor_private_gradient *g, rumor_dense_sides sides, size_t rows) {
    size_t inputs = rumor_activations_size(sides.x), outputs = sides.y.channels;
    float *x = map(g, sides.x.values, rows * inputs);
    float *d_y = map(g, sides.y.gradient, rows * outputs);
    for (size_t i = 0; i < rows; i++, x += inputs, d_y += outputs) {
        double factor = g->factors[i];
        for (size_t k = 0; k < outputs; k++)
            d_y[k] = (float)(d_y[k] * factor);
        if (factor == 0) {
            memset(x, 0, inputs * sizeof *x);
            memset(d_y, 0, outputs * sizeof *d_y);
        }
    }
}

/* Adds the clipped gradients of the first `drawn` rows of a pass. */
static void go_back(const rumor_private_gradient *g, const rumor_pass *pass, size_t drawn,
                    double clip) {
    rumor_device *device = g->network->device;
    rumor_dense_sides sides;
    memset(g->factors, 0, pass->samples * sizeof *g->factors);
    for (const rumor_layer *layer = g->end; layer-- > g->first;) {
        if (rumor_dense_is_trained(layer, &sides)) {
            add_squared_norms(g, sides, pass->samples);
            rumor_dense_back_to_input(layer, device, pass);
        } else {
            layer->kind->backward(layer->state, device, pass);
        }
    }
    for (size_t i = 0; i < pass->samples; i++) {
        double norm = sqrt(g->factors[i]);
        g->factors[i] = i >= drawn || !isfinite(norm) ? 0 : clip / fmax(norm, clip);
    }
    for (const rumor_layer *layer = g->first; layer < g->end; layer++) {
        if (rumor_dense_is_trained(layer, &sides)) {
            scale_rows(g, sides, pass->samples);
            rumor_dense_back_to_weights(layer, device, pass);
        }
    }
}

/* Returns the sum of the finite losses. */
static double run_pass(const rumor_private_gradient *g, const rumor_data *data, rumor_pass pass,
                       size_t drawn, double clip) {
    rumor_network *network = g->network;
    const rumor_batch *batch = rumor_feeder_rows(g->feeder, data, g->rows, pass.samples);
    rumor_pass with_gradient = pass;
    with_gradient.training = true;
    rumor_network_load(network, batch, &pass);
    rumor_network_forward(network, &pass);
    rumor_network_loss(network, batch, &with_gradient, (double)pass.samples);
    go_back(g, &pass, drawn, clip);
    const float *losses = map(g, network->losses, pass.samples);
    double sum = 0;
    for (size_t i = 0; i < pass.samples; i++)
        sum += isfinite(losses[i]) ? losses[i] : 0;
    return sum;
}

float rumor_private_gradient_compute(rumor_private_gradient *g, const rumor_data *data,
                                     const rumor_private_step *step) {
    rumor_network *network = g->network;
    size_t room = network->design.samples, done = 0;
    size_t padded = step->samples + (size_t)(PADDING_DEVIATIONS * sqrt((double)step->samples));
    /* Poisson sampling: the gaps between the rows that are taken are geometric. */
    uint64_t all = rumor_data_train_count(data), next = rumor_secret_geometric(g->rng, step->rate);
    double loss = 0;
    while (next < all || done < padded) {
        size_t drawn = 0;
        for (; drawn < room && next < all; next += 1 + rumor_secret_geometric(g->rng, step->rate))
            g->rows[drawn++] = (uint32_t)next;
        size_t count = rumor_clamp(rumor_excess(padded, done), drawn, room);
        for (size_t i = drawn; i < count; i++)
            g->rows[i] = (uint32_t)(rumor_secret_word(g->rng) % all);
        rumor_pass pass = {.samples = count, .length = 1, .accumulates = done > 0};
        loss += run_pass(g, data, pass, drawn, step->clip);
        done += count;
    }
    size_t size = network->trainable;
    rumor_secret_add_noise(g->rng, map(g, network->graph.gradients, size), size,
                           step->noise * step->clip, 1 / (double)step->samples);
    bool is_sound = isfinite(squared_norm(rumor_network_weights(network), size));
    return is_sound ? (float)fmin(loss / (double)done, FLT_MAX) : NAN;
}

void rumor_private_gradient_clear(rumor_private_gradient *g) {
    rumor_device *device = g->network->device;
    device->ops->zero(device, g->network->trainable, g->network->graph.gradients);
}
