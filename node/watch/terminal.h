/* node/watch/terminal.h: what the standard output can show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool can_redraw; /* It is a terminal, and not a dumb one. */
    bool has_colour; /* The same, and NO_COLOR is unset or empty. */
    bool has_unicode;
    size_t columns, rows;
} rumor_terminal;

rumor_terminal rumor_terminal_of_stdout(void);

/* Prints `text` in a style such as "1" (bold) or "31" (red), if there is colour and a style. */
void rumor_terminal_print(const rumor_terminal *terminal, const char *style, const char *text);

size_t rumor_terminal_width(const char *text); /* Of clean text, in columns. */
