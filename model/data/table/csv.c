#include "model/data/table/csv.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/data/common/name.h"
#include "model/data/common/number.h"
#include "model/data/common/schema.h"
#include "model/data/table/csv_scan.h"

enum { FIRST_CAPACITY = 64, ROWS_AGAINST_HEADER = 1000 };

typedef struct {
    size_t line, last_line;
    size_t fields, extent; /* All of them, and those up to the last that is not empty. */
    uint32_t cells[RUMOR_MAX_COLUMNS];
} record;

/* Makes the field a string where it lies. The cursor has passed the byte that this overwrites. */
static void terminate(rumor_csv_field field) {
    char *to = field.start;
    for (const char *from = field.start; from < field.start + field.length; from++) {
        *to++ = *from;
        from += field.quoted && *from == '"';
    }
    *to = '\0';
}

static rumor_status read_record(const rumor_csv *csv, rumor_csv_cursor *cursor, record *out,
                                rumor_error *err) {
    out->line = cursor->line;
    out->fields = out->extent = 0;
    rumor_csv_field field;
    do {
        size_t line = cursor->line;
        field = rumor_csv_scan(cursor);
        if (field.fault)
            return rumor_fail(err, RUMOR_BAD_INPUT, "%s:%zu: %s", csv->path, line, field.fault);
        terminate(field);
        out->last_line = cursor->line - (field.ends_record && *cursor->next);
        if (out->fields < RUMOR_MAX_COLUMNS)
            out->cells[out->fields] = (uint32_t)(field.start - csv->text.bytes);
        out->fields++;
        out->extent = field.length > 0 ? out->fields : out->extent;
    } while (!field.ends_record);
    return RUMOR_OK;
}

static bool resize(uint32_t **values, size_t count) {
    uint32_t *resized = reallocarray(*values, count, sizeof **values);
    if (resized)
        *values = resized;
    return resized != NULL;
}

