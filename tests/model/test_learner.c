#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/model/fixtures.h"

static rumor_data *data;

static void set_up(void) {
    enter_scratch();
    write_folder("d", 200, 101, 4);
    data = open_data((rumor_data_config){.path = "d"});
}

static void tear_down(void) {
    rumor_data_close(data);
    leave_scratch();
}

TestSuite(learner, .init = set_up, .fini = tear_down, .timeout = 60);

static const rumor_learner_config CONFIGS[] = {
    {.model = "mlp:17,9", .optimizer = "adamw"},
    {.model = "mlp:17", .optimizer = "sgd"},
    {.model = "linear", .optimizer = "adamw"},
    {.model = "cnn:16", .optimizer = "muon", .recipe = {.dropout = 0.05, .clip = 1}},
    {.model = "resnet:8", .optimizer = "adamw"},
};

/* Takes the snapshot through a file's bytes, and frees it. */
static rumor_status restore(rumor_learner *learner, rumor_snapshot *snapshot, rumor_state_part part,
                            rumor_error *err) {
    char *bytes;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    cr_assert_eq(rumor_safetensors_write(stream, snapshot->tensors, snapshot->count, NULL, err),
                 RUMOR_OK);
    cr_assert_eq(fclose(stream), 0);
    rumor_safetensors *file;
    cr_assert_eq(rumor_safetensors_parse(bytes, size, &file, err), RUMOR_OK, "%s", err->message);
    rumor_status status = rumor_learner_restore(learner, file, part, err);
    rumor_safetensors_free(file);
    free(bytes);
    free(snapshot);
    return status;
}

Test(learner, every_model_and_optimizer_learns_an_easy_task) {
    for (size_t i = 0; i < RUMOR_COUNT(CONFIGS); i++) {
        rumor_learner *learner = new_learner(data, CONFIGS[i]);
        cr_assert_gt(rumor_learner_evaluate(learner, data).loss, 1);
        rumor_cursor cursor = {0};
        cr_assert_lt(train(learner, data, &cursor, 300, 16), 0.2);
        cr_assert_eq(cursor.position, 300 * 16);
        cr_assert_eq(rumor_learner_evaluate(learner, data).accuracy, 1);
        rumor_learner_free(learner);
    }
}

Test(learner, a_site_with_ten_samples_or_one_still_trains) {
    static const uint32_t sizes[] = {10, 1};
    for (size_t i = 0; i < RUMOR_COUNT(sizes); i++) {
        write_folder("tiny", sizes[i], 0, 4);
        rumor_data *tiny = open_data((rumor_data_config){.path = "tiny", .classes = "0,1,2,3"});
        rumor_learner *learner = new_learner(tiny, CONFIGS[0]);
        cr_assert_lt(train(learner, tiny, &(rumor_cursor){0}, 100, 16), 0.1);
        cr_assert_eq(isnan(rumor_learner_evaluate(learner, tiny).accuracy) != 0, sizes[i] == 1);
        rumor_learner_free(learner);
        rumor_data_close(tiny);
    }
}

Test(learner, the_same_seeds_give_the_same_weights_whatever_came_before) {
    rumor_learner *fresh = new_learner(data, CONFIGS[0]), *used = new_learner(data, CONFIGS[0]);
    train(used, data, &(rumor_cursor){0}, 3, 16);
    rumor_learner_initialize(used, 2);
    cr_assert_not(same_weights(fresh, used));
    rumor_learner_initialize(used, 1);
    train(fresh, data, &(rumor_cursor){.random_seed = 5}, 20, 7);
    train(used, data, &(rumor_cursor){.random_seed = 5}, 20, 7);
    cr_assert(same_weights(fresh, used));
    rumor_learner_free(used);
    rumor_learner_free(fresh);
}

