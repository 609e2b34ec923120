#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "gossip/codec.h"
#include "gossip/task.h"

TestSuite(task, .timeout = 600);

enum { MOST = 5000 };

static rumor_deal deal_of(unsigned offer_bits, unsigned delta_bits) {
    return (rumor_deal){offer_bits, delta_bits, .part = 0.5f, .limit2 = 1e30f, .share = 1};
}

/* A pair that differs by about `gap`. */
static void fill(float *a, float *b, size_t count, double gap, rumor_random *rng) {
    for (size_t i = 0; i < count; i++) {
        a[i] = (float)rumor_random_normal(rng);
        b[i] = a[i] + (float)(gap * rumor_random_normal(rng));
    }
}

static rumor_task *run(rumor_task_kind kind, rumor_deal deal, const rumor_task *input, float *x,
                       size_t count) {
    rumor_task *task = rumor_task_new(kind, 0, count, deal);
    cr_assert(task);
    if (input)
        cr_assert(rumor_task_load(task, (rumor_span){input->payload, input->size}));
    rumor_task_run(task, x, NULL);
    return task;
}

/* Returns the deal as the answer left it. */
static rumor_deal exchange(rumor_deal deal, float *a, float *b, size_t count) {
    rumor_task *offer = run(RUMOR_TASK_OFFER, deal, NULL, a, count);
    rumor_task *answer = run(RUMOR_TASK_ANSWER, deal, offer, b, count);
    free(run(RUMOR_TASK_APPLY, deal, answer, a, count));
    deal = answer->deal;
    free(offer);
    free(answer);
    return deal;
}

static double distance2(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow((double)a[i] - b[i], 2);
    return sum;
}

/* Value i as docs/protocol.md has it, a bit at a time: its code, and its lane's scale. */
static double documented_code(const char *payload, unsigned bits, size_t i, double *scale) {
    const unsigned char *block =
        (const unsigned char *)payload + i / 512 * (20 + 64 * (size_t)bits);
    size_t lane = i % 8, row = i % 512 / 8;
    unsigned half = block[2 * lane] | (unsigned)block[2 * lane + 1] << 8;
    *scale = ldexp(1 + (half & 127) / 128.0, (int)(half >> 7) - 127);
    double code = 0;
    for (unsigned k = 0; k < bits; k++) {
        size_t bit = row * bits + k;
        code += ldexp(block[20 + 32 * (bit / 32) + 4 * lane + bit % 32 / 8] >> bit % 8 & 1, (int)k);
    }
    return code;
}

Test(task, payloads_of_every_width_read_as_documented) {
    static float a[MOST], b[MOST], before[MOST];
    for (unsigned bits = RUMOR_FEWEST_BITS; bits <= RUMOR_MOST_BITS; bits++) {
        rumor_random rng = {bits};
        size_t count = 600 + rumor_random_below(&rng, MOST - 600);
        fill(a, b, count, 1, &rng);
        a[0] = 1000; /* Must coarsen its own lane only. */
        memcpy(before, b, sizeof b);
        rumor_task *offer = run(RUMOR_TASK_OFFER, deal_of(bits, bits), NULL, a, count);
        rumor_task *answer = run(RUMOR_TASK_ANSWER, deal_of(bits, bits), offer, b, count);
        double middle = ldexp(1, (int)bits - 1), scale;
        for (size_t i = 0; i < count; i++) {
            double cell = documented_code(offer->payload, bits, i, &scale) - middle;
            cr_assert_float_eq(a[i] / scale, cell + 0.5, 0.51, "%u bits, value %zu", bits, i);
            cr_assert_lt(scale * middle, i < 512 && i % 8 == 0 ? 1010 : 6);
            double level = documented_code(answer->payload, bits, i, &scale) - (middle - 1);
            cr_assert_float_eq(b[i], before[i] + level * scale, 1e-4, "%u bits, value %zu", bits,
                               i);
        }
        free(offer);
        free(answer);
    }
}

