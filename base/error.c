#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void rumor_error_set(rumor_error *err, rumor_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

rumor_status rumor_wrap(rumor_error *err, const char *format, ...) {
    rumor_error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %.*s",
             (int)sizeof cause.message - 3, cause.message);
    return err->status;
}
