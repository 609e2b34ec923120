#include "model/data/table/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "base/util.h"
#include "model/data/common/name.h"

enum {
    FEWEST_TO_JUDGE = 10, /* In fewer rows, any column may hold only distinct values. */
    NUMERIC_PERCENT = 90, /* From here on, the rest of a column are mistakes and not categories. */
};

typedef struct {
    rumor_category *items; /* The caller frees them. */
    size_t count;
} categories;

static rumor_status count_categories(const rumor_survey *table, size_t column, bool case_sensitive,
                                     categories *out, rumor_error *err) {
    size_t slots = 2 * table->csv.rows; /* Open addressing, at most half full. */
    rumor_category *items = calloc(slots, sizeof *items);
    *out = (categories){.items = items};
    if (!items)
        return rumor_out_of_memory(err);
    for (size_t row = 0; row < table->csv.rows; row++) {
        uint32_t hash = rumor_survey_category(table, row, column, case_sensitive);
        size_t slot = hash % slots;
        while (items[slot].rows > 0 && items[slot].hash != hash)
            slot = (slot + 1) % slots;
        items[slot] = (rumor_category){hash, items[slot].rows + 1};
    }
    for (size_t slot = 0; slot < slots; slot++)
        if (items[slot].rows > 0)
            items[out->count++] = items[slot];
    return RUMOR_OK;
}

static bool is_all_distinct(const categories *found, size_t rows) {
    return 100 * found->count > 99 * rows; /* Of many hashes, a few collide. */
}

/* "id", "patient_id" and "PassengerId", but not "humid" or "PAID". */
static bool is_named_id(const char *name) {
    size_t length = strlen(name);
    if (rumor_name_in_list(name, "id,index,idx,row,rowid,row number,rownames,#,unnamed: 0"))
        return true;
    if (length < 3 || strcasecmp(name + length - 2, "id") != 0)
        return false;
    char before = name[length - 3];
    return strchr("_-. ", before) || (name[length - 2] == 'I' && before >= 'a' && before <= 'z');
}

static bool is_mostly_numeric(const rumor_profile *profile) {
    return profile->present > 0 &&
           100 * profile->numbers.count >= NUMERIC_PERCENT * profile->present;
}

static const char MOSTLY_DISTINCT[] =
    "most rows have a value of their own, as with IDs or free text";

static rumor_status find_objection(const rumor_survey *table, size_t column, const char **why,
                                   rumor_error *err) {
    const char *name = rumor_csv_name(&table->csv, column);
    const rumor_profile *profile = &table->profiles[column];
    const rumor_tally *numbers = &profile->numbers;
    size_t rows = table->csv.rows;
    *why = !*name ? "it has no name" : profile->present == 0 ? "it is empty" : NULL;
    bool spans_rows = rows >= FEWEST_TO_JUDGE && numbers->count == rows && !numbers->fractional &&
                      numbers->most - numbers->least + 1 == (double)rows;
    if (*why || (is_mostly_numeric(profile) && !spans_rows && !is_named_id(name)))
        return RUMOR_OK;
    if (!is_mostly_numeric(profile) && rumor_survey_holds_dates(table, column)) {
        *why = "it holds dates, which would not recur; give a number, such as an age or a month";
        return RUMOR_OK;
    }

    categories found;
    RUMOR_TRY(count_categories(table, column, false, &found, err));
    free(found.items);
    bool mostly_distinct = 2 * found.count > profile->present;
    if (spans_rows && is_all_distinct(&found, rows))
        *why = "it numbers the rows";
    else if (mostly_distinct && is_named_id(name))
        *why = "it looks like an ID";
    else if (mostly_distinct && !is_mostly_numeric(profile) && found.count >= FEWEST_TO_JUDGE)
        *why = MOSTLY_DISTINCT;
    return RUMOR_OK;
}

rumor_status rumor_columns_objection(const rumor_survey *table, size_t column, rumor_phrase *why,
                                     rumor_error *err) {
    const char *found;
    RUMOR_TRY(find_objection(table, column, &found, err));
    snprintf(why->text, sizeof why->text, "%s", found ? found : "");
    const rumor_profile *profile = &table->profiles[column];
    if (found == MOSTLY_DISTINCT && 4 * profile->numbers.count >= profile->present) {
        size_t row = rumor_survey_first_text(table, column);
        snprintf(why->text, sizeof why->text,
                 "it holds numbers, but also text such as '%.40s' on line %u; write a number "
                 "there, or leave it empty",
                 rumor_csv_cell(&table->csv, row, column), table->csv.lines[row]);
    }
    return RUMOR_OK;
}

