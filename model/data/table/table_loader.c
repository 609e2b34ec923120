/* Reads a CSV or TSV file. A loaded sample takes four bytes for each of the job's columns, and a
 * category becomes one-hot only as it enters a batch. */
#include "model/data/table/table_loader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "model/data/common/name.h"
#include "model/data/common/number.h"
#include "model/data/table/columns.h"

typedef union {
    float number;      /* Scaled; NaN if missing. */
    uint32_t category; /* Which of its column's inputs is 1. */
} cell;

/* One of the job's columns, in this file. */
typedef struct {
    size_t column;
    size_t strangers, first_stranger; /* Rows with a category that the job lacks. */
} match;

typedef struct {
    rumor_loader loader;
    rumor_survey survey;
    const rumor_schema *job;
    size_t label, group;
    match matches[RUMOR_MAX_COLUMNS];
    cell *samples; /* [loaded, job->column_count] */
} table;

static rumor_status table_describe(rumor_loader *loader, const rumor_data_config *config,
                                   rumor_schema *out, rumor_error *err) {
    return rumor_columns_choose(&((table *)loader)->survey, config, out, err);
}

static const char *table_column_name(const rumor_loader *loader, size_t column) {
    const rumor_csv *csv = &((const table *)loader)->survey.csv;
    return column < csv->columns ? rumor_csv_name(csv, column) : NULL;
}

static rumor_status table_measure(const rumor_loader *loader, const char *name, bool chosen,
                                  rumor_column_statistics *out, rumor_error *err) {
    const table *t = (const table *)loader;
    int found = rumor_csv_find(&t->survey.csv, name);
    out->kind = RUMOR_COLUMN_ABSENT;
    return found < 0 ? RUMOR_OK
                     : rumor_columns_measure(&t->survey, (size_t)found, chosen,
                                             t->job->classes.case_sensitive, out, err);
}

/* Numbers among text are learned as categories, which suits codes but not measurements. */
static void warn_of_mixture(const table *t, size_t column, rumor_warnings *warnings) {
    const rumor_csv *csv = &t->survey.csv;
    const rumor_profile *profile = &t->survey.profiles[column];
    if (profile->numbers.count == 0 || profile->numbers.count == profile->present)
        return;
    size_t row = rumor_survey_first_text(&t->survey, column);
    const char *text = rumor_csv_cell(csv, row, column);
    if (2 * profile->numbers.count > profile->present || *text == '<' || *text == '>')
        rumor_warn(warnings,
                   "%s:%u: column '%s' mixes numbers and text, such as '%.100s'; each value is a "
                   "category",
                   csv->path, csv->lines[row], rumor_csv_name(csv, column), text);
}

static void warn_of_infinities(const rumor_csv *csv, size_t column, rumor_warnings *warnings) {
    size_t count = 0, first = 0;
    for (size_t row = 0; row < csv->rows; row++)
        if (rumor_is_not_finite(rumor_csv_cell(csv, row, column)) && count++ == 0)
            first = row;
    if (count > 0)
        rumor_warn(warnings,
                   "%s:%u: column '%s' has '%s'; in %zu row%s, such a value counts as missing",
                   csv->path, csv->lines[first], rumor_csv_name(csv, column),
                   rumor_csv_cell(csv, first, column), count, rumor_plural(count));
}

