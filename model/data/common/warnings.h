/* model/data/common/warnings.h: what people should hear about their data, kept until node/ logs it.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum { RUMOR_MAX_WARNINGS = 32 };

typedef struct {
    size_t count;
    char lines[RUMOR_MAX_WARNINGS][512];
} rumor_warnings;

/* Adds a line of plain text, once. When the list is full, its last line says so. NULL discards. */
void rumor_warn(rumor_warnings *warnings, const char *format, ...) RUMOR_PRINTF(2);

static inline const char *rumor_plural(size_t count) {
    return count == 1 ? "" : "s";
}