static bool rises(const rumor_survey *table, size_t column) {
    for (size_t row = 1; row < table->csv.rows; row++)
        if (rumor_survey_number(table, row, column) <= rumor_survey_number(table, row - 1, column))
            return false;
    return true;
}

rumor_status rumor_columns_doubt(const rumor_survey *table, size_t column, const char **why,
                                 rumor_error *err) {
    static const char *const endings[] = {"id", "no", "no.", "nr", "nr.", "number", "code", "key"};
    const rumor_tally *numbers = &table->profiles[column].numbers;
    size_t rows = table->csv.rows;
    *why = NULL;
    if (rows < FEWEST_TO_JUDGE || numbers->count < rows || numbers->fractional)
        return RUMOR_OK;
    if (rises(table, column))
        *why = "it rises from each row to the next, as row numbers and dates do";
    for (size_t i = 0; i < RUMOR_COUNT(endings) && !*why; i++) {
        if (!rumor_path_ends_with(rumor_csv_name(&table->csv, column), endings[i]))
            continue;
        categories found;
        RUMOR_TRY(count_categories(table, column, false, &found, err));
        free(found.items);
        if (is_all_distinct(&found, rows))
            *why = "each row has a number of its own, as with IDs";
    }
    return RUMOR_OK;
}

static rumor_status add_categories(const rumor_survey *table, size_t column, rumor_schema *out,
                                   rumor_error *err) {
    categories found;
    RUMOR_TRY(count_categories(table, column, out->classes.case_sensitive, &found, err));
    size_t kept = rumor_categories_keep_commonest(found.items, found.count);
    rumor_status status = RUMOR_OK;
    for (size_t i = 0; i < kept && status == RUMOR_OK; i++)
        status = rumor_schema_add_category(out, found.items[i].hash, err);
    free(found.items);
    return status;
}

/* An ID that rows share, such as a shop's, names a group. Its size means nothing. */
static bool is_learned_as_number(const rumor_survey *table, size_t column) {
    return is_mostly_numeric(&table->profiles[column]) &&
           !is_named_id(rumor_csv_name(&table->csv, column));
}

rumor_status rumor_columns_measure(const rumor_survey *table, size_t column, bool chosen,
                                   bool case_sensitive, rumor_column_statistics *out,
                                   rumor_error *err) {
    const rumor_profile *profile = &table->profiles[column];
    bool numeric = is_learned_as_number(table, column);
    out->kind = RUMOR_COLUMN_SPARSE;
    if ((numeric ? profile->numbers.count : profile->present) < RUMOR_FEWEST_REPORTED)
        return RUMOR_OK;
    const char *objection = NULL;
    if (!chosen)
        RUMOR_TRY(find_objection(table, column, &objection, err));
    out->kind = objection ? RUMOR_COLUMN_UNSUITED
                : numeric ? RUMOR_COLUMN_NUMBERS
                          : RUMOR_COLUMN_CATEGORIES;
    if (out->kind == RUMOR_COLUMN_NUMBERS) {
        out->numbers = profile->numbers;
        return rumor_survey_check_numbers(table, column, err);
    }
    if (objection)
        return RUMOR_OK;
    categories found;
    RUMOR_TRY(count_categories(table, column, case_sensitive, &found, err));
    out->category_count = rumor_categories_keep_commonest(found.items, found.count);
    memcpy(out->categories, found.items, out->category_count * sizeof *found.items);
    free(found.items);
    return RUMOR_OK;
}

static rumor_status add_column(const rumor_survey *table, size_t column, rumor_schema *out,
                               rumor_error *err) {
    const char *name = rumor_csv_name(&table->csv, column);
    const rumor_profile *profile = &table->profiles[column];
    bool numeric = is_learned_as_number(table, column);
    if (numeric)
        RUMOR_TRY(rumor_survey_check_numbers(table, column, err));
    rumor_column *added;
    if (rumor_schema_add_column(out, name, &added, err) != RUMOR_OK ||
        (!numeric && add_categories(table, column, out, err) != RUMOR_OK))
        return rumor_wrap(err, "%s", table->csv.path);
    if (numeric) {
        added->scaling = rumor_tally_scaling(&profile->numbers);
        added->gaps = profile->present < table->csv.rows;
    }
    return RUMOR_OK;
}

