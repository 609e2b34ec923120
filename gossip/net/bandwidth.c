#include "gossip/net/bandwidth.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

/* Digits and a point. `strtod` would follow the locale of a program that uses the library. */
static double take_number(const char **text) {
    double value = 0, place = 0;
    for (const char *c = *text; isdigit((unsigned char)*c) || (*c == '.' && place == 0);
         *text = ++c) {
        place = *c == '.' ? 1 : place / 10;
        if (*c != '.')
            value = place > 0 ? value + place * (*c - '0') : 10 * value + (*c - '0');
    }
    return value;
}

static bool is_one_of(const char *text, size_t length, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strlen(words[i]) == length && !strncasecmp(text, words[i], length))
            return true;
    return false;
}

/* 0 if it is no unit. */
static double bits_in(const char *unit) {
    static const char *const bits[] = {"", "b", "bps", "bit", "bits"};
    static const char *const bytes[] = {"byte", "bytes"};
    size_t length = strlen(unit);
    if (length > 2 && !strcmp(unit + length - 2, "/s"))
        length -= 2;
    if (is_one_of(unit, length, bits, RUMOR_COUNT(bits)))
        return *unit == 'B' && !strcasestr(unit, "bit") ? 8 : 1;
    return is_one_of(unit, length, bytes, RUMOR_COUNT(bytes)) ? 8 : 0;
}

rumor_status rumor_bandwidth_parse(const char *text, uint64_t *bytes_per_s, rumor_error *err) {
    static const char prefixes[] = "kmg";
    double rate = take_number(&text);
    text += strspn(text, " ");
    const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;
    if (prefix)
        rate *= pow(1000, (double)(prefix - prefixes + 1));
    rate = round(rate * bits_in(text + (prefix != NULL)));
    if (!(rate >= 1e5 && rate <= 1e12))
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "expected bits a second from 100k to 1000G, such as 20M; or bytes, as in 2.5MB");
    *bytes_per_s = (uint64_t)(rate / 8);
    return RUMOR_OK;
}
