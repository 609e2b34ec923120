#include "model/data/table/survey.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/util.h"
#include "model/data/common/name.h"
#include "model/data/common/number.h"

/* A column, read once with each decimal mark. */
typedef struct {
    size_t present;
    rumor_tally by_point, by_comma;
    size_t differing_row; /* The first where both readings are numbers but differ, or SIZE_MAX. */
} readings;

static void read_cell(readings *column, const char *cell, size_t row) {
    if (rumor_is_missing_number(cell))
        return;
    double point = rumor_number_parse(cell, '.');
    double comma = strpbrk(cell, ".,") ? rumor_number_parse(cell, ',') : point;
    column->present++;
    rumor_tally_add(&column->by_point, point);
    rumor_tally_add(&column->by_comma, comma);
    if (column->differing_row == SIZE_MAX && islessgreater(point, comma))
        column->differing_row = row;
}

/* The mark that makes numbers of more of the column's cells, or 0. */
static char evident_mark(const readings *column) {
    size_t points = column->by_point.count, commas = column->by_comma.count;
    return (char)(points > commas ? '.' : commas > points ? ',' : 0);
}

/* The mark of the numeric columns that show one, or 0 if there are none or they disagree. */
static char prevailing_mark(const readings *columns, size_t count) {
    bool points = false, commas = false;
    for (const readings *column = columns; column < columns + count; column++) {
        points |= evident_mark(column) == '.' && column->by_point.count == column->present;
        commas |= evident_mark(column) == ',' && column->by_comma.count == column->present;
    }
    return (char)(points == commas ? 0 : points ? '.' : ',');
}

/* `mark` is 0 if nothing in the file shows it. */
static rumor_profile settle(const rumor_csv *csv, size_t index, const readings *column, char mark) {
    size_t doubtful = mark ? SIZE_MAX : column->differing_row;
    /* 1.234 is doubtful only beside semicolons, the sign of a country that writes 1,5. */
    if (doubtful != SIZE_MAX && csv->separator != ';' &&
        !strchr(rumor_csv_cell(csv, doubtful, index), ','))
        doubtful = SIZE_MAX;
    return (rumor_profile){.present = column->present,
                           .mark = (char)(mark ? mark : '.'),
                           .numbers = mark == ',' ? column->by_comma : column->by_point,
                           .doubtful_row = doubtful};
}

rumor_status rumor_survey_take(rumor_survey *survey, rumor_decimal decimal, rumor_error *err) {
    const rumor_csv *csv = &survey->csv;
    survey->profiles = calloc(csv->columns, sizeof *survey->profiles);
    readings *columns = calloc(csv->columns, sizeof *columns);
    if (!survey->profiles || !columns) {
        free(columns);
        return rumor_out_of_memory(err);
    }
    for (size_t i = 0; i < csv->columns; i++)
        columns[i].differing_row = SIZE_MAX;
    for (size_t row = 0; row < csv->rows; row++)
        for (size_t i = 0; i < csv->columns; i++)
            read_cell(&columns[i], rumor_csv_cell(csv, row, i), row);

    char fallback = prevailing_mark(columns, csv->columns);
    if (decimal != RUMOR_DECIMAL_AUTO)
        fallback = decimal == RUMOR_DECIMAL_COMMA ? ',' : '.';
    for (size_t i = 0; i < csv->columns; i++) {
        char mark = evident_mark(&columns[i]);
        survey->profiles[i] = settle(csv, i, &columns[i], (char)(mark ? mark : fallback));
    }
    free(columns);
    return RUMOR_OK;
}

void rumor_survey_free(rumor_survey *survey) {
    rumor_csv_free(&survey->csv);
    free(survey->profiles);
    survey->profiles = NULL;
}

bool rumor_survey_is_numeric(const rumor_survey *survey, size_t column) {
    const rumor_profile *profile = &survey->profiles[column];
    return profile->present > 0 && profile->numbers.count == profile->present;
}

double rumor_survey_number(const rumor_survey *survey, size_t row, size_t column) {
    return rumor_number_parse(rumor_csv_cell(&survey->csv, row, column),
                              survey->profiles[column].mark);
}

size_t rumor_survey_first_text(const rumor_survey *survey, size_t column) {
    const rumor_csv *csv = &survey->csv;
    const rumor_profile *profile = &survey->profiles[column];
    for (size_t row = 0; profile->numbers.count < profile->present && row < csv->rows; row++)
        if (!rumor_is_missing_number(rumor_csv_cell(csv, row, column)) &&
            isnan(rumor_survey_number(survey, row, column)))
            return row;
    return csv->rows;
}

/* With or without a time after it. */
static bool is_date(const char *text) {
    static const char *const formats[] = {
        "%Y-%m-%d", "%Y/%m/%d",     "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y",
        "%m-%d-%Y", "%d.%m.%Y",     "%d-%b-%Y", "%d %b %Y", "%d%b%Y",   "%b %d, %Y",
        "%b %d %Y", "%a, %d %b %Y", "%Y-%m",    "%m/%Y",    "%b %Y",    "%b-%Y"};
    if (strlen(text) < strlen("1/2/24")) /* Such as the range 10-12. */
        return false;
    for (size_t i = 0; i < RUMOR_COUNT(formats); i++) {
        const char *rest = strptime(text, formats[i], &(struct tm){0});
        if (rest && (!*rest || *rest == ' ' || *rest == 'T'))
            return true;
    }
    return false;
}

bool rumor_survey_holds_dates(const rumor_survey *survey, size_t column) {
    enum { MOST_TRIED = 200, DATE_PERCENT = 90 };
    size_t tried = 0, dates = 0;
    for (size_t row = 0; row < survey->csv.rows && tried < MOST_TRIED; row++) {
        const char *cell = rumor_csv_cell(&survey->csv, row, column);
        tried += !rumor_is_missing_number(cell);
        dates += is_date(cell);
    }
    return dates > 0 && 100 * dates >= DATE_PERCENT * tried;
}

rumor_status rumor_survey_check_numbers(const rumor_survey *survey, size_t column,
                                        rumor_error *err) {
    const rumor_csv *csv = &survey->csv;
    const rumor_profile *profile = &survey->profiles[column];
    const char *name = rumor_csv_name(csv, column);
    size_t row = rumor_survey_first_text(survey, column);
    if (row < csv->rows)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s:%u: column '%.100s' holds numbers, but '%.100s' is not one; "
                          "correct it or leave it empty",
                          csv->path, csv->lines[row], name, rumor_csv_cell(csv, row, column));
    if (profile->doubtful_row == SIZE_MAX)
        return RUMOR_OK;
    const char *cell = rumor_csv_cell(csv, profile->doubtful_row, column);
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s:%u: '%.100s' in column '%.100s' is %.15g with --decimal point and %.15g "
                      "with --decimal comma; say which",
                      csv->path, csv->lines[profile->doubtful_row], cell, name,
                      rumor_number_parse(cell, '.'), rumor_number_parse(cell, ','));
}

uint32_t rumor_survey_category(const rumor_survey *survey, size_t row, size_t column,
                               bool case_sensitive) {
    const char *cell = rumor_csv_cell(&survey->csv, row, column);
    char plain[32];
    if (rumor_is_missing(cell)) {
        cell = "";
    } else if (rumor_survey_is_numeric(survey, column) && strpbrk(cell, ".,")) {
        /* pandas writes 2 as 2.0 in a column with gaps. */
        snprintf(plain, sizeof plain, "%.15g", rumor_survey_number(survey, row, column));
        cell = plain;
    }
    return (uint32_t)rumor_name_key_cased(cell, case_sensitive);
}
