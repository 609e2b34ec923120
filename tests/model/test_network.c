/* What PyTorch cannot judge, because it would need our random numbers or our cache. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "model/families/loss.h"
#include "model/learner/feeder.h"
#include "tests/model/fixtures.h"

TestSuite(network, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

enum {
    SAMPLES = 3,
    SIDE = 4,
    FEATURES = SIDE * SIDE,
    LENGTH = 5,
    ROWS = SAMPLES * LENGTH,
    CLASSES = 3
};

static double loss_of(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass) {
    rumor_network_load(network, batch, pass);
    rumor_network_forward(network, pass);
    rumor_network_loss(network, batch, pass, 1);
    return rumor_network_score(network, pass).loss / (double)rumor_pass_rows(pass);
}

static void compare_gradients(rumor_network *network, const rumor_batch *batch) {
    const float nudge = 2e-3F;
    rumor_pass pass = {
        .samples = SAMPLES, .length = network->design.length, .training = true, .random_seed = 9};
    double loss = loss_of(network, batch, &pass);
    rumor_network_backward(network, &pass);
    size_t count = network->trainable, tried = 0, checked = 0;
    static float gradients[1 << 16];
    cr_assert_leq(count, RUMOR_COUNT(gradients));
    memcpy(gradients, rumor_device_view(network->device, network->graph.gradients, count),
           count * sizeof *gradients);
    for (size_t i = 0; i < count; i += 1 + count / 400, tried++) {
        float weight = rumor_network_weights(network)[i];
        rumor_network_weights(network)[i] = weight + nudge;
        double above = (loss_of(network, batch, &pass) - loss) / nudge;
        rumor_network_weights(network)[i] = weight - nudge;
        double below = (loss - loss_of(network, batch, &pass)) / nudge;
        rumor_network_weights(network)[i] = weight;
        /* A kink between the two puts their mean off by at most half their difference. */
        double doubt = fabs(above - below) / 2, slope = (above + below) / 2;
        double gradient = gradients[i];
        cr_assert_float_eq(gradient, slope, 3e-4 + doubt, "weight %zu: %g, not %g", i, gradient,
                           slope);
        checked += doubt < 0.05 * fabs(slope);
    }
    cr_assert_geq(checked, tried / 5);
}

static void check_gradients(const char *model, size_t class_count, float dropout) {
    rumor_error err;
    rumor_device *device;
    rumor_network network;
    rumor_design design = {.samples = SAMPLES + 2, .training = true, .dropout = dropout};
    /* Language models recompute, and take their logits in lots of four rows. */
    design.recomputes = true;
    design.most_logits = 4 * 64;
    cr_assert_eq(rumor_spec_parse(model, &design.spec, &err), RUMOR_OK);
    static rumor_schema schema = {.shape = {2, {SIDE, SIDE}}};
    schema.classes.count = schema.vocabulary = class_count;
    if (rumor_spec_is_language(&design.spec))
        schema.input = RUMOR_INPUT_TOKENS, schema.shape = (rumor_shape){1, {LENGTH}};
    cr_assert_eq(rumor_design_fit(&design, &schema, &err), RUMOR_OK);
    cr_assert_eq(rumor_backend_cpu.open(&(rumor_device_config){0}, &device, &err), RUMOR_OK);
    cr_assert_eq(rumor_network_graph(&network, &design, &err), RUMOR_OK);
    cr_assert_eq(rumor_network_alloc(&network, device, &err), RUMOR_OK);
    rumor_network_initialize(&network, 3);
    rumor_random rng = {1};
    for (size_t i = 0; i < network.trainable; i++) /* Lifts early gradients well above the noise. */
        rumor_network_weights(&network)[i] += (float)(0.3 * rumor_random_normal(&rng));

    uint8_t images[SAMPLES][FEATURES];
    const uint8_t *pixels[SAMPLES];
    uint32_t classes[ROWS], tokens[ROWS];
    float targets[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        for (size_t j = 0; j < FEATURES; j++)
            images[i][j] = (uint8_t)rumor_random_next(&rng);
        pixels[i] = images[i];
        targets[i] = (float)rumor_random_uniform(&rng);
    }
    for (uint32_t i = 0; i < ROWS; i++) {
        classes[i] = i % CLASSES;
        tokens[i] = (uint32_t)rumor_random_below(&rng, CLASSES);
    }
    compare_gradients(
        &network,
        &(rumor_batch){.pixels = pixels, .tokens = tokens, .classes = classes, .targets = targets});
    rumor_network_release(&network);
    device->ops->close(device);
}

Test(network, linear_gradients_match_finite_differences) {
    check_gradients("linear", CLASSES, 0);
}

Test(network, regression_gradients_match_finite_differences) {
    check_gradients("mlp:19,9,5", 0, 0);
}

Test(network, mlp_gradients_match_finite_differences_under_dropout) {
    check_gradients("mlp:19,9,5", CLASSES, 0.2F);
}

Test(network, cnn_gradients_match_finite_differences_under_dropout) {
    check_gradients("cnn:8", CLASSES, 0.2F);
}

Test(network, gpt_gradients_match_finite_differences_under_dropout) {
    check_gradients("gpt:layers=2,heads=2,dim=8", CLASSES, 0.2F);
}

Test(network, llama_gradients_match_finite_differences_under_dropout) {
    check_gradients("llama:layers=2,heads=2,kv-heads=1,dim=8", CLASSES, 0.2F);
}

Test(network, gemma_gradients_match_finite_differences_under_dropout) {
    check_gradients("gemma3:layers=2,heads=2,dim=8,full-every=2,window=3", CLASSES, 0.2F);
}