static rumor_status make_room(rumor_csv *csv, rumor_error *err) {
    if (csv->rows < csv->capacity)
        return RUMOR_OK;
    if (csv->rows == RUMOR_MAX_SAMPLES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: more than the limit of %d rows", csv->path,
                          RUMOR_MAX_SAMPLES);
    csv->capacity = rumor_max(2 * csv->capacity, FIRST_CAPACITY);
    bool grown = resize(&csv->cells, (1 + csv->capacity) * csv->columns) &&
                 resize(&csv->lines, csv->capacity);
    return grown ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status take_header(rumor_csv *csv, const record *header, rumor_error *err) {
    if (header->extent > RUMOR_MAX_COLUMNS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s:%zu: %zu columns, but the limit is %d",
                          csv->path, header->line, header->extent, RUMOR_MAX_COLUMNS);
    csv->header_line = header->line;
    csv->columns = header->extent;
    RUMOR_TRY(make_room(csv, err));
    memcpy(csv->cells, header->cells, csv->columns * sizeof *csv->cells);
    return RUMOR_OK;
}

/* Stands in for the header of a table that has none. */
static rumor_status number_columns(rumor_csv *csv, size_t line, size_t count, rumor_error *err) {
    RUMOR_TRY(take_header(csv, &(record){.line = line, .extent = count}, err));
    csv->numbers = calloc(count, sizeof *csv->numbers);
    if (!csv->numbers)
        return rumor_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        snprintf(csv->numbers[i], sizeof *csv->numbers, "%zu", i % RUMOR_MAX_COLUMNS + 1);
    return RUMOR_OK;
}

/* Two stray quotes make one cell of all the rows between them. */
static bool swallows_rows(const rumor_csv *csv, const record *row) {
    for (size_t i = 0; row->last_line > row->line && i < csv->columns; i++) {
        size_t breaks = 0, separators = 0;
        for (const char *c = csv->text.bytes + row->cells[i]; *c; c++) {
            breaks += *c == '\n' || (*c == '\r' && c[1] != '\n');
            separators += *c == csv->separator;
        }
        if (breaks > 0 && separators > 0 && separators == breaks * (row->fields - 1))
            return true;
    }
    return false;
}

/* As where files have been joined end to end. */
static bool repeats_header(const rumor_csv *csv, const record *row) {
    for (size_t i = 0; i < csv->columns; i++)
        if (strcmp(csv->text.bytes + row->cells[i], rumor_csv_name(csv, i)) != 0)
            return false;
    return true;
}

static rumor_status take_row(rumor_csv *csv, const record *row, rumor_error *err) {
    if (row->fields < csv->columns || row->extent > csv->columns)
        return rumor_fail(
            err, RUMOR_BAD_INPUT, "%s:%zu: %zu field%s, but the %s on line %zu has %zu", csv->path,
            row->line, row->fields, row->fields == 1 ? "" : "s",
            csv->numbers ? "table that starts" : "header", csv->header_line, csv->columns);
    if (!csv->numbers && repeats_header(csv, row))
        return RUMOR_OK;
    if (csv->swallowing_line == 0 && swallows_rows(csv, row))
        csv->swallowing_line = row->line;
    RUMOR_TRY(make_room(csv, err));
    csv->lines[csv->rows++] = (uint32_t)row->line;
    memcpy(csv->cells + csv->rows * csv->columns, row->cells, csv->columns * sizeof *csv->cells);
    return RUMOR_OK;
}

static double any_number(const char *text) {
    double value = rumor_number_parse(text, '.');
    return isnan(value) ? rumor_number_parse(text, ',') : value;
}

/* A header may hold numbers too, but then they count up, as years or pandas' default names do. */
static bool header_has_data_numbers(const rumor_csv *csv) {
    size_t numbers = 0;
    bool counting = true;
    double previous = 0;
    for (size_t i = 0; i < csv->columns; i++) {
        const char *name = rumor_csv_name(csv, i);
        double value = any_number(name);
        if (isnan(value)) {
            if (!rumor_is_missing(name) && !isnan(any_number(rumor_csv_cell(csv, 0, i))))
                return false;
            continue;
        }
        counting &= numbers++ == 0 || value == previous + 1;
        previous = value;
    }
    return numbers == 1 || !counting;
}

static bool recurs_below(const rumor_csv *csv, size_t column) {
    for (size_t row = 0; row < rumor_min(csv->rows, ROWS_AGAINST_HEADER); row++)
        if (strcmp(rumor_csv_cell(csv, row, column), rumor_csv_name(csv, column)) == 0)
            return true;
    return false;
}

/* A column's name is seldom one of its values. */
static void judge_header(rumor_csv *csv) {
    size_t words = 0, recurring = 0;
    for (size_t i = 0; i < csv->columns; i++) {
        const char *name = rumor_csv_name(csv, i);
        if (*name && isnan(any_number(name))) {
            words++;
            recurring += recurs_below(csv, i);
        }
    }
    if (header_has_data_numbers(csv) || (words > 0 && recurring == words))
        csv->header = RUMOR_HEADER_LIKE_A_ROW;
    else if (recurring > 0 && 2 * recurring >= words)
        csv->header = RUMOR_HEADER_DOUBTFUL;
}

rumor_status rumor_csv_refuse_header(const rumor_csv *csv, rumor_error *err) {
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s:%zu: expected a header, but this line is like the rows below it; give "
                      "--no-header, or if it is a header, name one of its columns with --label",
                      csv->path, csv->header_line);
}

