#include "gossip/sim/model.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/random.h"

enum {
    INPUTS = RUMOR_SIM_INPUTS,
    HIDDEN = RUMOR_SIM_HIDDEN,
    CLASSES = RUMOR_SIM_CLASSES,
    POINTS = 1200,                        /* Of each class. */
    HELD_OUT = 200,                       /* The first of them, for judging a result. */
    SECOND_LAYER = (INPUTS + 1) * HIDDEN, /* Each layer is [inputs + 1][outputs], biases last. */
};

typedef struct {
    float points[CLASSES][POINTS][INPUTS];
} rumor_sim_data;

static rumor_sim_data data; /* The same in every run. */

/* A class is two clusters on opposite sides of the origin, so no linear model can learn it. */
static void make_data(void) {
    rumor_random random = {1};
    for (size_t class = 0; class < CLASSES; class ++) {
        double centre[INPUTS];
        for (size_t k = 0; k < INPUTS; k++)
            centre[k] = rumor_random_normal(&random);
        for (size_t i = 0; i < POINTS; i++)
            for (size_t k = 0; k < INPUTS; k++)
                data.points[class][i][k] =
                    (float)((i % 2 ? centre[k] : -centre[k]) + 0.6 * rumor_random_normal(&random));
    }
}

static const rumor_sim_data *get_data(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_data);
    return &data;
}

void rumor_sim_model_initialize(rumor_sim_model *model, uint64_t random_seed) {
    rumor_random random = {random_seed};
    for (size_t i = 0; i < model->count; i++)
        model->weights[i] = (float)(0.6 * rumor_random_uniform(&random) - 0.3);
}

static void dense(const float *layer, const float *x, size_t inputs, size_t outputs, float *y) {
    memcpy(y, layer + inputs * outputs, outputs * sizeof *y);
    for (size_t i = 0; i < inputs; i++)
        for (size_t k = 0; k < outputs; k++)
            y[k] += x[i] * layer[i * outputs + k];
}

static void add_dense_gradient(float *layer, const float *x, size_t inputs, size_t outputs,
                               const float *dy) {
    for (size_t i = 0; i <= inputs; i++)
        for (size_t k = 0; k < outputs; k++)
            layer[i * outputs + k] += (i < inputs ? x[i] : 1) * dy[k];
}

/* Returns the likeliest class. */
static size_t forward(const float *weights, const float *x, float *hidden, float *logits) {
    dense(weights, x, INPUTS, HIDDEN, hidden);
    for (size_t i = 0; i < HIDDEN; i++)
        hidden[i] = hidden[i] < 0 ? 0 : hidden[i];
    dense(weights + SECOND_LAYER, hidden, HIDDEN, CLASSES, logits);
    size_t best = 0;
    for (size_t k = 1; k < CLASSES; k++)
        best = logits[k] > logits[best] ? k : best;
    return best;
}

static double add_gradient(rumor_sim_model *model, const float *x, size_t class, float share) {
    float hidden[HIDDEN], logits[CLASSES], d_logits[CLASSES], d_hidden[HIDDEN] = {0}, sum = 0;
    float largest = logits[forward(model->weights, x, hidden, logits)];
    for (size_t k = 0; k < CLASSES; k++)
        sum += d_logits[k] = expf(logits[k] - largest);
    for (size_t k = 0; k < CLASSES; k++)
        d_logits[k] = share * (d_logits[k] / sum - (float)(k == class));
    for (size_t i = 0; i < HIDDEN; i++)
        for (size_t k = 0; hidden[i] > 0 && k < CLASSES; k++)
            d_hidden[i] += model->weights[SECOND_LAYER + i * CLASSES + k] * d_logits[k];
    add_dense_gradient(model->gradients + SECOND_LAYER, hidden, HIDDEN, CLASSES, d_logits);
    add_dense_gradient(model->gradients, x, INPUTS, HIDDEN, d_hidden);
    return logf(sum) + largest - logits[class];
}

/* A site's rows from `site.rows` on are those that it holds out. */
static const float *row_of(rumor_sim_site site, uint64_t index, size_t *class) {
    rumor_random row = {rumor_mix(site.id) + index};
    do
        *class = rumor_random_below(&row, CLASSES);
    while (site.classes && !(site.classes >> *class & 1));
    return get_data()->points[*class][HELD_OUT + rumor_random_below(&row, POINTS - HELD_OUT)];
}

double rumor_sim_model_loss(const rumor_sim_model *model, rumor_sim_site site) {
    double loss = 0;
    for (size_t i = 0, class; i < RUMOR_SIM_HELD_OUT; i++) {
        float hidden[HIDDEN], logits[CLASSES], sum = 0;
        const float *x = row_of(site, site.rows + i, &class);
        float largest = logits[forward(model->weights, x, hidden, logits)];
        for (size_t k = 0; k < CLASSES; k++)
            sum += expf(logits[k] - largest);
        loss += logf(sum) + largest - logits[class];
    }
    return loss / RUMOR_SIM_HELD_OUT;
}

double rumor_sim_model_gradient(rumor_sim_model *model, rumor_sim_site site, uint64_t random_seed,
                                size_t count) {
    rumor_random random = {random_seed};
    double loss = 0;
    memset(model->gradients, 0, RUMOR_SIM_WEIGHTS * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        size_t class;
        const float *x = row_of(site, rumor_random_below(&random, site.rows), &class);
        loss += add_gradient(model, x, class, 1 / (float)count);
    }
    for (size_t i = RUMOR_SIM_WEIGHTS; i < model->count; i++)
        model->gradients[i] =
            0.01F * (model->weights[i] + (float)rumor_random_uniform(&random) - 0.5F);
    return loss / (double)count;
}

void rumor_sim_model_update(rumor_sim_model *model, double lr) {
    static const float beta1 = 0.9F, beta2 = 0.98F, epsilon = 1e-8F, decay = 0.01F;
    float *m = model->optimizer, *v = m + model->count, steps = ++v[model->count];
    float c1 = 1 - powf(beta1, steps), c2 = 1 - powf(beta2, steps);
    for (size_t i = 0; i < model->count; i++) {
        float g = model->gradients[i], *w = &model->weights[i];
        m[i] += (1 - beta1) * (g - m[i]);
        v[i] += (1 - beta2) * (g * g - v[i]);
        *w -= (float)lr * (m[i] / c1 / (sqrtf(v[i] / c2) + epsilon) + decay * *w);
    }
}

double rumor_sim_accuracy(const float *weights, unsigned classes) {
    const rumor_sim_data *all = get_data();
    size_t right = 0, asked = 0;
    for (size_t class = 0; class < CLASSES; class ++) {
        for (size_t i = 0; i < HELD_OUT && (!classes || classes >> class & 1); i++, asked++) {
            float hidden[HIDDEN], logits[CLASSES];
            right += forward(weights, all->points[class][i], hidden, logits) == class;
        }
    }
    return (double)right / (double)asked;
}
