#include <criterion/criterion.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "model/data/common/name.h"
#include "model/data/common/number.h"
#include "model/data/data.h"
#include "tests/model/fixtures.h"

TestSuite(table, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

#define CLEAN "size,town,kind\n1.5,Zürich,cat\n-2,\"Paris, TX\",dog\n1200,Zürich,dog\n"

static const rumor_data_config TABLE = {.path = "t.csv"};

static rumor_data *open_text(const char *text, rumor_data_config config) {
    write_text(config.path, text);
    return open_data(config);
}

static json_t *schema_of(const char *text, rumor_data_config config) {
    rumor_data *data = open_text(text, config);
    json_t *schema = rumor_data_schema(data);
    rumor_data_close(data);
    return schema;
}

/* As a joiner does. `*out` is bound if this succeeds. */
static rumor_status join(const json_t *job, const char *text, rumor_data_config config,
                         rumor_data **out, rumor_error *err) {
    write_text(config.path, text);
    cr_assert_eq(rumor_data_open(&config, out, err), RUMOR_OK, "%s", err->message);
    return rumor_data_bind(*out, job, err);
}

static void expect_words(const char *text, const char *words) {
    cr_assert(strstr(text, words), "'%s' lacks '%s'", text, words);
}

static void expect_warning(const rumor_data *data, const char *words) {
    char all[4096] = "";
    for (size_t i = 0; rumor_data_warning(data, i); i++)
        rumor_text_append(all, sizeof all, "%s\n", rumor_data_warning(data, i));
    expect_words(all, words);
}

static void expect_no_founder(rumor_data_config config, const char *words) {
    rumor_error err;
    rumor_data *data;
    rumor_status status = rumor_data_open(&config, &data, &err);
    if (status == RUMOR_OK)
        status = rumor_data_check_founder(data, &err);
    cr_assert_eq(status, RUMOR_BAD_INPUT, "for '%s'", words);
    expect_words(err.message, words);
    rumor_data_close(data);
}

/* `row` is a format that takes the row's number, and then that modulo 3. */
static void write_rows(const char *header, const char *row, int count) {
    FILE *file = fopen(TABLE.path, "w");
    cr_assert(file && fputs(header, file) >= 0);
    for (int i = 0; i < count; i++)
        fprintf(file, row, i, i % 3);
    cr_assert_eq(fclose(file), 0);
}

Test(table, numbers_read_as_people_write_them) {
    static const struct {
        const char *text;
        double by_point, by_comma;
    } cases[] = {
        {"-12", -12, -12},
        {"+.5", 0.5, NAN},
        {"0,125", NAN, 0.125},
        {"1,234", 1234, 1.234},
        {"1,234.5", 1234.5, NAN},
        {"1.234,5", NAN, 1234.5},
        {"1 234,5", NAN, 1234.5},
        {"1'234.5", 1234.5, NAN},
        {"12,34,5", NAN, NAN},
        {"1.5E-3", 0.0015, NAN},
        {"1e30", 1e30, 1e30},
        {"1e", NAN, NAN},
        {"12.5 %", 0.125, NAN},
        {"-$3", -3, -3},
        {"3 €", 3, 3},
        {"(4)", -4, -4},
        {"4-", -4, -4},
        {"\u22124", -4, -4},
        {"2024-01-02", NAN, NAN},
        {"0x10", NAN, NAN},
        {"inf", NAN, NAN},
        {"1e101", NAN, NAN},
        {"", NAN, NAN},
        {"0.30000000000000004", 0.30000000000000004, NAN},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        for (const char *mark = ".,"; *mark; mark++) {
            double wanted = *mark == '.' ? cases[i].by_point : cases[i].by_comma;
            double got = rumor_number_parse(cases[i].text, *mark);
            cr_assert(got == wanted || (isnan(got) && isnan(wanted)), "%s with '%c' gave %g",
                      cases[i].text, *mark, got);
        }
    }
}

Test(table, names_match_whatever_their_case_spacing_or_composition) {
    cr_assert(rumor_name_equal(" New\n York", "NEW\u00a0YORK "));
    cr_assert(rumor_name_equal("ZÜRICH", "zu\u0308rich"));
    cr_assert_not(rumor_name_equal("Zürich", "Zurich"));
    cr_assert_not(rumor_name_equal("a b", "ab"));
    cr_assert_eq((uint32_t)rumor_name_key("Yes"), 0x783c7d68, "saved models rely on this hash");
}

Test(table, every_way_of_saving_gives_the_clean_files_samples) {
    static const char *const variants[] = {
        "\ufeff" CLEAN,
        "size,town,kind\r\n1.5,Zürich,cat\r\n-2,\"Paris, TX\",dog\r\n1200,Zürich,dog",
        "size,town,kind\r1.5,Zürich,cat\r-2,\"Paris, TX\",dog\r1200,Zürich,dog\r",
        "size,town,kind\n1.5,Z\xfcrich,cat\n-2,\"Paris, TX\",dog\n1200,Z\xfcrich,dog\n",
        "size;town;kind\n1,5;Zürich;cat\n-2;Paris, TX;dog\n1.200;Zürich;dog\n",
        "sep=;\nsize;town;kind\n1,5;Zürich;cat\n-2;Paris, TX;dog\n1 200;Zürich;dog\n",
        "size\ttown\tkind\n1.5\tZürich\tcat\n-2\tParis, TX\tdog\n1,200\tZürich\tdog\n",
        "\"size\",town,kind\n\"1.5\",Zürich,cat\n-2,\"Paris,\r\nTX\",dog\n1200,Zürich,\"dog\"\n",
        "Pets\nExported on,Monday\n\n" CLEAN,
        "Pets,,\n,,\n" CLEAN ",,\n\n",
        " size , town,kind,\n\n1.5 ,\u00a0ZÜRICH,cat,\n-2, \"Paris,  TX\" "
        ",dog,\n1200,zürich,dog,\n",
        "town,size,kind\nZürich,1.5,cat\n\"Paris, TX\",-2,dog\nZürich,1200,dog\n",
        ",size,town,kind\n0,1.5,Zürich,cat\n1,-2,\"Paris, TX\",dog\n2,1200,Zürich,dog\n",
        "size,town,kind\nkg,,\n1.5,Zürich,cat\n-2,\"Paris, TX\",dog\n1200,Zürich,dog\n",
        CLEAN "size,town,kind\n,Total,\n",
    };
    rumor_data *clean = open_text(CLEAN, (rumor_data_config){.path = "t.csv.gz"});
    json_t *wanted = rumor_data_schema(clean);
    cr_assert_null(rumor_data_warning(clean, 0));
    for (size_t i = 0; i < RUMOR_COUNT(variants); i++) {
        rumor_data *data = open_text(variants[i], TABLE);
        json_t *schema = rumor_data_schema(data);
        cr_assert(json_equal(schema, wanted), "%s", variants[i]);
        cr_assert_eq(rumor_data_digest(data), rumor_data_digest(clean), "%s", variants[i]);
        json_decref(schema);
        rumor_data_close(data);
    }
    static const uint16_t wide[] = u"\ufeff" CLEAN;
    write_bytes(TABLE.path, wide, sizeof wide - sizeof *wide);
    rumor_data *data = open_data(TABLE);
    cr_assert_eq(rumor_data_digest(data), rumor_data_digest(clean));
    rumor_data_close(data);
    json_decref(wanted);
    rumor_data_close(clean);
}

Test(table, a_doubtful_or_broken_file_is_refused_with_its_line) {
    static const char *const cases[][2] = {
        {"", "t.csv: the file is empty"},
        {"a,b\n", "t.csv: no rows below the header"},
        {"a,b\n\"x\ny\",1\nz\n", "t.csv:4: 1 field, but the header on line 1 has 2"},
        {"a,b\n1,x\n2,y\n3,y,z\n", "t.csv:4: 3 fields"},
        {"a,b\n1,x\n2,\"y\n3,z\n", "t.csv:3: a quote opens here"},
        {"a,b\n1,\"x\"y\n", "t.csv:2: text follows a closing quote"},
        {"5.1,3.5,setosa\n4.9,3.0,setosa\n", "t.csv:1: expected a header"},
        {"a,b,A\n1,2,x\n", "columns 1 and 3 are both named 'A'"},
        {"a;b\n7;x\n1.234;y\n", "t.csv:3: '1.234' in column 'a' is 1.234 with --decimal point"},
        {"a,b\n\"1,234\",x\n", "is 1234 with --decimal point and 1.234 with --decimal comma"},
        {"a,b\nü,x\n\xfc,y\n", "t.csv:3: not UTF-8"},
        {"a,b\n1,x\n1,x\n1,x\n1,x\n1,x\n1,x\n1,x\n1,x\n1,x\n2 kg,y\n",
         "t.csv:11: column 'a' holds numbers, but '2 kg' is not one"},
        {"a,id\n1,7\n1,9\n", "the last column, 'id', makes no label"},
        {"id,b\n1,x\n2,y\n", "no column to learn 'b' from"},
        {"a,label\n1,\n2,NA\n", "no row has a label"},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        write_text(TABLE.path, cases[i][0]);
        expect_no_founder(TABLE, cases[i][1]);
    }
    expect_no_founder((rumor_data_config){.path = "t.csv", .label = "c"},
                      "no column 'c', which --label names; there are a, label");
}

Test(table, the_decimal_flag_settles_a_doubt) {
    rumor_data_config config = {.path = "t.csv", .decimal = RUMOR_DECIMAL_COMMA};
    rumor_data *data = open_text("a;b\n1.000;x\n3.000;y\n", config);
    cr_assert_eq(rumor_data_job(data)->columns[0].scaling.mean, 2000);
    rumor_data_close(data);
}

Test(table, a_joiners_rows_are_encoded_by_name_with_the_founders_scaling) {
    enum { WIDTH = 2 + 1 + RUMOR_RESERVED_BUCKETS };
    json_t *job = schema_of("size,town,kind\n1,Oslo,cat\n5,Oslo,dog\n?,Oslo,dog\n", TABLE);
    rumor_data *data;
    rumor_error err;
    cr_assert_eq(join(job, "KIND,extra,Town,Size\nDog,1,oslo,7\n,1,Oslo,1\ncat,1,Rome,\n",
                      (rumor_data_config){.path = "j.csv", .eval_only = true}, &data, &err),
                 RUMOR_OK);
    cr_assert_eq(rumor_data_eval_count(data), 2);
    float values[2][WIDTH], wanted[2][WIDTH] = {{2, 0, 1}, {0, 1, 0}};
    wanted[1][3 + (uint32_t)rumor_name_key("Rome") % RUMOR_RESERVED_BUCKETS] = 1;
    uint32_t classes[2];
    rumor_data_eval_batch(data, 0,
                          &(rumor_batch){.count = 2, .values = values[0], .classes = classes});
    cr_assert_arr_eq(values, wanted, sizeof wanted);
    cr_assert(classes[0] == 1 && classes[1] == 0);
    expect_warning(
        data, "j.csv:4: column 'town' has 'Rome', a category that the founding sites never saw");
    expect_warning(data, "left out 1 sample without a label");
    rumor_data_close(data);
    json_decref(job);
}

Test(table, a_joiner_that_does_not_fit_is_refused_with_both_sides) {
    static const struct {
        const char *text, *words;
        rumor_data_config config;
    } cases[] = {
        {"size,town,kind\n1,x,cat\n2,x,fox\n", "t.csv:3: the data has class fox", {0}},
        {"size,town,kind\n1,x,fox\n", "--classes naming every site's classes", {0}},
        {"size,kind\n1,cat\n", "no column 'town', which the job learns from", {0}},
        {"size,town\n1,x\n", "no column 'kind', which is the job's label", {0}},
        {"size,town,kind\nbig,x,cat\n", "t.csv:2: column 'size' holds numbers, but 'big'", {0}},
        {CLEAN, "--label is 'town' here, but 'kind' in the job", {.label = "town"}},
        {CLEAN, "--task is regression here", {.task = RUMOR_TASK_REGRESSION}},
        {CLEAN, "--ignore leaves out 'town'", {.ignore = "Town"}},
        {CLEAN, "--columns leaves out 'town'", {.columns = "size"}},
    };
    json_t *job = schema_of(CLEAN, TABLE);
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_data_config config = cases[i].config;
        config.path = TABLE.path;
        rumor_data *data;
        rumor_error err;
        cr_assert_eq(join(job, cases[i].text, config, &data, &err), RUMOR_REFUSED, "case %zu", i);
        expect_words(err.message, cases[i].words);
        rumor_data_close(data);
    }
    json_decref(job);
}

