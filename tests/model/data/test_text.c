#include <criterion/criterion.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "model/data/data.h"
#include "tests/model/fixtures.h"

TestSuite(text, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

enum { LONGEST = 256, GPT2_MAGIC = 20240520, LLAMA3_MAGIC = 20240801 };

typedef struct {
    uint32_t tokens[LONGEST], next[LONGEST];
} sequence;

static rumor_data *open_with(rumor_data_config config, rumor_language language) {
    rumor_error err;
    rumor_data *data;
    cr_assert_eq(rumor_data_open(&config, &data, &err), RUMOR_OK, "%s", err.message);
    cr_assert(rumor_data_is_text(data), "%s", config.path);
    rumor_data_set_language(data, &language);
    json_t *schema = rumor_data_schema(data);
    cr_assert_eq(rumor_data_bind(data, schema, &err), RUMOR_OK, "%s", err.message);
    json_decref(schema);
    return data;
}

static sequence train_sequence(const rumor_data *data, uint64_t seed, uint64_t position) {
    sequence s = {0};
    rumor_data_train_batch(data, seed, position,
                           &(rumor_batch){.count = 1, .tokens = s.tokens, .classes = s.next});
    return s;
}

static sequence eval_sequence(const rumor_data *data, size_t index) {
    sequence s = {0};
    rumor_data_eval_batch(data, index,
                          &(rumor_batch){.count = 1, .tokens = s.tokens, .classes = s.next});
    return s;
}

static void expect_words(const char *text, const char *words) {
    cr_assert(text && strstr(text, words), "'%s' lacks '%s'", text ? text : "", words);
}

/* Reads all the bytes back, one to a sequence. */
static void expect_text(rumor_data_config config, const char *expected) {
    config.eval_only = true;
    rumor_data *data = open_with(config, (rumor_language){.context = 1});
    char text[LONGEST] = {(char)eval_sequence(data, 0).tokens[0]};
    cr_assert_lt(rumor_data_eval_count(data), sizeof text - 1);
    for (size_t i = 0; i < rumor_data_eval_count(data); i++)
        text[i + 1] = (char)eval_sequence(data, i).next[0];
    cr_assert_str_eq(text, expected, "%s gives '%s'", config.path, text);
    rumor_data_close(data);
}

/* As a founder or, given a `job`, as a joiner. */
static void expect_failure(rumor_data_config config, const char *job, rumor_status expected,
                           const char *words) {
    rumor_error err;
    rumor_data *data;
    rumor_status status = rumor_data_open(&config, &data, &err);
    if (status == RUMOR_OK && !job)
        status = rumor_data_check_founder(data, &err);
    if (status == RUMOR_OK) {
        json_t *schema = job ? json_loads(job, 0, NULL) : rumor_data_schema(data);
        status = rumor_data_bind(data, schema, &err);
        json_decref(schema);
    }
    cr_assert_eq(status, expected, "status %d for '%s'", status, words);
    expect_words(err.message, words);
    rumor_data_close(data);
}

static void expect_bad_file(const char *path, const char *text, const char *words) {
    write_text(path, text);
    expect_failure((rumor_data_config){.path = path}, NULL, RUMOR_BAD_INPUT, words);
}

/* The ids count up from `first`, so each tells its place. Without a magic number it is nanoGPT's.
 */
static void write_shard(const char *path, uint32_t magic, uint32_t first, uint32_t count) {
    uint32_t header[256] = {magic, magic == GPT2_MAGIC ? 1 : 7, count};
    size_t start = magic ? sizeof header : 0, width = magic == LLAMA3_MAGIC ? 4 : 2;
    uint8_t *bytes = malloc(start + count * width);
    cr_assert(bytes);
    memcpy(bytes, header, start);
    for (uint32_t i = 0; i < count; i++)
        memcpy(bytes + start + i * width, &(uint32_t){first + i}, width);
    write_bytes(path, bytes, start + count * width);
    free(bytes);
}

Test(text, each_pass_covers_a_shard_at_its_own_offset_and_stays_within_it) {
    enum { TOKENS = 1000, CONTEXT = 8, SHARDS = 3, SHARE = 300, PASSES = 40 };
    write_shard("t.bin", 0, 0, TOKENS);
    for (uint32_t shard = 0; shard < SHARDS; shard++) {
        rumor_data *data = open_with(
            (rumor_data_config){.path = "t.bin", .shard_index = shard, .shard_count = SHARDS},
            (rumor_language){.context = CONTEXT});
        uint64_t count = rumor_data_train_count(data);
        cr_assert_eq(count, (SHARE - 1) / CONTEXT);
        unsigned offsets = 0;
        for (uint64_t pass = 0; pass < PASSES; pass++) {
            bool seen[TOKENS] = {false};
            size_t covered = 0;
            for (uint64_t i = 0; i < count; i++) {
                sequence s = train_sequence(data, 1, pass * count + i);
                for (uint32_t t = 0; t < CONTEXT; t++) {
                    cr_assert(s.tokens[t] == s.tokens[0] + t && s.next[t] == s.tokens[t] + 1);
                    cr_assert(s.tokens[t] / SHARE == shard && s.next[t] / SHARE == shard);
                    covered += !seen[s.tokens[t]];
                    seen[s.tokens[t]] = true;
                }
                if (s.tokens[0] % SHARE >= CONTEXT)
                    offsets |= 1U << s.tokens[0] % CONTEXT;
            }
            cr_assert_geq(covered, (count - 1) * CONTEXT);
        }
        cr_assert_eq(offsets, (1U << CONTEXT) - 1);
        cr_assert_eq(rumor_data_eval_count(data), 99 / CONTEXT);
        cr_assert_eq(eval_sequence(data, 2).tokens[0], 900 + 2 * CONTEXT);
        rumor_data_close(data);
    }
}

Test(text, ids_of_32_bits_without_a_header_are_not_read_as_twice_as_many) {
    uint32_t ids[1000];
    for (uint32_t i = 0; i < RUMOR_COUNT(ids); i++)
        ids[i] = 65000 + i;
    write_bytes("t.bin", ids, sizeof ids);
    rumor_data *data =
        open_with((rumor_data_config){.path = "t.bin"}, (rumor_language){.context = 8});
    cr_assert_eq(rumor_data_train_count(data), 899 / 8);
    cr_assert_eq(eval_sequence(data, 0).tokens[0], 65900);
    rumor_data_close(data);
}

Test(text, a_batch_depends_only_on_its_seed_and_position) {
    write_shard("t.bin", 0, 0, 5000);
    rumor_data *data =
        open_with((rumor_data_config){.path = "t.bin"}, (rumor_language){.context = 4});
    sequence all = {0};
    uint64_t first = rumor_data_train_count(data) - 5; /* Across the end of a pass. */
    rumor_data_train_batch(data, 7, first,
                           &(rumor_batch){.count = 10, .tokens = all.tokens, .classes = all.next});
    size_t same = 0;
    for (size_t i = 0; i < 10; i++) {
        cr_assert_eq(train_sequence(data, 7, first + i).next[3], all.next[4 * i + 3]);
        same += train_sequence(data, 8, first + i).tokens[0] == all.tokens[4 * i];
    }
    cr_assert_lt(same, 3);
    rumor_data_close(data);
}

Test(text, a_tenth_is_held_out_up_to_a_limit) {
    static char text[2000000];
    memset(text, 'a', sizeof text);
    static const struct {
        size_t size;
        unsigned epochs;
        const char *summary;
    } cases[] = {{600, 10, "9 training sequences of 64 bytes, too little text to evaluate on"},
                 {1115394, 3,
                  "15685 training sequences of 64 bytes, 1742 held out for evaluation (the last "
                  "111539 bytes)"},
                 {sizeof text, 2, "(the last 160000 bytes); predicting the next byte"}};
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        write_bytes("a.txt", text, cases[i].size);
        rumor_data *data = open_data((rumor_data_config){.path = "a.txt"});
        expect_words(rumor_data_summary(data), cases[i].summary);
        cr_assert_eq(rumor_data_default_epochs(data), cases[i].epochs);
        cr_assert_eq(rumor_data_job(data)->vocabulary, 256);
        rumor_data_close(data);
    }
    write_bytes("b.md", text, 300000);
    rumor_data *data = open_data((rumor_data_config){.path = "a.txt", .eval_path = "b.md"});
    expect_words(rumor_data_summary(data),
                 "31249 training sequences of 64 bytes, 4687 evaluation sequences from b.md");
    rumor_data_close(data);
}

