/* model/data/table/csv.h: delimited text as a grid of cells under a header. Errors name the file
 * and the line. Any thread. */
#pragma once

#include <stdint.h>

#include "model/data/common/text_file.h"

/* A zeroed table is an empty one. */
typedef struct {
    const char *path;     /* Borrowed. */
    rumor_text_file text; /* Cut in place into terminated cells. */
    char separator;
    size_t titles; /* Lines of text above the header. */
    size_t header_line;
    size_t units_line, totals_line; /* Of such a row that was left out, or 0. */
    size_t gap_line;        /* The first blank row or repeated header below the header, or 0. */
    size_t swallowing_line; /* The first row with a quoted cell that looks like rows, or 0. */
    enum { RUMOR_HEADER_PLAIN, RUMOR_HEADER_DOUBTFUL, RUMOR_HEADER_LIKE_A_ROW } header;
    char (*numbers)[sizeof "2048"]; /* [columns]: their names, in a table without a header. */
    size_t columns, rows, capacity;
    uint32_t *cells; /* [1 + rows, columns]: offsets into the text, the header's first. */
    uint32_t *lines; /* [rows]: where each starts. */
} rumor_csv;

/* Takes over `text`, which is as it was read. Free `out` afterwards, even if this fails. */
rumor_status rumor_csv_parse(rumor_text_file text, const char *path, bool has_header,
                             rumor_csv *out, rumor_error *err);
void rumor_csv_free(rumor_csv *csv);
/* The error for a header that is like a row, if nothing shows that it is a header after all. */
rumor_status rumor_csv_refuse_header(const rumor_csv *csv, rumor_error *err);

/* Both are borrowed, without quotes or white space around them. Only "" can name two columns. */
static inline const char *rumor_csv_name(const rumor_csv *csv, size_t column) {
    return csv->numbers ? csv->numbers[column] : csv->text.bytes + csv->cells[column];
}

static inline const char *rumor_csv_cell(const rumor_csv *csv, size_t row, size_t column) {
    return csv->text.bytes + csv->cells[(row + 1) * csv->columns + column];
}

static inline bool rumor_csv_is_quoted(const rumor_csv *csv, size_t row, size_t column) {
    const char *cell = rumor_csv_cell(csv, row, column);
    return cell > csv->text.bytes && cell[-1] == '"';
}

int rumor_csv_find(const rumor_csv *csv, const char *name); /* The column, or -1. */