Test(task, a_pair_keeps_its_sum_and_each_weight_ends_between_the_two) {
    static float a[MOST], b[MOST], a0[MOST], b0[MOST];
    for (unsigned seed = 1; seed <= 200; seed++) {
        rumor_random rng = {seed};
        size_t count = 1 + rumor_random_below(&rng, MOST);
        unsigned bits = 2 + (unsigned)rumor_random_below(&rng, 15);
        fill(a0, b0, count, pow(10, -4 * rumor_random_uniform(&rng)), &rng);
        for (size_t i = 0; i < count; i += 3) { /* Tiny variances beside large weights. */
            a0[i] = (float)(1e-3 * rumor_random_uniform(&rng));
            b0[i] = i % 2 ? a0[i] : 1e-6f;
        }
        memcpy(a, a0, sizeof a);
        memcpy(b, b0, sizeof b);
        exchange(deal_of(bits, 2 + (unsigned)rumor_random_below(&rng, bits - 1)), a, b, count);
        for (size_t i = 0; i < count; i++) {
            cr_assert_float_eq((double)a[i] + b[i], (double)a0[i] + b0[i], 1e-6, "seed %u", seed);
            float least = fminf(a0[i], b0[i]) - 1e-6f, most = fmaxf(a0[i], b0[i]) + 1e-6f;
            cr_assert(b[i] >= least && b[i] <= most, "value %zu, seed %u", i, seed);
        }
    }
}

/* The least that any quantiser leaves of a normal gap is 19% with 3 levels, and 4.4% with 7. */
Test(task, few_bits_close_most_of_a_gap) {
    static const struct {
        unsigned offer_bits, delta_bits;
        double left;
    } cases[] = {{8, 2, 0.21}, {8, 3, 0.08}, {8, 4, 0.025}, {6, 3, 0.21}, {16, 16, 1e-5}};
    static float a[MOST], b[MOST];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fill(a, b, MOST, 0.1, &(rumor_random){i});
        double before = distance2(a, b, MOST);
        rumor_deal deal = exchange(deal_of(cases[i].offer_bits, cases[i].delta_bits), a, b, MOST);
        cr_assert_lt(distance2(a, b, MOST) / before, cases[i].left, "case %zu", i);
        cr_assert_float_eq(deal.distance2 / before, 1, 0.06, "case %zu", i);
    }
}

Test(task, steps_taken_while_an_offer_is_out_are_kept) {
    float a[] = {1, 2, 3}, b[] = {3, 2, -1};
    rumor_deal deal = deal_of(16, 16);
    rumor_task *offer = run(RUMOR_TASK_OFFER, deal, NULL, a, 3);
    a[0] += 10;
    rumor_task *answer = run(RUMOR_TASK_ANSWER, deal, offer, b, 3);
    free(run(RUMOR_TASK_APPLY, deal, answer, a, 3));
    const float expected[] = {12, 2, 1};
    for (size_t i = 0; i < 3; i++)
        cr_assert_float_eq(a[i], expected[i], 1e-3);
    free(offer);
    free(answer);
}

Test(task, an_answer_takes_less_the_further_the_peer_is_past_its_limit) {
    const float cases[][2] = {{1, 0.5f}, {2, 1}, {4, 0.5f}, {16, 0.125f}, {21, 0}}; /* At, moved. */
    for (size_t i = 0; i < 5; i++) {
        float a = cases[i][0], b = 0;
        rumor_deal deal = deal_of(16, 16);
        deal.limit2 = 4;
        deal.least_share = 0.01f;
        exchange(deal, &a, &b, 1);
        cr_assert_float_eq(b, cases[i][1], 0.01, "case %zu", i);
        cr_assert_float_eq(a, cases[i][0] / 2, 0.1, "the far side moves all the same");
    }
}