static rumor_status match_column(table *t, size_t index, rumor_warnings *warnings,
                                 rumor_error *err) {
    const rumor_csv *csv = &t->survey.csv;
    const rumor_column *wanted = &t->job->columns[index];
    size_t *column = &t->matches[index].column;
    RUMOR_TRY(rumor_columns_require(csv, wanted->name, "the job learns from", column, err));
    const rumor_profile *profile = &t->survey.profiles[*column];
    const rumor_tally *numbers = &profile->numbers;
    if (wanted->category_count > 0) {
        warn_of_mixture(t, *column, warnings);
        return RUMOR_OK;
    }
    RUMOR_TRY(rumor_survey_check_numbers(&t->survey, *column, err));
    size_t missing = csv->rows - numbers->count;
    if (missing > 0)
        warn_of_infinities(csv, *column, warnings);
    if (missing > 0 && !wanted->gaps)
        rumor_warn(warnings, "%s: column '%s' lacks %zu value%s; the job's mean, %g, stands in",
                   csv->path, wanted->name, missing, rumor_plural(missing), wanted->scaling.mean);
    if (rumor_tally_is_far(numbers, wanted->scaling))
        rumor_warn(warnings,
                   "%s: column '%s' averages %g here and %g in the job, and varies by %g and %g; "
                   "same units? If so, found a new job with this site present",
                   csv->path, wanted->name, numbers->mean, wanted->scaling.mean,
                   rumor_tally_deviation(numbers), wanted->scaling.scale);
    return RUMOR_OK;
}

static bool is_learned(const table *t, size_t column) {
    for (size_t i = 0; i < t->job->column_count; i++)
        if (t->matches[i].column == column)
            return true;
    return false;
}

static rumor_status warn_of_choice(const table *t, size_t column, bool chosen_by_user,
                                   rumor_warnings *warnings, rumor_error *err) {
    const rumor_csv *csv = &t->survey.csv;
    const rumor_profile *profile = &t->survey.profiles[column];
    const char *name = rumor_csv_name(csv, column), *doubt = NULL;
    bool learned = is_learned(t, column);
    if (learned && !chosen_by_user)
        RUMOR_TRY(rumor_columns_doubt(&t->survey, column, &doubt, err));
    if (doubt)
        rumor_warn(warnings, "%s: column '%.100s' is learned, but %s; --ignore leaves it out",
                   csv->path, name, doubt);
    if (learned != chosen_by_user || (learned && rumor_survey_is_numeric(&t->survey, column)))
        return RUMOR_OK;

    rumor_phrase why;
    RUMOR_TRY(rumor_columns_objection(&t->survey, column, &why, err));
    if (learned && *why.text)
        rumor_warn(warnings, "%s: each value of column '%.100s' is learned as a category, but %s",
                   csv->path, name, why.text);
    else if (!learned && *name)
        rumor_warn(warnings, "%s: column '%.100s' is not learned: %s", csv->path, name,
                   *why.text ? why.text : "the job does not have it");
    else if (!learned && profile->present > 0)
        rumor_warn(warnings, "%s: column %zu is not learned: %s", csv->path, column + 1, why.text);
    return RUMOR_OK;
}

/* R quotes the text "NA", but neither a missing value nor a number. */
static bool is_text_na(const table *t, size_t row) {
    const rumor_csv *csv = &t->survey.csv;
    if (strcmp(rumor_csv_cell(csv, row, t->label), "NA") != 0 ||
        !rumor_csv_is_quoted(csv, row, t->label) || rumor_survey_is_numeric(&t->survey, t->label))
        return false;
    for (size_t i = 0; i < csv->columns; i++)
        if (*rumor_csv_cell(csv, row, i) && !rumor_csv_is_quoted(csv, row, i))
            return true;
    return false;
}

/* Whether a label that reads as missing is a class after all. Once there are classes, they tell. */
static bool is_class_after_all(const table *t, size_t row) {
    const rumor_classes *classes = &t->job->classes;
    const char *text = rumor_csv_cell(&t->survey.csv, row, t->label);
    return classes->count > 0 ? rumor_classes_find(classes, text) >= 0 : is_text_na(t, row);
}

static void warn_of_missing_label(const table *t, const rumor_data_config *config,
                                  rumor_warnings *warnings) {
    const rumor_csv *csv = &t->survey.csv;
    if (t->job->classes.count == 0 || config->classes ||
        rumor_survey_is_numeric(&t->survey, t->label))
        return;
    for (size_t row = 0; row < csv->rows; row++) {
        const char *text = rumor_csv_cell(csv, row, t->label);
        if (*text && rumor_is_missing(text) && !is_class_after_all(t, row)) {
            rumor_warn(warnings,
                       "%s:%u: the label '%s' counts as missing; if it is a class, found the job "
                       "with --classes naming all of them",
                       csv->path, csv->lines[row], text);
            return;
        }
    }
}

