/* node/commands/printer.h: prints a model's bytes as text that is safe for a terminal. A character
 * is held back until it is whole. Line feeds and tabs pass, carriage returns are dropped, and any
 * other control character or broken UTF-8 becomes U+FFFD. */
#pragma once

#include <stdio.h>

typedef struct {
    FILE *out;
    char held[5];
    size_t count;
} rumor_printer;

void rumor_printer_put(rumor_printer *printer, const char *bytes, size_t size);
void rumor_printer_finish(rumor_printer *printer); /* Prints what is held back. */
