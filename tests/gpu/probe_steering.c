/* Trades of steered weights, on a device and on the host, side by side. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "gossip/task.h"
#include "model/gpu/devices.h"
#include "tests/gpu/probe.h"

enum { OFFSET = 3, COUNT = 3 * RUMOR_CODEC_BLOCK + 77, ALL = OFFSET + COUNT + 5 };
enum { X, LAGGING, PULL, SQUARES, ARRAYS };

typedef struct {
    rumor_device *device;
    rumor_buffer buffers[ARRAYS];
    float host[ARRAYS][ALL];
    bool has_squares;
} twins;

static bool is_near(float a, float b, float limit) {
    return fabsf(a - b) <= limit;
}

static float stiffness_in(const rumor_task *task, size_t start, unsigned bits) {
    float stiffness;
    memcpy(&stiffness,
           task->payload + rumor_codec_size(start, bits) + RUMOR_CODEC_LANES * sizeof(uint16_t),
           sizeof stiffness);
    return stiffness;
}

/* From new weights. Returns the host's task. */
static rumor_task *trade_on_both(twins *t, rumor_task_kind kind, rumor_deal deal,
                                 const rumor_task *from, rumor_random *rng) {
    const rumor_backend *ops = t->device->ops;
    for (size_t a = 0; a < ARRAYS; a++) {
        for (size_t i = 0; i < ALL; i++)
            t->host[a][i] = (float)rumor_random_uniform(rng);
        ops->load_values(t->device, ALL, t->host[a], t->buffers[a]);
    }
    rumor_task *near = rumor_task_new(kind, OFFSET, COUNT, deal),
               *far = rumor_task_new(kind, OFFSET, COUNT, deal);
    REQUIRE(near && far);
    rumor_span given = {from ? from->payload : NULL, from ? from->size : 0};
    REQUIRE(!from || (rumor_task_load(near, given) && rumor_task_load(far, given)));

    rumor_task_run(near, t->host[X],
                   &(rumor_steering_arrays){t->host[LAGGING], t->host[PULL],
                                            t->has_squares ? t->host[SQUARES] : NULL, 0.25F});
    ops->trade(t->device,
               &(rumor_traded){t->buffers[X], t->buffers[LAGGING], t->buffers[PULL],
                               t->has_squares ? t->buffers[SQUARES] : (rumor_buffer){0}, 0.25F},
               &(rumor_trade){(rumor_trade_kind)kind, OFFSET, COUNT, far->payload, &far->diverged,
                              &far->deal});
    ops->finish_trades(t->device);

    REQUIRE(!near->diverged && !far->diverged &&
            (kind == RUMOR_TASK_OFFER || near->deal.pull2 > 0));
    REQUIRE(is_near(far->deal.pull2, near->deal.pull2, 1e-4F * near->deal.pull2));
    REQUIRE(is_near(far->deal.stiffness2, near->deal.stiffness2, 1e-4F * near->deal.stiffness2));
    unsigned bits = kind == RUMOR_TASK_OFFER ? deal.offer_bits : deal.delta_bits;
    for (size_t start = 0; start < COUNT; start += RUMOR_CODEC_BLOCK)
        REQUIRE(is_near(stiffness_in(far, start, bits), stiffness_in(near, start, bits), 1e-5F));
    for (size_t a = 0; a < ARRAYS; a++) {
        const float *values = ops->view(t->device, t->buffers[a], ALL);
        for (size_t i = 0; i < ALL; i++) /* A rounding may fall the other way. */
            REQUIRE(is_near(values[i], t->host[a][i], 2e-3F));
    }
    free(far);
    return near;
}

int probe_steering(const char *name) {
    static twins t;
    rumor_error err;
    rumor_device_choice choice;
    must(rumor_device_open(name, &(rumor_device_config){0}, &t.device, &choice, &err), &err);
    for (size_t a = 0; a < ARRAYS; a++)
        must(t.device->ops->alloc(t.device, ALL, &t.buffers[a], &err), &err);
    rumor_random rng = {1};
    const size_t steered[] = {COUNT, RUMOR_CODEC_BLOCK + 43, 1};
    for (size_t i = 0; i < 6; i++) {
        rumor_deal deal = {.offer_bits = 13,
                           .delta_bits = 12,
                           .part = 0.5F,
                           .limit_norms = 100,
                           .share = 0.75F,
                           .steered = steered[i / 2],
                           .stretch = 1.5F,
                           .gain = -2};
        t.has_squares = i % 2;
        rumor_task *task = NULL;
        for (rumor_task_kind kind = RUMOR_TASK_OFFER; kind <= RUMOR_TASK_APPLY; kind++) {
            rumor_task *next = trade_on_both(&t, kind, deal, task, &rng);
            free(task);
            task = next;
        }
        free(task);
    }
    for (size_t a = 0; a < ARRAYS; a++)
        t.device->ops->release(t.device, t.buffers[a]);
    t.device->ops->close(t.device);
    return 0;
}
