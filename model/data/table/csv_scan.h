/* model/data/table/csv_scan.h: finds the fields in delimited text, and guesses how the text is laid
 * out. It changes nothing and cannot fail. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *next;     /* Within a terminated string. */
    char separator; /* A space stands for any run of spaces and tabs. */
    size_t line;    /* Of `next`, from 1. */
} rumor_csv_cursor;

typedef struct {
    char *start; /* Without the quotes and white space around it. */
    size_t length;
    bool quoted;       /* Then a quote within it is still doubled. */
    bool ends_record;  /* The cursor is now at the next record, or at the terminator. */
    const char *fault; /* What is wrong with its quotes, or NULL. */
} rumor_csv_field;

rumor_csv_field rumor_csv_scan(rumor_csv_cursor *cursor);

typedef struct {
    rumor_csv_cursor start; /* At the header, or else at the first row. */
    size_t titles;          /* The records above that, blank ones aside. */
    size_t widest;          /* The most columns that any of the first records fills. */
} rumor_csv_layout;

/* Goes by the first records of `text`. */
rumor_csv_layout rumor_csv_guess_layout(char *text, bool has_header);
/* Whether the first lines are columns, mostly of numbers, with white space between them. */
bool rumor_csv_is_spaced_numbers(char *text);