Test(table, row_numbers_and_ids_are_left_out_with_a_warning_unless_named) {
    write_rows("n,PatientId,name,shop_id,humid,y\n", "%1$d,%1$d7,p%1$d,%2$d,%1$d.5,c%2$d\n", 30);
    rumor_data *data = open_data(TABLE);
    const rumor_schema *job = rumor_data_job(data);
    cr_assert_eq(job->column_count, 2);
    cr_assert_str_eq(job->columns[0].name, "humid");
    cr_assert_eq(job->columns[1].category_count, 3, "shop_id names groups");
    expect_warning(data, "'n' is not learned: it numbers the rows");
    expect_warning(data, "'PatientId' is not learned: it looks like an ID");
    expect_warning(data, "'name' is not learned: most rows have a value of their own");
    rumor_data_close(data);

    data = open_data((rumor_data_config){.path = "t.csv", .columns = "N"});
    cr_assert_eq(rumor_data_job(data)->column_count, 1);
    cr_assert_eq(rumor_data_job(data)->columns[0].scaling.mean, 14.5);
    rumor_data_close(data);
}

Test(table, row_numbers_are_recognised_where_their_hashes_collide) {
    write_rows("n,x,y\n", "%1$d,%2$d,c%2$d\n", 200000);
    rumor_data *data = open_data(TABLE);
    expect_warning(data, "'n' is not learned: it numbers the rows");
    rumor_data_close(data);
}

