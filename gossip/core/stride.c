/* How far a node's weights move in one step, by themselves.
 *
 * Distances between members cannot show up a sickness that they have all caught: noise that is let
 * in makes everyone far from everyone. But no optimizer makes weights leap about, or spring back
 * after an exchange. So now and then a node reads one fragment just after a delta, and again a step
 * or so later, and every message tells how far it moved. Weights that end up just where they were
 * at one of the last two readings, despite deltas and steps between, are stale: they tell the
 * longest stride. */
#include <math.h>
#include <string.h>

#include "gossip/core/state.h"

enum {
    FIRST_STEPS = 50, /* Read as often as can be, since nothing else guards these. */
    EVERY_MS = 200,
    EVERY_STEPS = 10, /* A read waits for a GPU. */
    COMPARED = 8,     /* Other members. */
    STUCK_READINGS = 4,
    RESTLESS = 8, /* Times the median. */
};

static const double LONGEST = 1e30;

static uint64_t watched_fragment(const rumor_core *core) {
    return core->averaged_fragments / 2;
}

static void read_watched(rumor_core *core) {
    rumor_task *task =
        rumor_fragment_task(core, RUMOR_TASK_READ, watched_fragment(core), (rumor_deal){0});
    if (task) {
        task->serial = core->stride.serial;
        rumor_submit(core, task);
    }
}

void rumor_stride_on_submit(rumor_core *core, const rumor_task *task) {
    rumor_stride *stride = &core->stride;
    bool is_delta = task->kind == RUMOR_TASK_ANSWER || task->kind == RUMOR_TASK_APPLY;
    if (task->fragment != watched_fragment(core) || !(is_delta || task->kind == RUMOR_TASK_WRITE))
        return;
    if (stride->serial && stride->has_asked_twice) /* Both reads come before this. */
        return;
    stride->serial = 0;
    stride->has_asked_twice = false;
    if (is_delta && core->members.ready > 1 && core->now_ms >= stride->next_at_ms &&
        rumor_core_phase(core) == RUMOR_PHASE_TRAINING) {
        stride->serial = ++core->serial;
        read_watched(core);
    }
}

static double distance(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
    return sqrt(sum);
}

static bool is_stuck(rumor_stride *stride, const float *weights, size_t count) {
    double place = 0;
    for (size_t i = 0; i < count; i++)
        place += (double)weights[i] * weights[i];
    bool is_back = place > 0 && (place == stride->places[0] || place == stride->places[1]);
    stride->places[1] = stride->places[0];
    stride->places[0] = place;
    stride->stuck_for = is_back ? STUCK_READINGS : rumor_excess(stride->stuck_for, 1);
    return stride->stuck_for > 0;
}

void rumor_stride_task_done(rumor_core *core, const rumor_task *task) {
    rumor_stride *stride = &core->stride;
    if (task->serial != stride->serial)
        return;
    size_t count = task->count - task->fixed;
    if (!stride->has_asked_twice) {
        memcpy(stride->before, task->payload, count * sizeof(float));
        stride->before_steps = core->work.steps;
        stride->has_asked_twice = true;
        read_watched(core);
        return;
    }
    stride->serial = 0;
    uint64_t steps = core->work.steps - stride->before_steps;
    if (!steps || task->diverged)
        return;
    double latest = distance(stride->before, (const float *)task->payload, count) / (double)steps;
    latest /= core->work.lr > 0 ? core->work.lr : 1; /* Members read at different times. */
    /* The count of steps may be ahead of the reads, which then find that nothing has moved. */
    if (latest > 0) {
        stride->own = fmin(fmin(latest, stride->previous), LONGEST); /* One leap may be momentum. */
        stride->previous = latest;
    }
    if (is_stuck(stride, (const float *)task->payload, count))
        stride->own = LONGEST;
    if (core->work.steps >= FIRST_STEPS)
        stride->next_at_ms =
            core->now_ms + rumor_max(EVERY_MS, (uint64_t)(EVERY_STEPS * rumor_step_ms(core)));
}

static bool has_stride(const rumor_core *core, const rumor_member *member) {
    return member->stride > 0 && rumor_member_is_kin(core, member);
}

/* The same as asking whether it is so far above the median, with nothing to sort. */
bool rumor_stride_is_restless(rumor_core *core, const rumor_member *member) {
    rumor_member *others[COMPARED];
    size_t count = rumor_members_pick_many(core, has_stride, others, COMPARED);
    size_t calm = core->stride.own > 0 && RESTLESS * core->stride.own < member->stride;
    for (size_t i = 0; i < count; i++)
        calm += RESTLESS * others[i]->stride < member->stride;
    return 2 * calm > count + (core->stride.own > 0);
}