static void warn_of_guesses(const rumor_csv *csv, rumor_warnings *warnings) {
    if (csv->text.guessed)
        rumor_warn(warnings, "%s is not Unicode, so it is read as Windows-1252", csv->path);
    if (csv->titles > 0)
        rumor_warn(warnings, "%s:%zu: taken as the %s; what is above it is left out", csv->path,
                   csv->header_line, csv->numbers ? "first row" : "header");
    if (csv->swallowing_line > 0)
        rumor_warn(warnings,
                   "%s:%zu: a quoted cell starts here whose lines look like rows; if its quote is "
                   "a stray one, those rows are lost",
                   csv->path, csv->swallowing_line);
    if (csv->units_line > 0)
        rumor_warn(warnings, "%s:%zu: left out as a row of units", csv->path, csv->units_line);
    if (csv->totals_line > 0)
        rumor_warn(warnings, "%s:%zu: left out as a row of totals", csv->path, csv->totals_line);
}

/* People paste predictions beside their table. */
static void warn_of_gap(const rumor_csv *csv, rumor_warnings *warnings) {
    if (csv->gap_line > 0 && csv->gap_line < csv->lines[csv->rows - 1])
        rumor_warn(warnings,
                   "%s:%zu: a blank row or repeated header gets no prediction, so those below it "
                   "do not line up with the file's rows",
                   csv->path, csv->gap_line);
}

static rumor_status match_group(table *t, const rumor_data_config *config, rumor_warnings *warnings,
                                rumor_error *err) {
    const rumor_csv *csv = &t->survey.csv;
    const char *name = config->group ? config->group : t->job->group;
    t->loader.is_grouped =
        !config->eval_only && *name && (config->group || rumor_csv_find(csv, name) >= 0);
    if (!t->loader.is_grouped) {
        if (*name && !config->eval_only)
            rumor_warn(warnings,
                       "%s: the job holds rows out by '%s', but there is no such column here, so "
                       "the scores may flatter the model; name one with --group",
                       csv->path, name);
        return RUMOR_OK;
    }
    RUMOR_TRY(rumor_columns_require(csv, name, "--group names", &t->group, err));
    if (t->group == t->label || is_learned(t, t->group))
        return rumor_fail(err, RUMOR_BAD_INPUT, "--group names '%.100s', but the job %s it", name,
                          t->group == t->label ? "predicts" : "learns from");
    return RUMOR_OK;
}

/* A row without a group is one of its own. */
static uint64_t table_group(const rumor_loader *loader, size_t row) {
    const table *t = (const table *)loader;
    if (rumor_is_missing(rumor_csv_cell(&t->survey.csv, row, t->group)))
        return rumor_mix(~(uint64_t)row);
    return rumor_mix(
        rumor_survey_category(&t->survey, row, t->group, t->job->classes.case_sensitive));
}

static rumor_status table_fit(rumor_loader *loader, const rumor_data_config *config,
                              const rumor_schema *job, rumor_warnings *warnings, rumor_error *err) {
    table *t = (table *)loader;
    const rumor_csv *csv = &t->survey.csv;
    RUMOR_TRY(rumor_loader_expect(loader, job, RUMOR_INPUT_COLUMNS, NULL, err));
    t->job = job;
    warn_of_guesses(csv, warnings);
    for (size_t i = 0; i < job->column_count; i++)
        RUMOR_TRY(match_column(t, i, warnings, err));
    if (config->unlabelled) {
        warn_of_gap(csv, warnings);
        return RUMOR_OK;
    }

    RUMOR_TRY(rumor_columns_require(csv, job->label, "is the job's label", &t->label, err));
    if (rumor_survey_is_numeric(&t->survey, t->label))
        RUMOR_TRY(rumor_survey_check_numbers(&t->survey, t->label, err));
    RUMOR_TRY(match_group(t, config, warnings, err));
    if (!warnings)
        return RUMOR_OK;
    warn_of_missing_label(t, config, warnings);
    if (config->eval_only)
        return RUMOR_OK;
    if (csv->header == RUMOR_HEADER_DOUBTFUL && !config->label)
        rumor_warn(warnings,
                   "%s:%zu: taken as the header, though its names recur as values; if it is a row, "
                   "give --no-header",
                   csv->path, csv->header_line);
    for (size_t i = 0; i < csv->columns; i++)
        if (i != t->label && !(loader->is_grouped && i == t->group) &&
            !rumor_name_in_list(rumor_csv_name(csv, i), config->ignore))
            RUMOR_TRY(warn_of_choice(t, i, config->columns != NULL, warnings, err));
    return RUMOR_OK;
}