Test(table, the_labels_decide_the_task_unless_a_flag_does) {
    static const struct {
        const char *row;
        rumor_data_task task;
        const char *classes;
    } cases[] = {
        {"%d.5,c%d\n", RUMOR_TASK_AUTO, "c0,c1,c2"},
        {"%d.5,%d.0\n", RUMOR_TASK_AUTO, "0,1,2"},
        {"%d.5,%d.5\n", RUMOR_TASK_AUTO, ""},
        {"%2$d,%1$d\n", RUMOR_TASK_AUTO, ""},
        {"%d.5,%d\n", RUMOR_TASK_REGRESSION, ""},
        {"%d.5,%d.5\n", RUMOR_TASK_CLASSIFICATION, "0.5,1.5,2.5"},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        write_rows("x,label\n", cases[i].row, 60);
        rumor_data *data = open_data((rumor_data_config){.path = "t.csv", .task = cases[i].task});
        rumor_phrase classes = rumor_classes_phrase(&rumor_data_job(data)->classes);
        cr_assert_str_eq(classes.text, cases[i].classes, "case %zu", i);
        rumor_data_close(data);
    }
}

Test(table, shards_divide_what_is_not_held_out_and_propose_one_job) {
    enum { ROWS = 90, SHARDS = 3 };
    write_rows("x,y\n", "%d.5,c%d\n", ROWS);
    rumor_data *whole = open_data(TABLE);
    json_t *job = rumor_data_schema(whole);
    for (rumor_split split = RUMOR_SPLIT_IID; split <= RUMOR_SPLIT_DIRICHLET; split++) {
        size_t total = 0;
        for (uint32_t shard = 0; shard < SHARDS; shard++) {
            rumor_data *data = open_data((rumor_data_config){.path = "t.csv",
                                                             .shard_index = shard,
                                                             .shard_count = SHARDS,
                                                             .split = split,
                                                             .dirichlet_alpha = 10});
            json_t *schema = rumor_data_schema(data);
            cr_assert(json_equal(schema, job));
            cr_assert_eq(rumor_data_eval_count(data), ROWS / 10);
            float values[ROWS];
            uint32_t classes[ROWS];
            rumor_batch batch = {
                .count = rumor_data_train_count(data), .values = values, .classes = classes};
            rumor_data_train_batch(data, 0, 0, &batch);
            for (size_t i = 0; split == RUMOR_SPLIT_LABEL && i < batch.count; i++)
                cr_assert_eq(classes[i], shard);
            total += batch.count;
            json_decref(schema);
            rumor_data_close(data);
        }
        cr_assert_eq(total, ROWS - ROWS / 10);
    }
    json_decref(job);
    rumor_data_close(whole);
}