Test(text, it_reads_the_same_however_it_was_saved) {
#define SAVED(path, bytes)                                                                         \
    { path, bytes, sizeof(bytes) - 1 }
    static const struct {
        const char *path, *bytes;
        size_t size;
    } files[] = {
        SAVED("plain.txt", "é\n\nb\n"),
        SAVED("windows.TXT", "\xef\xbb\xbfé\r\n\r\nb\r\n"),
        SAVED("mac.md", "é\r\rb\r"),
        SAVED("joined.text", "\ufeffé\n\n\ufeffb\n"),
        SAVED("little.txt", "\xff\xfe\xe9\0\r\0\n\0\n\0b\0\n\0"),
        SAVED("big.txt", "\xfe\xff\0\xe9\0\n\0\n\0b\0\n"),
        SAVED("latin.txt", "\xe9\n\nb\n"),
        SAVED("packed.txt.gz", "é\n\nb\n"),
        SAVED("lines.jsonl",
              "{\"text\": \"\\u00e9\"}\r\n\r\n{\"text\": null}\n{\"Text\": \"b\\r\\n\"}"),
        SAVED("python.json.gz",
              "{\"text\": \"é\\n\", \"a\": [NaN, -Infinity], \"b\": 123456789012345678901}\n"
              "{\"text\": NaN}\n{\"text\": \"b\\n\"}\n")};
    for (size_t i = 0; i < RUMOR_COUNT(files); i++) {
        write_bytes(files[i].path, files[i].bytes, files[i].size);
        expect_text((rumor_data_config){.path = files[i].path}, "é\n\nb\n");
    }
    write_text("cut.jsonl", "{\"body\": \"\\\"NaN \\ud83d\\ude42 \\\\ud83d \\ud83d\"}");
    expect_text((rumor_data_config){.path = "cut.jsonl", .label = "body"},
                "\"NaN 🙂 \\ud83d \ufffd");
}

