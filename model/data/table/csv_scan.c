#include "model/data/table/csv_scan.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { SAMPLED_RECORDS = 64 };

/* A tie goes to the earlier one: commas also occur within numbers and prose. */
static const char SEPARATORS[] = "\t;|,";
static const char NO_BREAK_SPACE[] = "\u00a0";

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static bool ends_field(const rumor_csv_cursor *cursor) {
    char c = *cursor->next;
    return c == cursor->separator || is_line_end(c) || !c ||
           (c == '\t' && cursor->separator == ' ');
}

/* Moves one byte on. CR LF counts as one line end, and so does a lone CR. */
static void advance(rumor_csv_cursor *cursor) {
    char c = *cursor->next++;
    cursor->line += c == '\n' || (c == '\r' && *cursor->next != '\n');
}

static void skip_spaces(rumor_csv_cursor *cursor) {
    while (is_blank(*cursor->next) && (cursor->separator == ' ' || !ends_field(cursor)))
        cursor->next++;
}

/* The length of the white space, if any, that starts or ends the field. */
static size_t space_at_edge(const rumor_csv_field *field, bool at_end) {
    if (field->length == 0)
        return 0;
    char c = field->start[at_end ? field->length - 1 : 0];
    if (c == ' ' || c == '\t' || is_line_end(c))
        return 1;
    size_t wide = sizeof NO_BREAK_SPACE - 1;
    if (field->length < wide)
        return 0;
    return memcmp(field->start + (at_end ? field->length - wide : 0), NO_BREAK_SPACE, wide) ? 0
                                                                                            : wide;
}

static void trim(rumor_csv_field *field) {
    for (size_t space; (space = space_at_edge(field, false)); field->length -= space)
        field->start += space;
    for (size_t space; (space = space_at_edge(field, true));)
        field->length -= space;
}

static void scan_quoted(rumor_csv_cursor *cursor, rumor_csv_field *field) {
    field->start = ++cursor->next;
    while (*cursor->next && (cursor->next[0] != '"' || cursor->next[1] == '"')) {
        cursor->next += *cursor->next == '"';
        advance(cursor);
    }
    field->length = (size_t)(cursor->next - field->start);
    if (!*cursor->next) {
        field->fault = "a quote opens here and is never closed";
        return;
    }
    cursor->next++;
    if (cursor->separator != ' ')
        skip_spaces(cursor);
    if (!ends_field(cursor))
        field->fault = "text follows a closing quote; a quote within quotes must be doubled";
}

/* Most programs write TSV without quoting, so there a quote may be just a character. It is one if
 * it does not enclose a field, or if it would enclose the fields of several lines. */
static bool is_stray_quote(const rumor_csv_cursor *before, const rumor_csv_cursor *after,
                           const rumor_csv_field *field) {
    return before->separator == '\t' &&
           (field->fault ||
            (after->line > before->line && memchr(field->start, '\t', field->length)));
}

rumor_csv_field rumor_csv_scan(rumor_csv_cursor *cursor) {
    skip_spaces(cursor);
    rumor_csv_field field = {.start = cursor->next, .quoted = *cursor->next == '"'};
    if (field.quoted) {
        rumor_csv_cursor before = *cursor;
        scan_quoted(cursor, &field);
        if (is_stray_quote(&before, cursor, &field)) {
            *cursor = before;
            field = (rumor_csv_field){.start = cursor->next};
        }
    }
    while (!ends_field(cursor))
        cursor->next++;
    if (!field.quoted)
        field.length = (size_t)(cursor->next - field.start);
    trim(&field);

    while (cursor->separator == ' ' && is_blank(*cursor->next) && is_blank(cursor->next[1]))
        cursor->next++;
    if (cursor->separator == ' ' && is_blank(*cursor->next))
        cursor->next += is_line_end(cursor->next[1]) || !cursor->next[1];
    field.ends_record = is_line_end(*cursor->next) || !*cursor->next;
    cursor->next += cursor->next[0] == '\r' && cursor->next[1] == '\n';
    if (*cursor->next)
        advance(cursor);
    return field;
}

/* A record that is not blank. */
typedef struct {
    rumor_csv_cursor start;
    size_t fields, filled; /* All of them, and those that are not empty. */
    size_t extent;         /* Up to the last one that is filled. */
    size_t numbers;        /* Fields that look like one. */
} outline;

typedef struct {
    size_t count;
    outline records[SAMPLED_RECORDS];
} sample;

static bool looks_like_number(const rumor_csv_field *field) {
    return field->length > 0 && strspn(field->start, "0123456789+-.,eE") == field->length &&
           strchr("0123456789", field->start[field->length - 1]);
}