static void write_wide(int columns, int name_digits) {
    FILE *file = fopen(TABLE.path, "w");
    cr_assert_not_null(file);
    for (int i = 0; i < columns; i++)
        fprintf(file, "c%0*d%c", name_digits, i, i + 1 < columns ? ',' : '\n');
    for (int i = 0; i < columns; i++)
        fprintf(file, "1%c", i + 1 < columns ? ',' : '\n');
    cr_assert_eq(fclose(file), 0);
}

Test(table, what_is_past_a_limit_is_refused_with_the_limit) {
    write_wide(RUMOR_MAX_COLUMNS + 1, 1);
    expect_no_founder(TABLE, "2049 columns, but the limit is 2048");
    write_wide(1000, 200);
    expect_no_founder(TABLE, "must stay under 150000");
    write_wide(2, 300);
    expect_no_founder(TABLE, "1 to 255 bytes");
    write_rows("x,label\n", "%2$d,c%1$d\n", RUMOR_MAX_CLASSES + 1);
    expect_no_founder(TABLE, "t.csv:258: more than 256 classes");
    cr_assert_eq(truncate(TABLE.path, (off_t)3 << 30), 0);
    expect_no_founder(TABLE, "limit of 2 GiB");
}

#define JOB(columns)                                                                               \
    "{\"input\":\"columns\",\"label\":\"kind\",\"classes\":[\"cat\",\"dog\"],\"columns\":"         \
    "[" columns "]}"
