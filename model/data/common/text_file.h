/* model/data/common/text_file.h: a whole file in memory, unpacked if it is gzipped. Any thread. */
#pragma once

#include "base/encoding.h"

enum { RUMOR_MAX_TEXT_GIB = 2 };
#define RUMOR_MAX_TEXT_BYTES ((size_t)RUMOR_MAX_TEXT_GIB << 30)

/* Reads the bytes as they are, up to `most`, a whole number of MiB or GiB. Errors name the file. */
rumor_status rumor_text_file_read(const char *path, size_t most, rumor_text_file *out,
                                  rumor_error *err);
