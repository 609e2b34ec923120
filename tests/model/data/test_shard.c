#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "model/data/common/permutation.h"
#include "model/data/common/shard.h"
#include "model/data/data.h"
#include "tests/model/fixtures.h"

TestSuite(shard, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

enum { ROWS = 1003, HELD_OUT = ROWS / 10, CLASSES = 10, SHARDS = 4, NOBODY = -1, EVALUATION = -2 };

/* Opens every shard as its own machine would, and notes who has each row. */
static void deal(rumor_split split, double alpha, int owners[ROWS]) {
    write_folder("d", ROWS, 0, CLASSES);
    for (size_t row = 0; row < ROWS; row++)
        owners[row] = NOBODY;
    for (uint32_t shard = 0; shard < SHARDS; shard++) {
        rumor_data *data = open_data((rumor_data_config){.path = "d",
                                                         .shard_index = shard,
                                                         .shard_count = SHARDS,
                                                         .split = split,
                                                         .dirichlet_alpha = alpha});
        const uint8_t *pixels[ROWS];
        uint32_t classes[ROWS];
        rumor_batch batch = {
            .count = rumor_data_train_count(data), .pixels = pixels, .classes = classes};
        rumor_data_train_batch(data, 0, 0, &batch);
        for (size_t i = 0; i < batch.count; i++) {
            cr_assert_eq(owners[image_number(pixels[i])], NOBODY);
            owners[image_number(pixels[i])] = (int)shard;
        }
        batch.count = rumor_data_eval_count(data);
        cr_assert_eq(batch.count, HELD_OUT);
        rumor_data_eval_batch(data, 0, &batch);
        for (size_t i = 0; i < batch.count; i++) {
            cr_assert_eq(owners[image_number(pixels[i])], shard == 0 ? NOBODY : EVALUATION);
            owners[image_number(pixels[i])] = EVALUATION;
        }
        rumor_data_close(data);
    }
    for (size_t row = 0; row < ROWS; row++)
        cr_assert_neq(owners[row], NOBODY, "row %zu", row);
}

Test(shard, iid_shards_partition_the_rows_evenly) {
    int owners[ROWS], sizes[SHARDS] = {0};
    deal(RUMOR_SPLIT_IID, 0, owners);
    for (size_t row = 0; row < ROWS; row++)
        if (owners[row] != EVALUATION)
            sizes[owners[row]]++;
    for (size_t shard = 0; shard < SHARDS; shard++)
        cr_assert_leq(abs(sizes[shard] - (ROWS - HELD_OUT) / SHARDS), 1);
}

Test(shard, label_shards_partition_the_rows_by_class) {
    int owners[ROWS];
    deal(RUMOR_SPLIT_LABEL, 0, owners);
    for (int row = 0; row < ROWS; row++)
        cr_assert(owners[row] == EVALUATION || owners[row] == row % CLASSES % SHARDS);
}

Test(shard, dirichlet_shards_partition_the_rows_at_any_alpha) {
    static const double alphas[] = {1e-6, 0.1, 1, 1e6};
    int owners[ROWS];
    for (size_t i = 0; i < RUMOR_COUNT(alphas); i++)
        deal(RUMOR_SPLIT_DIRICHLET, alphas[i], owners);
}

/* On average, the squares of a class's n shares add up to (alpha + 1) / (n alpha + 1). */
Test(shard, dirichlet_shares_are_as_uneven_as_alpha_says) {
    static const double alphas[] = {0.01, 0.1, 1, 100};
    uint8_t labels[RUMOR_LABEL_VALUES];
    for (size_t i = 0; i < sizeof labels; i++)
        labels[i] = (uint8_t)i;
    for (size_t i = 0; i < RUMOR_COUNT(alphas); i++) {
        rumor_data_config config = {
            .shard_count = SHARDS, .split = RUMOR_SPLIT_DIRICHLET, .dirichlet_alpha = alphas[i]};
        double squares = 0;
        for (; config.shard_index < SHARDS; config.shard_index++) {
            rumor_shard shard;
            rumor_shard_plan(&shard, &config, labels, sizeof labels, 0);
            for (size_t label = 0; label < sizeof labels; label++)
                squares += pow(shard.shares[label].to - shard.shares[label].from, 2);
        }
        cr_assert_float_eq(squares / sizeof labels, (alphas[i] + 1) / (SHARDS * alphas[i] + 1),
                           0.03);
    }
}

Test(shard, the_shuffle_behind_shards_is_the_same_in_every_version) {
    static const uint64_t wanted[] = {21564, 6315, 5621, 54270};
    for (size_t i = 0; i < RUMOR_COUNT(wanted); i++)
        cr_assert_eq(rumor_permute(1, 60000, i), wanted[i]);
}

Test(shard, test_files_are_not_sharded) {
    write_folder("d", 40, 25, CLASSES);
    rumor_data *data = open_data((rumor_data_config){
        .path = "d", .shard_index = 1, .shard_count = SHARDS, .split = RUMOR_SPLIT_LABEL});
    cr_assert_eq(rumor_data_train_count(data), 12);
    cr_assert_eq(rumor_data_eval_count(data), 25);
    rumor_data_close(data);
}

Test(shard, an_empty_or_impossible_shard_is_refused) {
    static const struct {
        rumor_data_config config;
        const char *words;
    } cases[] = {
        {{.path = "d", .shard_index = 3, .shard_count = 4, .split = RUMOR_SPLIT_LABEL},
         "shard 3/4 is empty"},
        {{.path = "d", .shard_index = 4, .shard_count = 4}, "no shard 4/4"},
        {{.path = "d", .shard_count = UINT32_MAX}, "the limit is 65536"},
        {{.path = "d", .split = RUMOR_SPLIT_DIRICHLET, .dirichlet_alpha = 0}, "dirichlet:0"},
        {{.path = "d", .split = RUMOR_SPLIT_DIRICHLET, .dirichlet_alpha = NAN},
         "outside the range"},
    };
    write_folder("d", 30, 0, 3);
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_error err;
        rumor_data *data;
        cr_assert_eq(rumor_data_open(&cases[i].config, &data, &err), RUMOR_BAD_INPUT);
        cr_assert(strstr(err.message, cases[i].words), "%s", err.message);
    }
}