Test(task, steered_weights_move_further_and_take_their_lagging_copy_and_pull_along) {
    enum { COUNT = 1100, STEERED = 603 };
    static float x[2][COUNT], before[2][COUNT], lagging[2][COUNT], pull[2][COUNT],
        squares[2][COUNT];
    fill(x[0], x[1], COUNT, 1, &(rumor_random){1});
    memcpy(before, x, sizeof x);
    for (size_t i = 0; i < COUNT; i++) {
        squares[0][i] = i < 512 ? 4 : 9;
        squares[1][i] = 100; /* Only the offerer's count. */
        pull[0][i] = pull[1][i] = 1;
    }
    rumor_task *last = NULL;
    for (rumor_task_kind kind = RUMOR_TASK_OFFER; kind <= RUMOR_TASK_APPLY; kind++) {
        size_t side = kind == RUMOR_TASK_ANSWER;
        rumor_deal deal = deal_of(16, 16);
        deal.steered = STEERED;
        deal.stretch = 1.5f;
        deal.gain = side ? 0.1f : 0.3f;
        rumor_task *task = rumor_task_new(kind, 0, COUNT, deal);
        cr_assert(task &&
                  (!last || rumor_task_load(task, (rumor_span){last->payload, last->size})));
        rumor_task_run(task, x[side],
                       &(rumor_steering_arrays){lagging[side], pull[side], squares[side], 0.5f});
        free(last);
        last = task;
    }
    cr_assert_float_eq(last->deal.pull2, STEERED, 0.01);
    cr_assert_float_eq(last->deal.stiffness2, 512 * 2.5 * 2.5 + 91 * 3.5 * 3.5, 0.01);
    free(last);
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < COUNT; i++) {
            double gap = before[!side][i] - before[side][i], steered = i < STEERED ? 0.75 * gap : 0;
            double limit = 1e-3 + 0.01 * fabs(gap); /* A scale has 8 bits. */
            double nudge = (side ? 0.1 : 0.3) * (i < 512 ? 2.5 : 3.5) * steered;
            cr_assert_float_eq(x[side][i] - before[side][i], i < STEERED ? steered : gap / 2,
                               limit);
            cr_assert_float_eq(lagging[side][i], steered, limit);
            cr_assert_float_eq(pull[side][i], 1 + nudge, limit);
        }
    }
}

Test(task, unsound_weights_are_never_handed_out) {
    const float poisons[] = {NAN, INFINITY, -INFINITY, -10 * RUMOR_MAX_WEIGHT};
    const rumor_task_kind kinds[] = {RUMOR_TASK_OFFER, RUMOR_TASK_ANSWER, RUMOR_TASK_READ,
                                     RUMOR_TASK_DIGEST};
    static float sound[MOST], x[MOST];
    rumor_task *offer = run(RUMOR_TASK_OFFER, deal_of(8, 4), NULL, sound, MOST);
    cr_assert_not(offer->diverged);
    for (size_t p = 0; p < 4; p++) {
        for (size_t k = 0; k < 4; k++) {
            x[MOST - 1] = poisons[p];
            rumor_task *task =
                run(kinds[k], deal_of(8, 4), kinds[k] == RUMOR_TASK_ANSWER ? offer : NULL, x, MOST);
            cr_assert(task->diverged, "poison %zu, kind %zu", p, k);
            free(task);
        }
    }
    free(offer);
}

static bool loads(rumor_task_kind kind, rumor_deal deal, const float *payload, size_t missing) {
    rumor_task *task = rumor_task_new(kind, 0, 600, deal);
    cr_assert(task);
    bool loaded = rumor_task_load(task, (rumor_span){(const char *)payload, task->size - missing});
    free(task);
    return loaded;
}

Test(task, unsound_or_missized_payloads_are_never_taken_in) {
    float payload[600] = {0};
    const rumor_task_kind kinds[] = {RUMOR_TASK_ANSWER, RUMOR_TASK_APPLY, RUMOR_TASK_WRITE};
    const float poisons[] = {NAN, 3e38f, -1e20f};
    for (size_t k = 0; k < 3; k++) {
        payload[133] = 0; /* Its upper half is also a scale of the second block. */
        cr_assert(loads(kinds[k], deal_of(8, 8), payload, 0));
        cr_assert_not(loads(kinds[k], deal_of(8, 8), payload, 1));
        for (size_t p = 0; p < 3; p++) {
            payload[133] = poisons[p];
            cr_assert_not(loads(kinds[k], deal_of(8, 8), payload, 0));
        }
    }
    payload[133] = 0;
    cr_assert_not(loads(RUMOR_TASK_ANSWER, deal_of(4, 8), payload, 0));
    cr_assert_not(loads(RUMOR_TASK_ANSWER, deal_of(0, 0), payload, 0));
    cr_assert_not(loads(RUMOR_TASK_APPLY, deal_of(8, 1), payload, 0));
}
