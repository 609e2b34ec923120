/* A step in its two halves, and the arrays that a caller can reach between them. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "tests/model/fixtures.h"

enum { PIECE = 32768 };

static rumor_data *data;

static void set_up(void) {
    enter_scratch();
    write_folder("d", 200, 0, 4);
    data = open_data((rumor_data_config){.path = "d"});
}

static void tear_down(void) {
    rumor_data_close(data);
    leave_scratch();
}

TestSuite(access, .init = set_up, .fini = tear_down, .timeout = 60);

static const rumor_learner_config CONFIGS[] = {
    {.model = "mlp:17,9", .optimizer = "adamw"},
    {.model = "linear", .optimizer = "sgd", .recipe = {.clip = 0.1}},
    {.model = "cnn:16", .optimizer = "muon", .recipe = {.dropout = 0.05, .clip = 1}},
    {.model = "resnet:8", .optimizer = "muon"},
};

Test(access, a_step_is_a_gradient_and_an_update) {
    for (size_t i = 0; i < RUMOR_COUNT(CONFIGS); i++) {
        rumor_learner *whole = new_learner(data, CONFIGS[i]),
                      *halved = new_learner(data, CONFIGS[i]);
        rumor_cursor first = {0}, second = {0};
        for (size_t count = 5; count < 50; count += 11) {
            cr_assert_eq(rumor_learner_step(whole, data, &first, count, 0.02F),
                         rumor_learner_gradient(halved, data, &second, count));
            rumor_learner_update(halved, 0.02F);
        }
        cr_assert(same_weights(whole, halved), "%s", CONFIGS[i].model);
        cr_assert(same_array(whole, halved, RUMOR_LEARNER_OPTIMIZER));
        rumor_learner_free(halved);
        rumor_learner_free(whole);
    }
}

Test(access, a_gradient_is_the_mean_over_its_samples) {
    rumor_learner *learner = new_learner(data, CONFIGS[0]);
    const size_t counts[] = {10, 30, 40};
    float *g[3];
    rumor_cursor cursor = {0};
    for (size_t i = 0; i < 3; i++) {
        cursor.position %= 40;
        rumor_learner_gradient(learner, data, &cursor, counts[i]);
        g[i] = read_array(learner, RUMOR_LEARNER_GRADIENTS, PIECE);
    }
    for (size_t i = 0; i < rumor_learner_trainable(learner); i++)
        cr_assert_float_eq(g[2][i], 0.25 * g[0][i] + 0.75 * g[1][i], 1e-6);
    for (size_t i = 0; i < 3; i++)
        free(g[i]);
    rumor_learner_free(learner);
}

Test(access, a_gradient_moves_the_statistics_and_nothing_else) {
    rumor_learner *learner = new_learner(data, CONFIGS[3]), *idle = new_learner(data, CONFIGS[3]);
    rumor_learner_gradient(learner, data, &(rumor_cursor){0}, 16);
    const void *bytes = rumor_learner_weights(idle);
    cr_assert_eq(memcmp(bytes, rumor_learner_weights(learner),
                        rumor_learner_trainable(learner) * sizeof(float)),
                 0);
    cr_assert_not(same_weights(learner, idle));
    cr_assert(same_array(learner, idle, RUMOR_LEARNER_OPTIMIZER));
    rumor_learner_free(idle);
    rumor_learner_free(learner);
}

Test(access, the_update_clips_and_the_gradient_does_not) {
    rumor_learner *learner = new_learner(data, CONFIGS[1]);
    rumor_learner_gradient(learner, data, &(rumor_cursor){0}, 16);
    float *g = read_array(learner, RUMOR_LEARNER_GRADIENTS, 7);
    float *before = read_array(learner, RUMOR_LEARNER_WEIGHTS, 7);
    double norm = 0, clip = CONFIGS[1].recipe.clip;
    for (size_t i = 0; i < rumor_learner_trainable(learner); i++)
        norm = hypot(norm, g[i]);
    cr_assert_gt(norm, 2 * clip);
    rumor_learner_update(learner, 1);
    for (size_t i = 0; i < rumor_learner_trainable(learner); i++)
        cr_assert_float_eq(rumor_learner_weights(learner)[i], before[i] - g[i] * clip / norm, 1e-6);
    free(before);
    free(g);
    rumor_learner_free(learner);
}

Test(access, a_copy_of_the_arrays_goes_on_bit_for_bit_whatever_the_pieces) {
    const size_t pieces[] = {1, 7, PIECE};
    for (size_t i = 0; i < RUMOR_COUNT(CONFIGS) * RUMOR_COUNT(pieces); i++) {
        rumor_learner_config config = CONFIGS[i / RUMOR_COUNT(pieces)];
        size_t piece = pieces[i % RUMOR_COUNT(pieces)];
        rumor_learner *source = new_learner(data, config), *copy = new_learner(data, config);
        rumor_cursor cursor = {0};
        train(source, data, &cursor, 3, 16);
        rumor_learner_gradient(source, data, &cursor, 16);
        for (rumor_learner_array array = 0; array <= RUMOR_LEARNER_OPTIMIZER; array++)
            copy_array(source, copy, array, piece);
        rumor_learner_update(source, 0.02F);
        rumor_learner_update(copy, 0.02F);
        cr_assert(same_weights(source, copy), "%s in pieces of %zu", config.model, piece);
        rumor_learner_free(copy);
        rumor_learner_free(source);
    }
}

Test(access, the_step_count_follows_the_moments_in_two_words) {
    rumor_learner *learner = new_learner(data, CONFIGS[0]);
    size_t at = 2 * rumor_learner_trainable(learner);
    cr_assert_eq(rumor_learner_optimizer_size(learner), at + 2);
    union {
        uint32_t words[2];
        float values[2];
    } steps = {{UINT32_MAX, 6}};
    cr_assert(rumor_learner_access(learner, RUMOR_LEARNER_OPTIMIZER, at, 2, steps.values, true));
    rumor_learner_update(learner, 0);
    cr_assert(rumor_learner_access(learner, RUMOR_LEARNER_OPTIMIZER, at, 2, steps.values, false));
    cr_assert(steps.words[0] == 0 && steps.words[1] == 7);
    rumor_learner_free(learner);

    learner = new_learner(data, (rumor_learner_config){.model = "linear"});
    cr_assert_eq(rumor_learner_optimizer_size(learner), 0);
    rumor_learner_free(learner);
}

static rumor_learner *updated_on(unsigned threads, const char *model, const char *optimizer) {
    rumor_learner *learner = new_learner(data, (rumor_learner_config){.model = model,
                                                                      .optimizer = optimizer,
                                                                      .threads = threads,
                                                                      .recipe = {.clip = 1}});
    float *g = read_array(learner, RUMOR_LEARNER_GRADIENTS, PIECE);
    rumor_random rng = {1};
    for (size_t i = 0; i < rumor_learner_trainable(learner); i++)
        g[i] = (float)(rumor_random_uniform(&rng) - 0.5);
    write_array(learner, RUMOR_LEARNER_GRADIENTS, PIECE, g);
    free(g);
    rumor_learner_update(learner, 0.02F);
    return learner;
}

/* The last two have matmuls that go to BLIS. */
Test(access, an_update_does_not_depend_on_the_number_of_threads) {
    static const char *const cases[][2] = {{"mlp:333,301", "adamw"}, {"mlp:333,301", "sgd"},
                                           {"mlp:333,301", "muon"},  {"mlp:787,130,401", "muon"},
                                           {"mlp:515,531", "muon"},  {"mlp:513,1100", "muon"}};
    static const unsigned threads[] = {2, 3, 16};
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_learner *alone = updated_on(1, cases[i][0], cases[i][1]);
        for (size_t j = 0; j < RUMOR_COUNT(threads); j++) {
            rumor_learner *shared = updated_on(threads[j], cases[i][0], cases[i][1]);
            cr_expect(same_weights(alone, shared), "%s, %s, %u threads", cases[i][0], cases[i][1],
                      threads[j]);
            rumor_learner_free(shared);
        }
        rumor_learner_free(alone);
    }
}
