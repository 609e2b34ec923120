/* base/encoding.h: the bytes of a text file, however it was saved, as UTF-8. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* A zeroed text is an empty one. Release `bytes` with `free`, even after a failure. */
typedef struct {
    char *bytes; /* From malloc, with room for a terminator after `size` bytes. */
    size_t size;
    bool guessed; /* It was not Unicode, and was read as Windows-1252. */
} rumor_text_file;

/* Turns UTF-8, UTF-16 or Windows-1252 into a terminated string of valid UTF-8 without a byte-order
 * mark, up to three times as long. Errors name `path`. */
rumor_status rumor_text_file_decode(rumor_text_file *text, const char *path, rumor_error *err);