rumor_status rumor_columns_require(const rumor_csv *csv, const char *name, const char *whose,
                                   size_t *column, rumor_error *err) {
    int found = rumor_csv_find(csv, name);
    *column = found < 0 ? 0 : (size_t)found;
    if (found >= 0)
        return RUMOR_OK;
    if (csv->header == RUMOR_HEADER_LIKE_A_ROW)
        return rumor_csv_refuse_header(csv, err);
    bool is_numbered = !csv->numbers && *name && !name[strspn(name, "0123456789")];
    rumor_error_set(err, RUMOR_BAD_INPUT, "%s:%zu: no column '%.100s', which %s%s; there are",
                    csv->path, csv->header_line, name, whose,
                    is_numbered ? " (--no-header numbers the columns)" : "");
    for (size_t i = 0; i < csv->columns; i++)
        rumor_text_append(err->message, sizeof err->message, "%s %s", i ? "," : "",
                          rumor_csv_name(csv, i));
    return RUMOR_BAD_INPUT;
}

static rumor_status check_list(const rumor_csv *csv, const char *list, const char *whose,
                               rumor_error *err) {
    while (list) {
        char name[RUMOR_COLUMN_NAME_SIZE];
        size_t column;
        rumor_name_next(&list, name, sizeof name);
        RUMOR_TRY(rumor_columns_require(csv, name, whose, &column, err));
    }
    return RUMOR_OK;
}

static rumor_status choose_label(const rumor_survey *table, const rumor_data_config *config,
                                 size_t *column, rumor_error *err) {
    const rumor_csv *csv = &table->csv;
    const char *name = config->label;
    if (!name && rumor_csv_find(csv, "label") >= 0)
        name = "label";
    if (!name && rumor_csv_find(csv, "target") >= 0)
        name = "target";
    if (name)
        return rumor_columns_require(csv, name, "--label names", column, err);

    if (csv->header == RUMOR_HEADER_LIKE_A_ROW)
        return rumor_csv_refuse_header(csv, err);
    rumor_phrase objection;
    *column = csv->columns - 1;
    RUMOR_TRY(rumor_columns_objection(table, *column, &objection, err));
    if (!*objection.text)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s: the last column, '%.100s', makes no label: %s; name one with --label",
                      csv->path, rumor_csv_name(csv, *column), objection.text);
}

static rumor_status refuse_all_columns(const rumor_survey *table, size_t label, rumor_error *err) {
    enum { MOST_EXPLAINED = 2 };
    const rumor_csv *csv = &table->csv;
    char reasons[512] = "";
    bool has_free_text = false;
    for (size_t i = 0, explained = 0; i < csv->columns; i++) {
        rumor_phrase why;
        RUMOR_TRY(rumor_columns_objection(table, i, &why, err));
        if (i == label || !*why.text)
            continue;
        has_free_text |= strcmp(why.text, MOSTLY_DISTINCT) == 0;
        if (explained++ < MOST_EXPLAINED)
            rumor_text_append(reasons, sizeof reasons, "; '%.60s' is left out: %s",
                              rumor_csv_name(csv, i), why.text);
    }
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no column to learn '%.100s' from%s%s", csv->path,
                      rumor_csv_name(csv, label), reasons,
                      has_free_text
                          ? "; free text in a table is not learned: give it to a language "
                            "model as JSONL, or give its embeddings as columns of numbers"
                          : "");
}

rumor_status rumor_columns_choose(const rumor_survey *table, const rumor_data_config *config,
                                  rumor_schema *out, rumor_error *err) {
    const rumor_csv *csv = &table->csv;
    size_t label;
    RUMOR_TRY(choose_label(table, config, &label, err));
    RUMOR_TRY(check_list(csv, config->columns, "--columns names", err));
    RUMOR_TRY(check_list(csv, config->ignore, "--ignore names", err));
    out->input = RUMOR_INPUT_COLUMNS;
    if (rumor_column_name(rumor_csv_name(csv, label), out->label, err) != RUMOR_OK)
        return rumor_wrap(err, "%s", csv->path);
    if (config->group)
        RUMOR_TRY(rumor_column_name(config->group, out->group, err));

    for (size_t i = 0; i < csv->columns; i++) {
        const char *name = rumor_csv_name(csv, i);
        rumor_phrase objection = {""};
        if (i == label || !rumor_data_offers_column(config, name))
            continue;
        if (!config->columns)
            RUMOR_TRY(rumor_columns_objection(table, i, &objection, err));
        if (!*objection.text)
            RUMOR_TRY(add_column(table, i, out, err));
    }
    if (out->column_count == 0)
        return refuse_all_columns(table, label, err);
    rumor_schema_sort_columns(out);
    return rumor_schema_measure_columns(out, err);
}