static rumor_label table_label(rumor_loader *loader, size_t row) {
    const table *t = (const table *)loader;
    const char *text = rumor_csv_cell(&t->survey.csv, row, t->label);
    rumor_label label = {.text = text, .number = rumor_survey_number(&t->survey, row, t->label)};
    /* Among numbers, 1.0 and 1,0 are the class 1. But 01 keeps its spelling. */
    bool by_value =
        rumor_survey_is_numeric(&t->survey, t->label) && text[strspn(text, "0123456789")];
    bool missing = rumor_is_missing(text);
    if (missing ? !is_class_after_all(t, row) : by_value)
        label.text = NULL;
    return label;
}

static cell encode(table *t, size_t row, size_t index) {
    const rumor_column *column = &t->job->columns[index];
    match *found = &t->matches[index];
    if (column->category_count == 0) {
        double value = rumor_survey_number(&t->survey, row, found->column);
        return (cell){.number = isnan(value) ? NAN : rumor_scale(column->scaling, value)};
    }
    uint32_t hash =
        rumor_survey_category(&t->survey, row, found->column, t->job->classes.case_sensitive);
    uint32_t place = rumor_schema_category_place(t->job, column, hash);
    if (place >= column->category_count && found->strangers++ == 0)
        found->first_stranger = row;
    return (cell){.category = place};
}

static void warn_of_strangers(const table *t, size_t index, rumor_warnings *warnings) {
    const rumor_csv *csv = &t->survey.csv;
    const rumor_column *column = &t->job->columns[index];
    const match *found = &t->matches[index];
    bool full = column->category_count == RUMOR_MAX_COLUMN_CATEGORIES;
    rumor_warn(
        warnings,
        "%s:%u: column '%s' has '%.100s', a category that the founding sites %s; in %zu row%s, "
        "such categories go to reserved buckets",
        csv->path, csv->lines[found->first_stranger], column->name,
        rumor_csv_cell(csv, found->first_stranger, found->column),
        full ? "saw rarely or never" : "never saw", found->strangers,
        rumor_plural(found->strangers));
}

/* Names the first two values of a loaded column that only their letter case tells apart. */
static void warn_of_merge(const table *t, size_t index, const uint32_t *rows, size_t count,
                          rumor_warnings *warnings) {
    const rumor_csv *csv = &t->survey.csv;
    const rumor_column *column = &t->job->columns[index];
    const char *spellings[RUMOR_MAX_COLUMN_CATEGORIES] = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t place = t->samples[i * t->job->column_count + index].category;
        const char *text = rumor_csv_cell(csv, rows[i], t->matches[index].column);
        if (place >= column->category_count)
            continue;
        const char *first = spellings[place] = spellings[place] ? spellings[place] : text;
        if (strcmp(first, text) != 0 && !rumor_is_missing(text) && rumor_name_equal(first, text) &&
            rumor_name_key_cased(first, true) != rumor_name_key_cased(text, true)) {
            rumor_warn(warnings,
                       "%s:%u: in column '%s', '%.60s' and '%.60s' count as one category; a job "
                       "founded with --case-sensitive keeps them apart",
                       csv->path, csv->lines[rows[i]], column->name, first, text);
            return;
        }
    }
}

