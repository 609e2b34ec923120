/* model/data/text_file.h: a text file, plain or gzipped, as UTF-8 in memory. Errors name the file.
 * Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum { RUMOR_MAX_TEXT_GIB = 2 }; /* Both as read and as UTF-8. */

/* A zeroed text is an empty one. Release `bytes` with `free`, even after a failure. */
typedef struct {
    char *bytes; /* With room for a terminator after `size` bytes. */
    size_t size;
    bool guessed; /* It was not Unicode, and was read as Windows-1252. */
} rumor_text_file;

/* Reads the bytes as they are. */
rumor_status rumor_text_file_read(const char *path, rumor_text_file *out, rumor_error *err);
/* Turns them from UTF-8, UTF-16 or Windows-1252 into a terminated string of valid UTF-8 without a
 * byte-order mark. */
rumor_status rumor_text_file_decode(rumor_text_file *text, const char *path, rumor_error *err);