Test(text, a_txt_file_with_columns_is_a_table) {
    static const struct {
        const char *content;
        bool is_text;
    } cases[] = {{"a\tb\n1\tx\n2\ty\n", false},
                 {"Title\n\na;b\n1,5;x\n2;\"y;\nz\"\n", false},
                 {"a,b\r1,x\r2,y\r", false},
                 {"Roses are red, my dear\nViolets blue, I hear\nSugar is sweet, no fear\n", true},
                 {"\tAn indented line.\n\tAnd another.\n", true},
                 {"It cost 1,000.\nThen 2,000.\nThat was all.\n", true}};
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_error err;
        rumor_data *data;
        write_text("a.txt", cases[i].content);
        cr_assert_eq(rumor_data_open(&(rumor_data_config){.path = "a.txt"}, &data, &err), RUMOR_OK,
                     "%s", err.message);
        cr_assert_eq(rumor_data_is_text(data), cases[i].is_text, "%s", cases[i].content);
        rumor_data_close(data);
    }
    write_text("spaced.txt", "a, b\n1, x\n2, y\n");
    rumor_data *data = open_data((rumor_data_config){.path = "spaced.txt", .label = "b"});
    cr_assert_not(rumor_data_is_text(data));
    rumor_data_close(data);
    write_text("a.text", cases[0].content);
    expect_text((rumor_data_config){.path = "a.text"}, cases[0].content);
}