static void take_sample(rumor_csv_cursor cursor, sample *out) {
    for (out->count = 0; *cursor.next && out->count < SAMPLED_RECORDS;) {
        outline record = {.start = cursor};
        rumor_csv_field field;
        do {
            field = rumor_csv_scan(&cursor);
            record.fields++;
            record.numbers += cursor.separator == ' ' && looks_like_number(&field);
            record.filled += field.length > 0;
            record.extent = field.length > 0 ? record.fields : record.extent;
        } while (!field.ends_record);
        if (record.filled > 0)
            out->records[out->count++] = record;
    }
}

/* The most records that the separator cuts into one and the same number of fields. */
static size_t agreement(const sample *cut) {
    size_t most = 0;
    for (size_t i = 0; i < cut->count; i++) {
        size_t same = 0;
        for (size_t j = 0; j < cut->count; j++)
            same += cut->records[j].fields == cut->records[i].fields;
        if (cut->records[i].fields > 1 && same > most)
            most = same;
    }
    return most;
}

/* Words have spaces between them too, so spaces separate columns only where nearly all records
 * agree, and at least one field in `one_in` is a number. Returns the agreement, or else 0. */
static size_t spaced_agreement(rumor_csv_cursor cursor, size_t one_in, size_t numbers_per_record) {
    sample cut;
    cursor.separator = ' ';
    take_sample(cursor, &cut);
    size_t fields = 0, numbers = 0, agreed = agreement(&cut);
    for (size_t i = 1; i < cut.count; i++) { /* The first may be a header. */
        fields += cut.records[i].fields;
        numbers += cut.records[i].numbers;
    }
    bool is_table = agreed >= 2 && 4 * agreed >= 3 * cut.count && one_in * numbers >= fields &&
                    numbers >= numbers_per_record * (agreed - 1);
    return is_table ? agreed : 0;
}

bool rumor_csv_is_spaced_numbers(char *text) {
    return spaced_agreement((rumor_csv_cursor){.next = text}, 2, 2) > 0;
}

static char guess_separator(rumor_csv_cursor cursor) {
    char best = ',';
    size_t best_agreement = 0;
    for (const char *separator = SEPARATORS; *separator; separator++) {
        sample cut;
        cursor.separator = *separator;
        take_sample(cursor, &cut);
        if (agreement(&cut) > best_agreement) {
            best = *separator;
            best_agreement = agreement(&cut);
        }
    }
    return (char)(spaced_agreement(cursor, 4, 0) > best_agreement ? ' ' : best);
}

static int compare_sizes(const void *a, const void *b) {
    size_t x = *(const size_t *)a, y = *(const size_t *)b;
    return (x > y) - (x < y);
}

static size_t median_extent(const sample *cut) {
    size_t extents[SAMPLED_RECORDS] = {0};
    for (size_t i = 0; i < cut->count; i++)
        extents[i] = cut->records[i].extent;
    qsort(extents, cut->count, sizeof *extents, compare_sizes);
    return extents[cut->count / 2];
}

rumor_csv_layout rumor_csv_guess_layout(char *text, bool has_header) {
    static const char HINT[] = "sep="; /* Excel's first line, as in "sep=;". */
    rumor_csv_cursor cursor = {.next = text, .line = 1};
    const char *hinted = strncasecmp(text, HINT, strlen(HINT)) ? "" : text + strlen(HINT);
    if (*hinted && strchr(SEPARATORS, *hinted) && is_line_end(hinted[1])) {
        cursor.separator = *hinted;
        cursor.next += strlen(HINT) + 1;
    } else {
        cursor.separator = guess_separator(cursor);
    }

    /* A title is narrower than the table, even where a spreadsheet has padded it with separators.
     * A header is at least as wide as most rows, and names at least half of its columns. */
    sample cut;
    take_sample(cursor, &cut);
    size_t usual = median_extent(&cut), widest = 0;
    for (size_t i = 0; i < cut.count; i++)
        widest = rumor_max(widest, cut.records[i].extent);
    for (size_t i = 0; i < cut.count; i++) {
        const outline *record = &cut.records[i];
        bool remark = record->start.next[0] == '#' && record->start.next[1] == ' ' &&
                      record->fields != cut.records[cut.count - 1].fields;
        bool is_wide = has_header ? record->extent >= usual && 2 * record->filled >= record->extent
                                  : record->fields >= usual;
        if (is_wide && !remark)
            return (rumor_csv_layout){record->start, i, widest};
    }
    return (rumor_csv_layout){cursor, 0, widest};
}