static rumor_status table_load(rumor_loader *loader, const uint32_t *rows, size_t count,
                               rumor_warnings *warnings, rumor_error *err) {
    table *t = (table *)loader;
    size_t columns = t->job->column_count;
    free(t->samples);
    t->samples = calloc(count, columns * sizeof *t->samples);
    if (!t->samples)
        return rumor_out_of_memory(err);
    for (size_t j = 0; j < columns; j++)
        t->matches[j].strangers = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < columns; j++)
            t->samples[i * columns + j] = encode(t, rows[i], j);
    for (size_t j = 0; j < columns; j++) {
        if (t->matches[j].strangers > 0)
            warn_of_strangers(t, j, warnings);
        if (t->job->columns[j].category_count > 0)
            warn_of_merge(t, j, rows, count, warnings);
    }
    return RUMOR_OK;
}

static void table_values(const rumor_loader *loader, size_t sample, float *out) {
    const table *t = (const table *)loader;
    const cell *cells = t->samples + sample * t->job->column_count;
    memset(out, 0, rumor_shape_features(&t->job->shape) * sizeof *out);
    for (size_t i = 0; i < t->job->column_count; i++) {
        const rumor_column *column = &t->job->columns[i];
        if (column->category_count > 0)
            out[cells[i].category] = 1;
        else if (!isnan(cells[i].number))
            out[0] = cells[i].number;
        else if (column->gaps)
            out[1] = 1;
        out += rumor_column_width(column);
    }
}

static void table_close(rumor_loader *loader) {
    table *t = (table *)loader;
    rumor_survey_free(&t->survey);
    free(t->samples);
    free(t);
}

static const rumor_format TABLE = {
    .describe = table_describe,
    .fit = table_fit,
    .label = table_label,
    .load = table_load,
    .column_name = table_column_name,
    .measure = table_measure,
    .group = table_group,
    .values = table_values,
    .close = table_close,
};

/* Any file without a known name is taken for a table, so say what the usual mistakes are. */
static rumor_status refuse_other_formats(const rumor_text_file *file, const char *path,
                                         rumor_error *err) {
    static const struct {
        const char *start, *what;
    } others[] = {{"PK\3\4", "a workbook or a zip archive; export it as CSV, or unpack it"},
                  {"\xd0\xcf\x11\xe0", "a workbook; export it as CSV"}};
    static const char parquet[] = "PAR1\x15";
    if (file->size >= strlen(parquet) && !memcmp(file->bytes, parquet, strlen(parquet)))
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "%s: not a text file, but Parquet; convert a table with: python3 -c 'import pandas, "
            "sys; pandas.read_parquet(sys.argv[1]).to_csv(\"data.csv\", index=False)' FILE; or "
            "text and conversations with: python3 -c 'import pandas, sys; "
            "pandas.read_parquet(sys.argv[1]).to_json(\"data.jsonl\", orient=\"records\", "
            "lines=True)' FILE",
            path);
    for (size_t i = 0; i < RUMOR_COUNT(others); i++)
        if (file->size >= strlen(others[i].start) &&
            !memcmp(file->bytes, others[i].start, strlen(others[i].start)))
            return rumor_fail(err, RUMOR_BAD_INPUT, "%s: not a text file, but %s", path,
                              others[i].what);
    if (strcasestr(path, "-ubyte") && file->size > 0 && file->bytes[0] == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: not a text file; for IDX files give their folder", path);
    return RUMOR_OK;
}

rumor_status rumor_table_open(const char *path, const rumor_data_config *config, rumor_loaders *out,
                              rumor_error *err) {
    table *t = rumor_loader_new(&TABLE, sizeof *t, path);
    if (!t)
        return rumor_out_of_memory(err);
    out->train = &t->loader;
    rumor_csv *csv = &t->survey.csv;
    RUMOR_TRY(rumor_text_file_read(path, RUMOR_MAX_TEXT_BYTES, &csv->text, err));
    RUMOR_TRY(refuse_other_formats(&csv->text, path, err));
    RUMOR_TRY(rumor_csv_parse(csv->text, t->loader.path, !config->no_header, csv, err));
    t->loader.rows = csv->rows;
    t->loader.lines = csv->lines;
    return rumor_survey_take(&t->survey, config->decimal, err);
}
