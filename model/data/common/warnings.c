#include "model/data/common/warnings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void rumor_warn(rumor_warnings *warnings, const char *format, ...) {
    if (!warnings || warnings->count == RUMOR_MAX_WARNINGS)
        return;
    char *line = warnings->lines[warnings->count++];
    if (warnings->count == RUMOR_MAX_WARNINGS) {
        snprintf(line, sizeof warnings->lines[0], "further warnings about the data are left out");
        return;
    }
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof warnings->lines[0], format, args);
    va_end(args);
    rumor_text_clean(line);
    for (size_t i = 0; i + 1 < warnings->count; i++)
        if (strcmp(warnings->lines[i], line) == 0)
            warnings->count--;
}