static rumor_status check_header(rumor_csv *csv, rumor_error *err) {
    judge_header(csv);
    uint64_t keys[RUMOR_MAX_COLUMNS];
    for (size_t i = 0; i < csv->columns; i++) {
        const char *name = rumor_csv_name(csv, i);
        keys[i] = rumor_name_key(name);
        for (size_t j = 0; *name && j < i; j++)
            if (keys[j] == keys[i])
                return rumor_fail(err, RUMOR_BAD_INPUT,
                                  "%s:%zu: columns %zu and %zu are both named '%.100s'; if this "
                                  "line is no header, give --no-header",
                                  csv->path, csv->header_line, j + 1, i + 1, name);
    }
    return RUMOR_OK;
}

/* A first row such as ",kg,cm," has words only where the next row has numbers, and no number. */
static bool starts_with_units(const rumor_csv *csv) {
    size_t units = 0;
    for (size_t i = 0; csv->rows > 1 && i < csv->columns; i++) {
        const char *cell = rumor_csv_cell(csv, 0, i);
        bool above_number = !isnan(any_number(rumor_csv_cell(csv, 1, i)));
        if (above_number ? !isnan(any_number(cell)) : !rumor_is_missing_number(cell))
            return false;
        units += above_number && !rumor_is_missing(cell);
    }
    return units > 0;
}

static bool ends_with_totals(const rumor_csv *csv) {
    size_t last = csv->rows - 1, column = 0;
    while (!*rumor_csv_cell(csv, last, column)) /* No row is blank. */
        column++;
    const char *word = rumor_csv_cell(csv, last, column);
    if (last == 0 || !rumor_name_in_list(word, "total,totals,total:,grand total,sum"))
        return false;
    for (size_t row = 0; row < last; row++)
        if (rumor_name_equal(rumor_csv_cell(csv, row, column), word))
            return false; /* Then it is a category. */
    return true;
}

static void drop_rows_that_are_no_samples(rumor_csv *csv) {
    if (ends_with_totals(csv))
        csv->totals_line = csv->lines[--csv->rows];
    if (!csv->numbers && starts_with_units(csv)) {
        uint32_t *first = csv->cells + csv->columns;
        csv->units_line = csv->lines[0];
        csv->rows--;
        memmove(csv->lines, csv->lines + 1, csv->rows * sizeof *csv->lines);
        memmove(first, first + csv->columns, csv->rows * csv->columns * sizeof *first);
    }
}

rumor_status rumor_csv_parse(rumor_text_file text, const char *path, bool has_header,
                             rumor_csv *out, rumor_error *err) {
    *out = (rumor_csv){.path = path, .text = text};
    RUMOR_TRY(rumor_text_file_decode(&out->text, path, err));
    rumor_csv_layout layout = rumor_csv_guess_layout(out->text.bytes, has_header);
    rumor_csv_cursor cursor = layout.start;
    out->titles = layout.titles;
    if (!has_header && layout.widest > 0)
        RUMOR_TRY(number_columns(out, cursor.line, layout.widest, err));
    out->separator = cursor.separator;
    while (*cursor.next) {
        record next;
        RUMOR_TRY(read_record(out, &cursor, &next, err));
        bool has_columns = out->columns > 0;
        size_t rows = out->rows;
        if (next.extent > 0)
            RUMOR_TRY(has_columns ? take_row(out, &next, err) : take_header(out, &next, err));
        if (has_columns && out->rows == rows && out->gap_line == 0)
            out->gap_line = next.line;
    }
    if (out->rows == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path,
                          out->columns ? "no rows below the header" : "the file is empty");
    drop_rows_that_are_no_samples(out);
    return has_header ? check_header(out, err) : RUMOR_OK;
}

void rumor_csv_free(rumor_csv *csv) {
    free(csv->text.bytes);
    free(csv->cells);
    free(csv->lines);
    free(csv->numbers);
    *csv = (rumor_csv){0};
}

int rumor_csv_find(const rumor_csv *csv, const char *name) {
    uint64_t key = rumor_name_key(name);
    for (size_t i = 0; i < csv->columns; i++)
        if (rumor_name_key(rumor_csv_name(csv, i)) == key)
            return (int)i;
    return -1;
}