Test(learner, a_restored_learner_goes_on_bit_for_bit) {
    for (size_t i = 0; i < RUMOR_COUNT(CONFIGS); i++) {
        rumor_learner *first = new_learner(data, CONFIGS[i]),
                      *second = new_learner(data, CONFIGS[i]);
        rumor_cursor cursor = {0};
        train(first, data, &cursor, 5, 16);
        rumor_snapshot *snapshot = rumor_learner_snapshot(first, RUMOR_STATE_WITH_OPTIMIZER);
        rumor_cursor saved = cursor;
        train(first, data, &cursor, 5, 16);

        rumor_error err;
        cr_assert_eq(restore(second, snapshot, RUMOR_STATE_WITH_OPTIMIZER, &err), RUMOR_OK);
        train(second, data, &saved, 5, 16);
        cr_assert(same_weights(first, second));
        rumor_learner_free(second);
        rumor_learner_free(first);
    }
}

Test(learner, saved_weights_alone_give_the_same_metrics) {
    rumor_learner *trained = new_learner(data, CONFIGS[0]);
    rumor_learner *judge = new_learner(data, (rumor_learner_config){.model = CONFIGS[0].model});
    train(trained, data, &(rumor_cursor){0}, 5, 16);
    rumor_error err;
    rumor_snapshot *snapshot = rumor_learner_snapshot(trained, RUMOR_STATE_WEIGHTS);
    cr_assert_eq(restore(judge, snapshot, RUMOR_STATE_WEIGHTS, &err), RUMOR_OK);
    cr_assert_eq(rumor_learner_evaluate(judge, data).loss,
                 rumor_learner_evaluate(trained, data).loss);
    rumor_learner_free(judge);
    rumor_learner_free(trained);
}

Test(learner, a_flawed_file_changes_nothing) {
    enum { MISSING, WRONG_SHAPE, NOT_FINITE, NEGATIVE, NO_STEPS, FLAWS };
    static const char *const words[] = {"is missing", "shape [9, 4], but the model needs [4, 9]",
                                        "value inf", "value -1", "optimizer.step"};
    static const float infinite[4] = {0, 0, 0, INFINITY}, negative[4] = {0, 0, 0, -1};
    rumor_learner *source = new_learner(data, CONFIGS[0]);
    rumor_learner *target = new_learner(data, CONFIGS[0]), *twin = new_learner(data, CONFIGS[0]);
    train(source, data, &(rumor_cursor){0}, 5, 16);
    for (int flaw = 0; flaw < FLAWS; flaw++) {
        rumor_snapshot *snapshot = rumor_learner_snapshot(source, RUMOR_STATE_WITH_OPTIMIZER);
        rumor_tensor *last_weight = &snapshot->tensors[4], *last_bias = &snapshot->tensors[5];
        if (flaw == MISSING)
            last_bias->name = "other";
        else if (flaw == WRONG_SHAPE)
            last_weight->shape[0] = 9, last_weight->shape[1] = 4;
        else if (flaw == NOT_FINITE)
            last_bias->data = infinite;
        else if (flaw == NEGATIVE)
            snapshot->tensors[snapshot->count - 2].data = negative;
        else
            snapshot->count--;
        rumor_error err;
        cr_assert_eq(restore(target, snapshot, RUMOR_STATE_WITH_OPTIMIZER, &err), RUMOR_BAD_INPUT);
        cr_assert(strstr(err.message, words[flaw]), "%s", err.message);
    }
    train(target, data, &(rumor_cursor){0}, 2, 16);
    train(twin, data, &(rumor_cursor){0}, 2, 16);
    cr_assert(same_weights(target, twin));
    rumor_learner_free(twin);
    rumor_learner_free(target);
    rumor_learner_free(source);
}

Test(learner, a_nan_weight_shows_in_the_loss_through_every_relu) {
    rumor_learner *learner = new_learner(data, CONFIGS[0]);
    rumor_learner_weights(learner)[0] = NAN;
    cr_assert(isnan(train(learner, data, &(rumor_cursor){0}, 1, 1)));
    rumor_learner_free(learner);
}