Test(network, the_cache_gives_the_loss_that_whole_sequences_do) {
    enum { CONTEXT = 64, WORDS = 256, PROMPT = 51 };
    static const char *const models[] = {"gpt:layers=2,dim=32", "llama:layers=2,dim=32,kv-heads=2"};
    write_verse("v.md");
    rumor_data *data = open_data((rumor_data_config){.path = "v.md"});
    for (size_t i = 0; i < RUMOR_COUNT(models); i++) {
        rumor_learner *trained = new_learner(
            data, (rumor_learner_config){.model = models[i], .optimizer = "muon", .batch = 2});
        rumor_learner *writer =
            new_learner(data, (rumor_learner_config){.model = models[i], .generating = true});
        train(trained, data, &(rumor_cursor){0}, 80, 2);
        memcpy(rumor_learner_weights(writer), rumor_learner_weights(trained),
               rumor_learner_parameters(trained) * sizeof(float));
        size_t count = rumor_data_eval_count(data);
        double loss = 0;
        for (size_t sample = 0; sample < count; sample++) {
            uint32_t tokens[CONTEXT], next[CONTEXT];
            rumor_data_eval_batch(data, sample,
                                  &(rumor_batch){.count = 1, .tokens = tokens, .classes = next});
            for (size_t at = 0; at < CONTEXT; at++) {
                const float *logits = at == PROMPT ? rumor_learner_next(writer, tokens, at + 1, 0)
                                                   : rumor_learner_next(writer, tokens + at, 1, at);
                double sum = 0;
                for (size_t word = 0; word < WORDS; word++)
                    sum += exp((double)logits[word]);
                loss += (log(sum) - logits[next[at]]) / (double)(count * CONTEXT);
            }
        }
        cr_assert_lt(loss, 2, "%s", models[i]);
        cr_assert_float_eq(loss, rumor_learner_evaluate(trained, data).loss, 1e-5, "%s", models[i]);
        rumor_learner_free(writer);
        rumor_learner_free(trained);
    }
    rumor_data_close(data);
}

Test(network, a_sequence_that_no_batch_can_hold_is_blamed_on_its_length) {
    rumor_error err;
    rumor_network network;
    rumor_design design = {
        .input = RUMOR_INPUT_TOKENS, .outputs = 256, .samples = 1, .length = 30000};
    cr_assert_eq(rumor_spec_parse("gpt:context=30000,layers=1,mlp=65536", &design.spec, &err),
                 RUMOR_OK);
    cr_assert_eq(rumor_network_graph(&network, &design, &err), RUMOR_BAD_INPUT);
    cr_assert(strstr(err.message, "30000 tokens is too long"), "%s", err.message);
}

/* Whether `image` is `plain` moved by (down, across) and perhaps mirrored, with zeros let in. */
static bool is_moved(const uint8_t *image, const uint8_t *plain, int down, int across,
                     bool flipped) {
    bool same = true;
    for (int y = 0; y < IMAGE_ROWS; y++)
        for (int x = 0; x < IMAGE_COLUMNS; x++) {
            int row = y + down, column = (flipped ? IMAGE_COLUMNS - 1 - x : x) + across;
            bool inside = row >= 0 && row < IMAGE_ROWS && column >= 0 && column < IMAGE_COLUMNS;
            same &=
                image[y * IMAGE_COLUMNS + x] == (inside ? plain[row * IMAGE_COLUMNS + column] : 0);
        }
    return same;
}

Test(network, augmentation_draws_every_shift_and_flip_and_spares_evaluation) {
    enum { WAYS = 3 * 3 * 2, HEADER = 16 };
    uint8_t file[HEADER + IMAGE_BYTES] = {0, 0, 8, 3,          0, 0, 0, 1,
                                          0, 0, 0, IMAGE_ROWS, 0, 0, 0, IMAGE_COLUMNS};
    for (size_t i = HEADER; i < sizeof file; i++)
        file[i] = (uint8_t)i;
    write_folder("d", 1, 1, 2);
    write_bytes("d/" TRAIN_IMAGES, file, sizeof file);
    write_bytes("d/" TEST_IMAGES, file, sizeof file);
    rumor_data *data = open_data((rumor_data_config){.path = "d"});
    rumor_error err;
    rumor_feeder feeder;
    rumor_design design = {.spec = {.family = RUMOR_RESNET}, .samples = 1};
    cr_assert_eq(rumor_design_fit(&design, rumor_data_job(data), &err), RUMOR_OK);
    cr_assert_eq(rumor_feeder_alloc(&feeder, &design, rumor_data_job(data),
                                    RUMOR_AUGMENT_SHIFT | RUMOR_AUGMENT_FLIP, &err),
                 RUMOR_OK);
    int seen[WAYS] = {0}, total = 0;
    for (rumor_cursor cursor = {0}; cursor.position < 50 * WAYS;) {
        const uint8_t *image = rumor_feeder_train(&feeder, data, &cursor, 1)->pixels[0];
        for (int way = 0; way < WAYS; way++)
            seen[way] += is_moved(image, file + HEADER, way % 3 - 1, way / 3 % 3 - 1, way / 9);
    }
    for (int way = 0; way < WAYS; total += seen[way++])
        cr_assert_gt(seen[way], 25, "way %d", way);
    cr_assert_eq(total, 50 * WAYS);
    cr_assert_arr_eq(rumor_feeder_eval(&feeder, data, 0, 1)->pixels[0], file + HEADER, IMAGE_BYTES);
    rumor_feeder_release(&feeder);
    rumor_data_close(data);
}
