/* model/data/text_file.h: a whole file in memory, unpacked if it is gzipped. Any thread. */
#pragma once

#include "base/encoding.h"

enum { RUMOR_MAX_TEXT_GIB = 2 };

/* Reads the bytes as they are. Errors name the file. */
rumor_status rumor_text_file_read(const char *path, rumor_text_file *out, rumor_error *err);
