/* Sites' statistics in one schema, rows held out by group, and class weights. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/util.h"
#include "model/data/data.h"
#include "tests/model/fixtures.h"

TestSuite(pooling, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

/* `row` is a format that takes the row's number modulo 7, that modulo 4, and that over 5. */
static rumor_data *open_rows(rumor_data_config config, const char *header, const char *row,
                             int count) {
    FILE *file = fopen(config.path, "w");
    cr_assert(file && fputs(header, file) >= 0);
    for (int i = 0; i < count; i++)
        fprintf(file, row, i % 7, i % 4, i / 5);
    cr_assert_eq(fclose(file), 0);
    return open_data(config);
}

static json_t *report_of(rumor_data *data, const json_t *request) {
    json_t *report;
    rumor_error err;
    cr_assert_eq(rumor_data_report(data, request, &report, &err), RUMOR_OK, "%s", err.message);
    return report;
}

/* Takes `other`. The founder is left bound to the pooled schema. */
static bool pool_with(rumor_data *founder, json_t *other, rumor_warnings *warnings) {
    json_t *request = rumor_data_request(founder), *own = report_of(founder, request);
    rumor_site_report reports[] = {{.site = "a", .report = own}, {.site = "b", .report = other}};
    rumor_error err;
    cr_assert_eq(rumor_data_pool(founder, request, reports, 2, warnings, &err), RUMOR_OK, "%s",
                 err.message);
    json_t *schema = rumor_data_schema(founder);
    cr_assert_eq(rumor_data_bind(founder, schema, &err), RUMOR_OK, "%s", err.message);
    json_decref(schema);
    json_decref(request);
    json_decref(own);
    json_decref(other);
    return reports[1].fits;
}

static const rumor_schema *pool_sites(rumor_data *founder, rumor_data *other) {
    json_t *request = rumor_data_request(founder);
    cr_assert(pool_with(founder, report_of(other, request), NULL));
    json_decref(request);
    rumor_data_close(other);
    return rumor_data_job(founder);
}

static const rumor_data_config A = {.path = "a.csv"}, B = {.path = "b.csv"};

Test(pooling, a_column_that_is_empty_at_the_founder_is_learned_from_the_others) {
    rumor_data *a = open_rows(A, "x,y,label\n", "%d,,c%d\n", 28);
    const rumor_schema *job = pool_sites(a, open_rows(B, "y,label,x\n", "1%d,d%d,3\n", 28));
    cr_assert_eq(job->column_count, 2);
    cr_assert_float_eq(job->columns[0].scaling.scale, 1.41421356, 1e-6);
    cr_assert(job->columns[1].gaps && !job->columns[0].gaps);
    cr_assert_float_eq(job->columns[1].scaling.mean, 13, 1e-9);
    cr_assert_eq(job->classes.count, 8);
    rumor_data_close(a);
}

Test(pooling, the_target_and_the_defaults_go_by_all_rows_and_copies_count_once) {
    rumor_data *a = open_rows(A, "x,label\n", "%d,%d.5\n", 1200);
    pool_sites(a, open_rows(B, "x,label\n", "%d,%d.5\n", 1200));
    cr_assert_eq(rumor_data_default_epochs(a), 100);
    const rumor_schema *job = pool_sites(a, open_rows(B, "x,label\n", "%d,1%d.5\n", 1200));
    cr_assert_eq(rumor_data_default_epochs(a), 10);
    cr_assert_float_eq(job->target.mean, 7, 1e-9);
    rumor_data_close(a);
}

Test(pooling, a_report_has_no_amounts_ids_or_ignored_columns) {
    rumor_data *a = open_rows(A, "x,y,id,label\n", "%1$d,%2$d,p%3$d,%1$d.5\n", 40);
    rumor_data *b = open_rows((rumor_data_config){.path = "b.csv", .ignore = "y"}, "x,y,id,label\n",
                              "%1$d,%2$d,p%3$d-%1$d,%1$d.5\n", 40);
    json_t *request = rumor_data_request(a), *report = report_of(b, request);
    const json_t *columns = json_object_get(report, "columns");
    cr_assert_str_eq(json_string_value(json_array_get(columns, 1)), "absent");
    cr_assert_str_eq(json_string_value(json_array_get(columns, 2)), "unsuited");
    cr_assert_eq(json_array_size(json_object_get(json_object_get(report, "label"), "classes")), 0);
    json_decref(report);
    json_decref(request);
    rumor_data_close(a);
    rumor_data_close(b);
}

#define REPORT(rows, column, classes)                                                              \
    "{\"rows\":" rows ",\"columns\":[" column "],\"label\":{\"numbers\":{\"count\":0,\"mean\":0,"  \
    "\"squares\":0},\"classes\":[" classes "]}}"