Test(text, a_file_of_no_known_name_is_text_unless_it_has_columns) {
    static const char prose[] = "Anyone may copy this, or not.\nIt comes as it is.\nThat is all.\n";
    static const char *const names[] = {"LICENSE", "Apache-2.0", "wiki.train.raw", "book.rst.gz"};
    for (size_t i = 0; i < RUMOR_COUNT(names); i++) {
        write_text(names[i], prose);
        expect_text((rumor_data_config){.path = names[i]}, prose);
    }
    rumor_data *data = open_with((rumor_data_config){.path = "LICENSE", .eval_path = "Apache-2.0"},
                                 (rumor_language){.context = 8});
    expect_words(rumor_data_warning(data, 0), "LICENSE has no columns, so it is read as text");
    expect_words(rumor_data_summary(data), "evaluation sequences from Apache-2.0");
    rumor_data_close(data);

    write_text("adult.data", "age, work\n39, state\n50, private\n");
    data = open_data((rumor_data_config){.path = "adult.data"});
    cr_assert_not(rumor_data_is_text(data));
    rumor_data_close(data);
    expect_bad_file("a.csv", prose, "a.csv:");
    expect_bad_file("sheet", "PK\3\4", "a workbook");
    expect_failure((rumor_data_config){.path = "missing"}, NULL, RUMOR_BAD_INPUT, "No such file");
}

Test(text, a_folder_is_read_in_order_and_divided_only_if_every_name_tells) {
    write_text("notes/10 test results.txt", "c");
    write_text("notes/2 train times.md", "b\n");
    write_text("notes/1/one.txt", "a");
    write_text("notes/empty.txt", "");
    write_text("notes/.hidden.txt", "x");
    write_text("notes/figure.png", "x");
    expect_text((rumor_data_config){.path = "notes/"}, "a\n\nb\n\nc");

    write_text("wiki/README.md", "read me");
    write_text("wiki/wiki.train.txt", "training");
    write_text("wiki/wiki.valid.txt", "valid");
    write_text("wiki/wiki.test.txt", "test");
    expect_text((rumor_data_config){.path = "wiki"}, "valid");
    rumor_data *data =
        open_with((rumor_data_config){.path = "wiki"}, (rumor_language){.context = 1});
    expect_words(rumor_data_summary(data), "7 training sequences of 1 bytes, 4 evaluation");
    expect_words(rumor_data_warning(data, 0), "skipped 2 other files, such as wiki/README.md");
    rumor_data_close(data);
}

Test(text, notes_beside_other_data_are_not_learned_in_its_place) {
    write_text("table/README.md", "read me");
    write_text("table/notes.txt", "notes");
    write_text("table/data.csv", "a,b\n1,2\n");
    expect_failure((rumor_data_config){.path = "table"}, NULL, RUMOR_BAD_INPUT,
                   "give the file itself");
    write_folder("idx", 20, 0, 2);
    write_text("idx/notes.txt", "notes");
    rumor_data *data = open_data((rumor_data_config){.path = "idx"});
    cr_assert_not(rumor_data_is_text(data));
    rumor_data_close(data);
}

Test(text, shards_in_a_folder_make_one_stream) {
    write_shard("d/web_train_9.bin", GPT2_MAGIC, 65000, 530);
    write_shard("d/web_train_10.bin", LLAMA3_MAGIC, 65530, 70);
    write_shard("d/val.bin", 0, 0, 50000);
    write_text("d/input.txt", "the source");
    rumor_data *data =
        open_with((rumor_data_config){.path = "d"}, (rumor_language){.context = 100});
    cr_assert_eq(rumor_data_job(data)->vocabulary, 65600);
    expect_words(
        rumor_data_summary(data),
        "5 training sequences of 100 tokens, 399 evaluation sequences from the start of d/val.bin");
    bool crossed = false;
    for (uint64_t position = 0; position < 50; position++) {
        sequence s = train_sequence(data, 1, position);
        for (uint32_t t = 0; t < 100; t++)
            cr_assert_eq(s.next[t], s.tokens[0] + t + 1);
        crossed |= s.next[99] > UINT16_MAX;
    }
    cr_assert(crossed);
    rumor_data_close(data);
}