#define SIZE "{\"name\":\"size\",\"mean\":0,\"scale\":1}"

Test(table, a_peers_malformed_schema_is_refused) {
    static const char *const cases[][2] = {
        {JOB(""), "dimension of size 0"},
        {JOB("7"), "column name"},
        {JOB(SIZE "," SIZE), "'size' is named twice"},
        {JOB("{\"name\":\"Kind\",\"mean\":0,\"scale\":1}"), "'Kind' is named twice"},
        {JOB("{\"name\":\"size\",\"mean\":0,\"scale\":0}"), "out of range"},
        {JOB("{\"name\":\"size\",\"mean\":1e300,\"scale\":1}"), "out of range"},
        {JOB("{\"name\":\"a\\u001b\",\"mean\":0,\"scale\":1}"), "plain text"},
        {JOB("{\"name\":\"town\",\"categories\":[\"Oslo\"]}"), "8 hex digits"},
        {JOB("{\"name\":\"town\",\"categories\":[\"00000002\",\"00000001\"]}"), "out of order"},
        {"{\"input\":\"numbers\",\"shape\":[3],\"columns\":[{},{}]}", "does not suit its shape"},
        {"{\"input\":\"pixels\",\"shape\":[3],\"target\":{}}", "out of range"},
        {"{\"input\":\"pixels\",\"shape\":[3],\"classes\":[\"a\"]}", "the job takes 8-bit images"},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        json_t *job = json_loads(cases[i][0], 0, NULL);
        rumor_data *data;
        rumor_error err;
        cr_assert_eq(join(job, CLEAN, TABLE, &data, &err), RUMOR_REFUSED, "%s", cases[i][0]);
        expect_words(err.message, cases[i][1]);
        rumor_data_close(data);
        json_decref(job);
    }
}

Test(table, files_joined_with_their_byte_order_marks_read_as_one) {
    rumor_data *data = open_text("\ufeff\"size\",kind\n1,cat\n\ufeff\"size\",kind\n2,dog\n", TABLE);
    cr_assert_eq(rumor_data_train_count(data), 2);
    cr_assert_eq(rumor_data_job(data)->classes.count, 2);
    rumor_data_close(data);
}

Test(table, what_may_be_an_id_is_not_learned_without_a_word) {
    write_rows("line,label\n", "%d0,c%d\n", 30);
    rumor_data *data = open_data(TABLE);
    expect_warning(data, "column 'line' is learned, but it rises from each row to the next");
    rumor_data_close(data);
    write_rows("CUSTOMERID,label\n", "-%d7,c%d\n", 30);
    data = open_data(TABLE);
    expect_warning(data, "'CUSTOMERID' is learned, but each row has a number of its own");
    rumor_data_close(data);
    write_rows("amount,label\n", "-%d7,c%d\n", 30);
    data = open_data(TABLE);
    cr_assert_null(rumor_data_warning(data, 0));
    rumor_data_close(data);
}

Test(table, predictions_that_will_not_line_up_with_the_rows_draw_a_warning) {
    static const struct {
        const char *text, *words;
    } cases[] = {{"size,town\n1,Zürich\n,\n2,Zürich\n", "new.csv:3: a blank row"},
                 {"size,town\n1,Zürich\n2,Zürich\nsize,town\n3,Zürich\n", "new.csv:4: a blank row"},
                 {"\nsize,town\n1,Zürich\n2,Zürich\n,\n\n", NULL}};
    json_t *job = schema_of(CLEAN, TABLE);
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_error err;
        rumor_data *data;
        rumor_data_config config = {.path = "new.csv", .unlabelled = true};
        cr_assert_eq(join(job, cases[i].text, config, &data, &err), RUMOR_OK, "%s", err.message);
        if (cases[i].words)
            expect_warning(data, cases[i].words);
        else
            cr_assert_null(rumor_data_warning(data, 0));
        rumor_data_close(data);
    }
    json_decref(job);
}