#define NUMBERS(count, mean, squares)                                                              \
    "{\"numbers\":{\"count\":" count ",\"mean\":" mean ",\"squares\":" squares "}}"

Test(pooling, an_unsound_report_is_left_out_with_a_warning) {
    static const char *const reports[] = {
        REPORT("20", NUMBERS("20", "3", "1"), "[\"c\",20]"), /* The only sound one. */
        "[]",
        REPORT("-1", "\"sparse\"", ""),
        REPORT("99999999999", "\"sparse\"", ""),
        REPORT("20", "", ""),
        REPORT("20", "\"numbers\"", ""),
        REPORT("20", NUMBERS("21", "3", "1"), ""),
        REPORT("20", NUMBERS("20", "1e300", "1"), ""),
        REPORT("20", NUMBERS("20", "3", "-1"), ""),
        REPORT("20", NUMBERS("20", "3", "1e300"), ""),
        REPORT("20", "{\"categories\":[[1,15],[2,15]]}", ""),
        REPORT("20", "{\"categories\":[[4294967296,1]]}", ""),
        REPORT("20", "\"sparse\"", "[\"c\",21]"),
        REPORT("20", "\"sparse\"", "[\"\\u001b\",1]"),
        REPORT("20", "\"sparse\"", "[7,1]"),
    };
    for (size_t i = 0; i < RUMOR_COUNT(reports); i++) {
        rumor_data *a = open_rows(A, "x,label\n", "%d,c%d\n", 28);
        rumor_warnings warnings = {0};
        json_t *report = json_loads(reports[i], 0, NULL);
        cr_assert(report, "%s", reports[i]);
        cr_assert_eq(pool_with(a, report, &warnings), i == 0, "%s", reports[i]);
        cr_assert_eq(warnings.count, i > 0, "%s", reports[i]);
        rumor_data_close(a);
    }
}

/* Each group has five rows, and its number is their one input. */
Test(pooling, no_group_is_both_trained_on_and_held_out) {
    enum { ROWS = 200 };
    rumor_data *founder = open_rows((rumor_data_config){.path = "a.csv", .group = "who"},
                                    "x,who,label\n", "%3$d,p%3$d,%1$d%2$dc\n", ROWS);
    json_t *schema = rumor_data_schema(founder);
    rumor_data *joiner = open_data(A);
    cr_assert_eq(rumor_data_bind(joiner, schema, &(rumor_error){0}), RUMOR_OK);
    cr_assert_eq(rumor_data_job(joiner)->column_count, 1);
    float trained[ROWS], held[ROWS];
    uint32_t classes[ROWS];
    rumor_batch train = {.count = ROWS - 20, .values = trained, .classes = classes};
    rumor_batch eval = {.count = 20, .values = held, .classes = classes};
    cr_assert_eq(rumor_data_train_count(joiner), train.count);
    rumor_data_train_batch(joiner, 0, 0, &train);
    rumor_data_eval_batch(joiner, 0, &eval);
    for (size_t i = 0; i < train.count; i++)
        for (size_t j = 0; j < eval.count; j++)
            cr_assert_neq(trained[i], held[j]);
    json_decref(schema);
    rumor_data_close(founder);
    rumor_data_close(joiner);
}

Test(pooling, class_weights_repeat_rows_and_wrong_ones_are_refused) {
    rumor_data_config config = {.path = "a.csv", .eval_path = "a.csv"};
    config.class_weights = "c0=5, c1=2,c2=2,c3 = 2";
    rumor_data *data = open_rows(config, "x,label\n", "%d,c%d\n", 40);
    cr_assert_eq(rumor_data_train_count(data), 25 + 30);
    cr_assert_eq(rumor_data_eval_count(data), 40);
    cr_assert(rumor_data_weigh_eval(data, true));
    cr_assert_eq(rumor_data_eval_count(data), 25 + 30);
    rumor_data_close(data);
    static const char *const wrong[] = {"", "c0", "c0=0", "c0=x", "c9=2", "c0=2,c0=3", "c0=1001"};
    for (size_t i = 0; i < RUMOR_COUNT(wrong); i++) {
        rumor_error err;
        config.class_weights = wrong[i];
        cr_assert_eq(rumor_data_open(&config, &data, &err), RUMOR_OK);
        cr_assert_eq(rumor_data_check_founder(data, &err), RUMOR_BAD_INPUT, "%s", wrong[i]);
        cr_assert(strstr(err.message, "--class-weights"));
        rumor_data_close(data);
    }
}