Test(text, a_huge_shard_is_mapped_and_an_unseen_bad_id_is_reported) {
    const off_t tokens = (off_t)5 << 30, stray = 128 * 10000; /* All holes but for two ids. */
    int file = open("huge.bin", O_WRONLY | O_CREAT, 0600);
    cr_assert_eq(pwrite(file, &(uint16_t){9}, 2, 2 * (tokens - 128)), 2);
    cr_assert_eq(pwrite(file, &(uint16_t){60000}, 2, 2 * stray), 2);
    cr_assert(ftruncate(file, 2 * tokens) == 0 && close(file) == 0);
    rumor_data *data = open_with((rumor_data_config){.path = "huge.bin", .eval_only = true},
                                 (rumor_language){.context = 128});
    cr_assert_eq(rumor_data_job(data)->vocabulary, 64);
    cr_assert_eq(eval_sequence(data, rumor_data_eval_count(data) - 1).next[127], 9);
    cr_assert_null(rumor_data_late_warning(data));
    cr_assert_eq(eval_sequence(data, 10000).tokens[0], 0);
    expect_words(rumor_data_late_warning(data), "huge.bin: token 1280001 has the id 60000");
    cr_assert_eq(eval_sequence(data, 9999).next[127], 0);
    rumor_data_close(data);
}

Test(text, a_tokenizer_parts_documents_and_is_needed_only_until_the_data_is_bound) {
    write_text(
        "tokenizer.json",
        "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, \"model\": {"
        "\"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2, \"Ċ\": 3, \"<e>\": 299}, \"merges\": [\"a "
        "b\"]}}");
    write_text("t.jsonl", "{\"text\": \"aba\"}\n{\"text\": \"bab\"}\n");
    static const struct {
        rumor_language language;
        uint32_t next[5];
    } cases[] = {{{.context = 4, .end_of_text = 299}, {0, 299, 1, 2}},
                 {{.context = 5, .end_of_text = -1}, {0, 3, 3, 1, 2}}};
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_error err;
        rumor_language language = cases[i].language;
        cr_assert_eq(rumor_tokenizer_open("tokenizer.json", &language.tokenizer, &err), RUMOR_OK,
                     "%s", err.message);
        cr_assert_eq(
            rumor_tokenizer_encode(language.tokenizer, "a\xff", 2, &(rumor_tokens){0}, &err),
            RUMOR_BAD_INPUT);
        rumor_data *data =
            open_with((rumor_data_config){.path = "t.jsonl", .eval_only = true}, language);
        rumor_tokenizer_close(language.tokenizer);
        json_t *job = rumor_data_schema(data);
        cr_assert_eq(rumor_data_bind(data, job, &err), RUMOR_OK);
        cr_assert_eq(rumor_data_job(data)->vocabulary, 300);
        sequence s = eval_sequence(data, 0);
        cr_assert_arr_eq(s.next, cases[i].next, sizeof cases[i].next);
        json_object_set_new(job, "vocabulary", json_integer(256));
        cr_assert_eq(rumor_data_bind(data, job, &err), RUMOR_REFUSED);
        expect_words(err.message,
                     "the tokenizer has 300 tokens, but the job's vocabulary only 256");
        json_decref(job);
        rumor_data_close(data);
    }
}

Test(text, the_digest_follows_the_training_tokens) {
    uint64_t digests[3];
    for (uint32_t i = 0; i < 3; i++) {
        write_shard("t.bin", i == 1 ? GPT2_MAGIC : 0, i == 2, 900);
        rumor_data *data = open_data((rumor_data_config){.path = "t.bin"});
        digests[i] = rumor_data_digest(data);
        rumor_data_close(data);
    }
    cr_assert(digests[0] == digests[1] && digests[0] != digests[2]);
}

