#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "gossip/codec.h"
#include "gossip/task.h"

TestSuite(task, .timeout = 600);

enum { MOST = 5000 };

static void fill(float *x, size_t count, rumor_random *rng) {
    for (size_t i = 0; i < count; i++)
        x[i] = (float)rumor_random_normal(rng);
}

static rumor_task *run(rumor_task_kind kind, const rumor_task *input, float *x, size_t count) {
    rumor_task *task = rumor_task_new(kind, 0, count);
    cr_assert(task);
    if (input)
        cr_assert(rumor_task_load(task, (rumor_span){input->payload, input->size}));
    rumor_task_run(task, x);
    return task;
}

Test(task, the_codec_errs_by_half_a_level_of_each_block) {
    static float x[MOST], y[MOST];
    static char bytes[2 * MOST];
    for (unsigned seed = 1; seed <= 50; seed++) {
        rumor_random rng = {seed};
        size_t count = 1 + rumor_random_below(&rng, MOST);
        fill(x, count, &rng);
        x[0] = 1000; /* Must coarsen its own block only. */
        memset(y, 0, sizeof y);
        cr_assert(rumor_codec_encode(x, count, bytes + 1));
        rumor_codec_add(bytes + 1, count, 1, y);
        for (size_t start = 0; start < count; start += RUMOR_CODEC_BLOCK) {
            double largest = 0, error = 0;
            for (size_t i = start; i < count && i < start + RUMOR_CODEC_BLOCK; i++) {
                largest = fmax(largest, fabsf(x[i]));
                error = fmax(error, fabsf(x[i] - y[i]));
            }
            cr_assert_leq(error, 0.5001 * largest / 127, "seed %u", seed);
        }
    }
}

Test(task, a_pair_meets_halfway_and_keeps_its_sum_and_its_steps) {
    static float a[MOST], b[MOST], a0[MOST], b0[MOST];
    for (unsigned seed = 1; seed <= 20; seed++) {
        rumor_random rng = {seed};
        size_t count = 100 + rumor_random_below(&rng, MOST - 100);
        fill(a0, count, &rng);
        fill(b0, count, &rng);
        memcpy(a, a0, sizeof a);
        memcpy(b, b0, sizeof b);
        rumor_task *offer = run(RUMOR_TASK_OFFER, NULL, a, count);
        rumor_task *answer = run(RUMOR_TASK_ANSWER, offer, b, count);
        for (size_t i = 0; i < count; i++)
            a[i] += 1; /* A trains on while it waits. */
        rumor_task *applied = run(RUMOR_TASK_APPLY, answer, a, count);

        double distance2 = 0, sum_error = 0, gap = 0;
        for (size_t i = 0; i < count; i++) {
            distance2 += pow((double)a0[i] - b0[i], 2);
            sum_error = fmax(sum_error, fabs((double)a[i] + b[i] - a0[i] - b0[i] - 1));
            gap = fmax(gap, fabs(a[i] - 1.0 - b[i]));
        }
        cr_assert_lt(sum_error, 2e-6, "seed %u", seed);
        cr_assert_lt(gap, 0.06, "seed %u", seed);
        cr_assert_float_eq(answer->distance2 / distance2, 1, 0.01, "seed %u", seed);
        cr_assert_float_eq(applied->distance2 / distance2, 1, 0.01, "seed %u", seed);
        free(offer);
        free(answer);
        free(applied);
    }
}

Test(task, unsound_weights_are_never_handed_out) {
    const float poisons[] = {NAN, INFINITY, -INFINITY, -2 * RUMOR_MAX_WEIGHT};
    const rumor_task_kind kinds[] = {RUMOR_TASK_OFFER, RUMOR_TASK_ANSWER, RUMOR_TASK_READ,
                                     RUMOR_TASK_DIGEST};
    static float sound[MOST], x[MOST];
    rumor_task *offer = run(RUMOR_TASK_OFFER, NULL, sound, MOST);
    cr_assert_not(offer->diverged);
    for (size_t p = 0; p < 4; p++) {
        for (size_t k = 0; k < 4; k++) {
            x[MOST - 1] = 2 * poisons[p];
            rumor_task *task = run(kinds[k], kinds[k] == RUMOR_TASK_ANSWER ? offer : NULL, x, MOST);
            cr_assert(task->diverged, "poison %zu, kind %zu", p, k);
            free(task);
        }
    }
    free(offer);
}

Test(task, unsound_or_missized_payloads_are_never_taken_in) {
    float payload[300] = {0};
    const rumor_task_kind kinds[] = {RUMOR_TASK_ANSWER, RUMOR_TASK_APPLY, RUMOR_TASK_WRITE};
    for (size_t k = 0; k < 3; k++) {
        rumor_task *task = rumor_task_new(kinds[k], 0, 300);
        cr_assert(task);
        rumor_span bytes = {(const char *)payload, task->size};
        payload[65] = 0; /* Also the second block's scale. */
        cr_assert(rumor_task_load(task, bytes));
        cr_assert_not(rumor_task_load(task, (rumor_span){bytes.data, bytes.size - 1}));
        payload[65] = NAN;
        cr_assert_not(rumor_task_load(task, bytes));
        payload[65] = 3e38f;
        cr_assert_not(rumor_task_load(task, bytes));
        free(task);
    }
}
