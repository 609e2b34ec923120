#include "base/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

void rumor_text_append(char *buffer, size_t size, const char *format, ...) {
    size_t used = strlen(buffer);
    va_list args;
    va_start(args, format);
    vsnprintf(buffer + used, size - used, format, args);
    va_end(args);
}

size_t rumor_utf8_next(const char *text, size_t size, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *s = (const unsigned char *)text;
    *character = s[0];
    if (s[0] < 0x80)
        return 1;
    size_t length = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    if (s[0] < 0xc0 || s[0] >= 0xf8 || length > size)
        return 0;
    uint32_t c = s[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (s[i] & 0x3fU);
    }
    *character = c;
    bool surrogate = c >= 0xd800 && c <= 0xdfff;
    return c >= smallest[length] && c <= 0x10ffff && !surrogate ? length : 0;
}

static bool is_plain(uint32_t c) {
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool layout = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return !control && !layout;
}

void rumor_text_clean(char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t c;
        size_t length = rumor_utf8_next(text, (size_t)(end - text), &c);
        if (length > 0 && is_plain(c))
            text += length;
        else
            *text++ = '?';
    }
}
