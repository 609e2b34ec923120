/* base/text.h: bounded strings. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Formats onto the end of the string in `buffer`, cutting it to fit. */
void rumor_text_append(char *buffer, size_t size, const char *format, ...) RUMOR_PRINTF(3);

/* Decodes the first of `size` > 0 bytes of UTF-8. Returns its length, or 0 if it is broken. */
size_t rumor_utf8_next(const char *text, size_t size, uint32_t *character);

/* Replaces with '?' each byte that could make `text` more than one line of plain text: broken
 * UTF-8, control characters, line separators and bidirectional overrides. */
void rumor_text_clean(char *text);