Test(learner, a_model_has_one_spelling) {
    static const char *const cases[][2] = {
        {"Linear", "linear"},
        {"mlp:256,128", "mlp:256,128"},
        {"MLP: 0256 , 1", "mlp:256,1"},
        {"GPT", "gpt:layers=4,heads=4,dim=128,context=64"},
        {"gpt: Dim = 8, mlp=32, tie=0", "gpt:layers=4,heads=4,dim=8,context=64,tie=0"},
        {"llama:rope=1e5,kv-heads=2,epsilon=1e-5",
         "llama:layers=4,heads=4,dim=128,context=64,kv-heads=2,rope=100000"},
        {"llama:dim=9,head-dim=2", "llama:layers=4,heads=4,dim=9,context=64,head-dim=2"}};
    rumor_error err;
    char text[RUMOR_MODEL_SPEC_SIZE];
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        cr_assert_eq(rumor_model_canonical(cases[i][0], text, sizeof text, &err), RUMOR_OK);
        cr_assert_str_eq(text, cases[i][1]);
    }
    cr_assert_eq(rumor_model_canonical("linear", text, strlen("linear"), &err), RUMOR_BAD_INPUT);
}

Test(learner, a_bad_or_oversized_config_is_refused_with_its_cause) {
    static const struct {
        rumor_learner_config config;
        const char *words;
    } cases[] = {
        {{.model = "cnn\n"}, "model 'cnn?': expected linear"},
        {{.model = "cnn:8,8,8"}, "4x5 are too small to be halved 3 times"},
        {{.model = "resnet:18"}, "6n + 2"},
        {{.model = "gpt"}, "needs text or tokens"},
        {{.model = "gpt:4,4"}, "expected settings"},
        {{.model = "gpt:layer=4"}, "'layer' is no setting; gpt has layers,"},
        {{.model = "gpt:rope=4"}, "'rope' is no setting"},
        {{.model = "gpt:dim=1.5"}, "dim must be a whole number"},
        {{.model = "gpt:dim=nan"}, "dim must be a whole number"},
        {{.model = "gpt:dim=8,dim=8"}, "given twice"},
        {{.model = "gpt:heads=3"}, "no multiple of heads 3"},
        {{.model = "llama:kv-heads=3"}, "no multiple of kv-heads 3"},
        {{.model = "llama:dim=12"}, "even width"},
        {{.model = "llama:rope-factor=8"}, "go together"},
        {{.model = "linear", .recipe = {.lora = 4}}, "needs a language model"},
        {{.model = "linear", .recipe = {.dropout = 1}}, "0 to 0.9"},
        {{.model = "linear", .recipe = {.augment = RUMOR_AUGMENT_FLIP}}, "cnn and resnet"},
        {{.model = "mlp:"}, "list of widths"},
        {{.model = "mlp:8,"}, "list of widths"},
        {{.model = "mlp:-8"}, "list of widths"},
        {{.model = "mlp:8x8"}, "list of widths"},
        {{.model = "mlp:0"}, "1 to 65536"},
        {{.model = "mlp:18446744073709551617"}, "1 to 65536"},
        {{.model = "mlp:1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1"}, "more than 16 hidden"},
        {{.model = "mlp:65536,65536", .optimizer = "sgd", .batch = 1}, "the limit is 268435456"},
        {{.model = "mlp:65536", .optimizer = "sgd", .batch = 65536}, "too large for this model"},
        {{.model = "linear", .optimizer = "sgd", .batch = 0}, "a batch must be"},
        {{.model = "linear", .optimizer = "adam", .batch = 1}, "expected adamw, sgd or muon"},
        {{.model = "linear", .device = "tpu"}, "expected auto, cpu"},
        {{.model = "linear", .threads = 257}, "1 to 256"},
    };
    json_t *schema = rumor_data_schema(data);
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_learner_config config = cases[i].config;
        config.schema = schema;
        rumor_error err;
        rumor_learner *learner;
        cr_assert_eq(rumor_learner_new(&config, &learner, &err), RUMOR_BAD_INPUT, "case %zu", i);
        cr_assert(!learner && strstr(err.message, cases[i].words), "%s", err.message);
    }
    json_decref(schema);
}

Test(learner, the_rate_warms_up_for_three_percent_and_then_falls_to_zero) {
    cr_assert(rumor_schedule(0) > 0 && rumor_schedule(0) < 0.05);
    cr_assert_float_eq(rumor_schedule(0.015), 0.5, 1e-12);
    cr_assert_float_eq(rumor_schedule(0.03), 1, 1e-12);
    cr_assert_float_eq(rumor_schedule(0.515), 0.5, 1e-12);
    cr_assert(rumor_schedule(1) == 0 && rumor_schedule(1.05) == 0);
}
