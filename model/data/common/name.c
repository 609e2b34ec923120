#include "model/data/common/name.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/random.h"
#include "model/data/common/number.h"

static const char SPACES[] = " \t\r\n";

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_ascii(const char *text) {
    for (; *text; text++)
        if ((unsigned char)*text >= 0x80)
            return false;
    return true;
}

/* Schemas store these hashes, so changing this breaks saved models. */
static uint64_t hash_name(const char *text, bool case_sensitive) {
    uint64_t hash = 1;
    for (text += strspn(text, SPACES); *text; text++) {
        unsigned char c = (unsigned char)*text;
        if (is_space(*text) && (is_space(text[1]) || !text[1]))
            continue;
        bool folds = !case_sensitive && c >= 'A' && c <= 'Z';
        hash = rumor_mix(hash ^ (is_space(*text) ? ' ' : folds ? c | 0x20U : c));
    }
    return hash;
}

uint64_t rumor_name_key_cased(const char *name, bool case_sensitive) {
    if (is_ascii(name))
        return hash_name(name, case_sensitive);
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)name;
    char *normal = (char *)(case_sensitive ? utf8proc_NFKC(bytes) : utf8proc_NFKC_Casefold(bytes));
    /* Broken UTF-8 counts as it stands. */
    uint64_t key = hash_name(normal ? normal : name, case_sensitive);
    free(normal);
    return key;
}

uint64_t rumor_name_key(const char *name) {
    return rumor_name_key_cased(name, false);
}

bool rumor_name_equal(const char *a, const char *b) {
    return rumor_name_key(a) == rumor_name_key(b);
}

size_t rumor_name_tidy(const char *name, char *out, size_t size) {
    size_t length = 0;
    for (name += strspn(name, SPACES); *name; name++) {
        if (is_space(*name) && (is_space(name[1]) || !name[1]))
            continue;
        if (length + 1 < size)
            out[length] = (char)(is_space(*name) ? ' ' : *name);
        length++;
    }
    out[length < size ? length : size - 1] = '\0';
    return length;
}

void rumor_name_next(const char **list, char *out, size_t size) {
    size_t length = strcspn(*list, ",");
    snprintf(out, size, "%.*s", (int)length, *list);
    *list = (*list)[length] ? *list + length + 1 : NULL;
}

bool rumor_name_in_list(const char *name, const char *list) {
    while (list) {
        char item[512];
        rumor_name_next(&list, item, sizeof item);
        if (rumor_name_equal(item, name))
            return true;
    }
    return false;
}

int rumor_name_compare(const char *a, const char *b) {
    double x = rumor_number_parse(a, '.'), y = rumor_number_parse(b, '.');
    if (isnan(x) != isnan(y))
        return isnan(x) ? 1 : -1;
    int order = x < y ? -1 : x > y ? 1 : strcasecmp(a, b);
    return order ? order : strcmp(a, b);
}
