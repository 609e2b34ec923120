/* model/data/table/csv_scan.h: finds the fields in delimited text, and guesses how the text is laid
 * out. It changes nothing and cannot fail. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *next; /* Within a terminated string. */
    char separator;
    size_t line; /* Of `next`, from 1. */
} rumor_csv_cursor;

typedef struct {
    char *start; /* Without the quotes and white space around it. */
    size_t length;
    bool quoted;       /* Then a quote within it is still doubled. */
    bool ends_record;  /* The cursor is now at the next record, or at the terminator. */
    const char *fault; /* What is wrong with its quotes, or NULL. */
} rumor_csv_field;

rumor_csv_field rumor_csv_scan(rumor_csv_cursor *cursor);

/* A cursor at the header of `text`, with the separator that suits its first records. `*titles`
 * counts the records that it passed, blank ones aside. */
rumor_csv_cursor rumor_csv_find_header(char *text, size_t *titles);
