/* Gossip's own tasks, on a device and on the host, side by side. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "gossip/codec.h"
#include "gossip/task.h"
#include "tests/gpu/probe.h"

enum { OFFSET = 3, COUNT = 5 * RUMOR_CODEC_BLOCK + 77, ALL = OFFSET + COUNT + 5 };

static const rumor_deal DEAL = {
    .offer_bits = 9, .delta_bits = 7, .part = 0.5F, .limit_norms = 100, .share = 1};

typedef struct {
    const rumor_far_weights *far;
    float twin[ALL]; /* What the device's weights would be on the host. */
    float other[ALL];
} pair;

static void copy_twin(pair *p) {
    memcpy(p->far->map(p->far->context, 0, ALL, true), p->twin, sizeof p->twin);
}

static void require_near(const float *a, const float *b, size_t count, float limit) {
    for (size_t i = 0; i < count; i++)
        REQUIRE(fabsf(a[i] - b[i]) <= limit);
}

static const float *device_weights(const pair *p) {
    return p->far->map(p->far->context, 0, ALL, false);
}

static rumor_task *new_task(rumor_task_kind kind, const rumor_task *from) {
    rumor_task *task = rumor_task_new(kind, OFFSET, COUNT, DEAL);
    REQUIRE(task && (!from || rumor_task_load(task, (rumor_span){from->payload, from->size})));
    return task;
}

static rumor_task *on_host(float *weights, rumor_task_kind kind, const rumor_task *from) {
    rumor_task *task = new_task(kind, from);
    rumor_task_run(task, weights, NULL);
    return task;
}

/* A rounding may fall the other way, but only for a value in a hundred. */
static rumor_task *on_both(pair *p, rumor_task_kind kind, const rumor_task *from) {
    rumor_task *task = new_task(kind, from), *twin = on_host(p->twin, kind, from);
    rumor_task_start(task, p->far);
    p->far->finish(p->far->context);
    REQUIRE(task->diverged == twin->diverged && task->digest == twin->digest);
    if (!task->diverged) {
        require_near(&task->deal.distance2, &twin->deal.distance2, 1, 1e-4F * twin->deal.distance2);
        require_near(&task->deal.norm2, &twin->deal.norm2, 1, 1e-4F * twin->deal.norm2);
        size_t different = 0;
        for (size_t i = 0; i < task->size; i++)
            different += task->payload[i] != twin->payload[i];
        REQUIRE(different <= task->size / 100);
    }
    free(twin);
    return task;
}

static void exchange(pair *p, bool device_offers) {
    float before[ALL], after[ALL];
    for (size_t i = 0; i < ALL; i++)
        before[i] = p->twin[i] + p->other[i];
    rumor_task *task = NULL;
    for (rumor_task_kind kind = RUMOR_TASK_OFFER; kind <= RUMOR_TASK_APPLY; kind++) {
        bool on_device = device_offers == (kind != RUMOR_TASK_ANSWER);
        rumor_task *next = on_device ? on_both(p, kind, task) : on_host(p->other, kind, task);
        free(task);
        task = next;
    }
    free(task);
    const float *weights = device_weights(p);
    for (size_t i = 0; i < ALL; i++)
        after[i] = weights[i] + p->other[i];
    require_near(before, after, ALL, 1e-6F);
    require_near(weights + OFFSET, p->other + OFFSET, COUNT, 0.03F);
    require_near(weights, p->twin, ALL, 0.02F);
}

/* More trades than a flight holds, all queued at once, on parts that repeat or overlap. */
static void check_order(pair *p, rumor_random *rng) {
    enum { TRADES = 1100, PART = 40 };
    static rumor_task *tasks[TRADES];
    static float norms[TRADES];
    for (size_t i = 0; i < TRADES; i++) {
        size_t offset = rumor_random_below(rng, 20) * PART + (i == TRADES - 20 ? PART / 2 : 0);
        rumor_task *offer = rumor_task_new(RUMOR_TASK_OFFER, offset, PART, DEAL);
        rumor_task *twin = rumor_task_new(RUMOR_TASK_ANSWER, offset, PART, DEAL);
        tasks[i] = rumor_task_new(RUMOR_TASK_ANSWER, offset, PART, DEAL);
        REQUIRE(offer && twin && tasks[i]);
        for (size_t j = offset; j < offset + PART; j++)
            p->other[j] = (float)(2 * rumor_random_uniform(rng) - 1);
        rumor_task_run(offer, p->other, NULL);
        rumor_span offered = {offer->payload, offer->size};
        REQUIRE(rumor_task_load(twin, offered) && rumor_task_load(tasks[i], offered));
        rumor_task_run(twin, p->twin, NULL);
        rumor_task_start(tasks[i], p->far);
        norms[i] = twin->deal.norm2;
        free(offer);
        free(twin);
    }
    p->far->finish(p->far->context);
    for (size_t i = 0; i < TRADES; i++) {
        require_near(&tasks[i]->deal.norm2, &norms[i], 1, 0.03F * norms[i]);
        free(tasks[i]);
    }
    require_near(device_weights(p), p->twin, ALL, 0.03F);
}

static void start_over(pair *p, rumor_random *rng) {
    for (size_t i = 0; i < ALL; i++) {
        bool silent = (i - OFFSET) / RUMOR_CODEC_BLOCK == 2; /* A block of zeros has no scale. */
        p->twin[i] = silent ? 0 : (float)(2 * rumor_random_uniform(rng) - 1);
        p->other[i] = silent ? 0 : (float)(2 * rumor_random_uniform(rng) - 1);
    }
    copy_twin(p);
}

int probe_gossip(const char *device) {
    enter_scratch();
    write_folder("images", 8, 0, 4);
    rumor_data *data = open_data((rumor_data_config){.path = "images"});
    rumor_learner *learner = new_learner(
        data, (rumor_learner_config){.model = "mlp:256", .optimizer = "sgd", .device = device});
    static pair p;
    p.far = rumor_learner_far_weights(learner);
    REQUIRE(p.far && rumor_learner_parameters(learner) >= ALL);
    rumor_random rng = {1};
    for (int device_offers = 0; device_offers < 2; device_offers++) {
        start_over(&p, &rng);
        exchange(&p, device_offers);
    }

    rumor_task *copy = on_host(p.other, RUMOR_TASK_READ, NULL);
    free(on_both(&p, RUMOR_TASK_WRITE, copy));
    free(on_both(&p, RUMOR_TASK_DIGEST, NULL));
    free(copy);

    start_over(&p, &rng);
    check_order(&p, &rng);

    rumor_task *offer = on_host(p.other, RUMOR_TASK_OFFER, NULL);
    const float unsound[] = {NAN, -INFINITY, 1e20F};
    for (size_t i = 0; i < 6; i++) {
        start_over(&p, &rng);
        p.twin[OFFSET + 200 * i] = unsound[i / 2];
        copy_twin(&p);
        rumor_task *task =
            i % 2 ? on_both(&p, RUMOR_TASK_ANSWER, offer) : on_both(&p, RUMOR_TASK_OFFER, NULL);
        REQUIRE(task->diverged);
        free(task);
    }
    free(offer);
    rumor_learner_free(learner);
    rumor_data_close(data);
    leave_scratch();
    return 0;
}
