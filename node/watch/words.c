#include "node/watch/words.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"

static const rumor_words unknown = {"-"};

static RUMOR_PRINTF(1) rumor_words words_of(const char *format, ...) {
    rumor_words words;
    va_list args;
    va_start(args, format);
    vsnprintf(words.text, sizeof words.text, format, args);
    va_end(args);
    return words;
}

rumor_words rumor_words_number(double value) {
    if (!isfinite(value))
        return unknown;
    double size = fabs(value);
    if (size >= 1e6 || (size > 0 && size < 1e-3))
        return words_of("%.1e", value);
    return words_of("%.*f", size < 10 ? 4 : size < 1000 ? 2 : 0, value);
}

static rumor_words with_prefix(double value, const char *space, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    if (!isfinite(value))
        return unknown;
    size_t i = 0;
    for (; fabs(value) >= 999.5 && *prefixes[i] != 'P'; i++)
        value /= 1000;
    return words_of("%.3g%s%s%s", value, space, prefixes[i], unit);
}

rumor_words rumor_words_count(double value) {
    return with_prefix(value, "", "");
}

rumor_words rumor_words_bytes(double value) {
    return with_prefix(value, " ", "B");
}

rumor_words rumor_words_percent(double share) {
    return isfinite(share) ? words_of("%.2f%%", 100 * share) : unknown;
}

rumor_words rumor_words_duration(double seconds) {
    if (!(seconds >= 0 && seconds < 1e8))
        return unknown;
    unsigned whole = (unsigned)ceil(seconds);
    if (whole >= 3600)
        return words_of("%uh%02um", whole / 3600, whole / 60 % 60);
    return whole >= 60 ? words_of("%um%02us", whole / 60, whole % 60) : words_of("%us", whole);
}