Test(text, data_of_another_kind_than_the_jobs_is_refused) {
#define TOKENS(vocabulary)                                                                         \
    "{\"input\": \"tokens\", \"shape\": [4], \"vocabulary\": " #vocabulary "}"
    write_text("a.txt", "some words of text");
    write_text("a.csv", "a,b\n1,2\n");
    write_folder("idx", 20, 0, 2);
    write_shard("a.bin", 0, 0, 200);
    write_shard("d/train1.bin", 0, 0, 100);
    write_shard("d/train2.bin", 0, 498, 3);
    static const char *const cases[][3] = {
        {"a.txt", TOKENS(50257), "a.txt: without a tokenizer, text is read as bytes"},
        {"a.txt", TOKENS(128), "a vocabulary of 128"},
        {"a.bin", TOKENS(256), "a.bin: the data is token shards, but the job reads text as bytes"},
        {"d", TOKENS(500),
         "d/train2.bin: token 3 has the id 500, outside the job's vocabulary of 500"},
        {"a.csv", TOKENS(256), "the data is a table, but the job takes text"},
        {"idx", TOKENS(256), "the data is 8-bit images, but the job takes text"},
        {"a.txt", "{\"input\": \"pixels\", \"shape\": [4], \"classes\": [\"a\"]}",
         "the data is text, but the job takes 8-bit images"},
        {"a.txt", TOKENS(0), "a vocabulary of 1 to"}};
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++)
        expect_failure((rumor_data_config){.path = cases[i][0]}, cases[i][1], RUMOR_REFUSED,
                       cases[i][2]);

    rumor_data *data = open_data((rumor_data_config){.path = "a.bin"});
    cr_assert_eq(rumor_data_job(data)->vocabulary, 320, "or text could join as bytes");
    rumor_data_close(data);
}

Test(text, bad_files_are_refused_with_the_place_and_the_cause) {
    expect_bad_file("a.txt", " \n", "a.txt: empty");
    expect_bad_file("a.txt", "short",
                    "a.txt: only 5 bytes for training, but one sequence needs 65");
    expect_bad_file("a.txt", "é\n\xe9", "a.txt:2: not UTF-8");
    expect_bad_file("a.jsonl", "{\"text\": \"a\"}\r\n\r\n{\"text\": \"b",
                    "a.jsonl:3: each line must be one JSON object");
    expect_bad_file("a.jsonl", "{\"id\": 1, \"body\": \"a\"}",
                    "a.jsonl:1: no field 'text' among {id, body}; --label");
    expect_bad_file("a.jsonl", "{\"text\": [\"a\"]}",
                    "a.jsonl:1: the field 'text' is not a string");
    expect_bad_file("a.json", "[\n{\"text\": \"a\"}, {}]", "a.json, record 2: no field 'text'");
    expect_bad_file("a.bin", "", "a.bin: it is empty");
    expect_bad_file("a.bin", "odd", "a.bin: it has no llm.c header");
    expect_bad_file("a.bin", "PK\3\4", "a PyTorch file, not a token shard");
    expect_bad_file("a.xlsx", "PK\3\4", "a workbook");
    write_shard("a.bin", GPT2_MAGIC, 0, 100);
    rumor_data_config config = {.path = "a.bin"};
    cr_assert_eq(truncate("a.bin", 1100), 0);
    expect_failure(config, NULL, RUMOR_BAD_INPUT,
                   "promises 100 tokens of 2 bytes, but 76 bytes follow");
    cr_assert_eq(truncate("a.bin", 8), 0);
    expect_failure(config, NULL, RUMOR_BAD_INPUT, "truncated");
    write_shard("a.bin", LLAMA3_MAGIC, UINT32_MAX, 1);
    expect_failure(config, NULL, RUMOR_BAD_INPUT, "a vocabulary of 4294967296, but the limit");
    write_shard("d/val.bin", 0, 0, 100);
    expect_failure((rumor_data_config){.path = "d"}, NULL, RUMOR_BAD_INPUT,
                   "the training files are missing");
}

Test(text, flags_that_do_not_suit_it_are_refused) {
    write_text("a.md", "some words of text");
    write_shard("a.bin", 0, 0, 200);
    static const struct {
        rumor_data_config config;
        const char *words;
    } cases[] = {{{.path = "a.md", .split = RUMOR_SPLIT_LABEL}, "no classes to --split by"},
                 {{.path = "a.md", .classes = "a,b"}, "text takes no --classes"},
                 {{.path = "a.md", .label = "text"}, "--label is for tables and JSONL"},
                 {{.path = "a.md", .unlabelled = true}, "try rumor generate"},
                 {{.path = "a.md", .eval_path = "a.bin"}, "--eval-data must be text or JSONL"},
                 {{.path = "a.bin", .eval_path = "a.md"}, "--eval-data must be token shards"},
                 {{.path = "a.bin", .shard_count = 4}, "only 50 tokens for this shard"}};
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++)
        expect_failure(cases[i].config, NULL, RUMOR_BAD_INPUT, cases[i].words);
}
