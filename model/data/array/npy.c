/* A .npy file is a magic string, a version, the length of a header, the header as a Python literal
 * such as {'descr': '<f4', 'fortran_order': False, 'shape': (60, 4), }, and then the values. */
#include "model/data/array/npy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MOST_HEADER_BYTES = 4096, MOST_TEXT_ITEMS = 4096, UTF8_LONGEST = 4 };

static const char MAGIC[] = "\x93NUMPY";

static uint64_t read_word(const uint8_t *bytes, size_t size, bool big_endian) {
    uint64_t word = 0;
    for (size_t i = 0; i < size; i++)
        word = word << 8 | bytes[big_endian ? i : size - 1 - i];
    return word;
}

/* The text after `key` and its colon, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (!found)
        return "";
    found += strlen(key);
    return found + strspn(found, "'\": ");
}

static rumor_status read_type(const char *text, rumor_npy *out, rumor_error *err) {
    if (!*text || !strchr("<>|", text[0]) || !text[1] || !strchr("biufSU", text[1]))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "it holds objects, records or another type than plain numbers or text; "
                          "convert it with astype");
    out->big_endian = text[0] == '>';
    out->kind = text[1];
    unsigned long size = strtoul(text + 2, NULL, 10);
    bool known = size == 2 || size == 4 || size == 8 || (size == 1 && out->kind != 'f');
    if (rumor_npy_is_text(out) ? size < 1 || size > MOST_TEXT_ITEMS : !known)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its type, %c%lu, has a size that is not read",
                          out->kind, size);
    out->item_bytes = out->kind == 'U' ? sizeof(uint32_t) * size : size;
    return RUMOR_OK;
}

static rumor_status read_shape(const char *text, rumor_npy *out, rumor_error *err) {
    if (*text++ != '(')
        return rumor_fail(err, RUMOR_BAD_INPUT, "its header has no shape");
    for (bool first = true; *text != ')'; first = false) {
        char *end;
        long long size = strtoll(text, &end, 10);
        if (end == text)
            return rumor_fail(err, RUMOR_BAD_INPUT, "its shape is malformed");
        if (first && (size < 0 || size > RUMOR_MAX_SAMPLES))
            return rumor_fail(err, RUMOR_BAD_INPUT, "claims %lld samples, but the limit is %d",
                              size, RUMOR_MAX_SAMPLES);
        if (first)
            out->rows = (size_t)size;
        else
            RUMOR_TRY(rumor_shape_append(&out->shape, size, err));
        text = end + strspn(end, "L, "); /* Python 2 wrote 60L. */
    }
    out->features = rumor_shape_features(&out->shape);
    return out->rows > 0 ? RUMOR_OK : rumor_fail(err, RUMOR_BAD_INPUT, "holds no samples");
}

static rumor_status read_header(const char *header, rumor_npy *out, rumor_error *err) {
    RUMOR_TRY(read_type(value_of(header, "descr"), out, err));
    RUMOR_TRY(read_shape(value_of(header, "shape"), out, err));
    out->by_columns = *value_of(header, "fortran_order") == 'T';
    if (out->by_columns && out->shape.rank > 1)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "it is in Fortran order; save numpy.ascontiguousarray of it");
    return RUMOR_OK;
}

rumor_status rumor_npy_parse(const uint8_t *bytes, size_t size, rumor_npy *out, rumor_error *err) {
    enum { VERSION_AT = sizeof MAGIC - 1, LENGTH_AT = VERSION_AT + 2, NEWEST_VERSION = 3 };
    *out = (rumor_npy){0};
    if (size < LENGTH_AT + sizeof(uint32_t) || memcmp(bytes, MAGIC, VERSION_AT) != 0 ||
        bytes[VERSION_AT] < 1 || bytes[VERSION_AT] > NEWEST_VERSION)
        return rumor_fail(err, RUMOR_BAD_INPUT, "not a NumPy array of format 1 to 3");
    size_t length_bytes = bytes[VERSION_AT] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    size_t start = LENGTH_AT + length_bytes;
    size_t length = read_word(bytes + LENGTH_AT, length_bytes, false);
    if (length > size - start || length > MOST_HEADER_BYTES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its header is cut short or too long");
    char header[MOST_HEADER_BYTES + 1];
    memcpy(header, bytes + start, length);
    header[length] = '\0';
    RUMOR_TRY(read_header(header, out, err));

    out->values = bytes + start + length;
    size_t held = size - start - length;
    uint64_t claimed = (uint64_t)out->rows * out->features * out->item_bytes; /* At most 2^60. */
    if (held == claimed)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %zu bytes of values, but its shape needs %llu",
                      held < claimed ? "truncated" : "corrupt", held, (unsigned long long)claimed);
}

bool rumor_npy_is_text(const rumor_npy *array) {
    return array->kind == 'S' || array->kind == 'U';
}

static const uint8_t *item_at(const rumor_npy *array, size_t row, size_t feature) {
    size_t index =
        array->by_columns ? feature * array->rows + row : row * array->features + feature;
    return array->values + index * array->item_bytes;
}

static double from_half(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 0x1f);
    double fraction = (double)(bits & 0x3ff);
    double size = exponent == 0     ? ldexp(fraction, -24)
                  : exponent < 0x1f ? ldexp(fraction + 1024, exponent - 25)
                  : fraction == 0   ? INFINITY
                                    : NAN;
    return bits >> 15 ? -size : size;
}

double rumor_npy_number(const rumor_npy *array, size_t row, size_t feature) {
    size_t size = array->item_bytes;
    uint64_t bits = read_word(item_at(array, row, feature), size, array->big_endian);
    if (array->kind == 'f') {
        union {
            uint32_t bits;
            float value;
        } narrow = {(uint32_t)bits};
        union {
            uint64_t bits;
            double value;
        } wide = {bits};
        return size == sizeof wide     ? wide.value
               : size == sizeof narrow ? narrow.value
                                       : from_half(bits);
    }
    uint64_t sign = array->kind == 'i' ? UINT64_C(1) << (8 * size - 1) : 0;
    return bits & sign ? -(double)(~bits & (sign - 1)) - 1 : (double)bits;
}

rumor_phrase rumor_npy_text(const rumor_npy *array, size_t row) {
    rumor_phrase phrase = {""};
    const uint8_t *item = item_at(array, row, 0);
    size_t unit = array->kind == 'U' ? sizeof(uint32_t) : 1, length = 0;
    for (size_t at = 0; at < array->item_bytes && length + UTF8_LONGEST < sizeof phrase.text;
         at += unit) {
        utf8proc_uint8_t *end = (utf8proc_uint8_t *)phrase.text + length;
        uint64_t c = read_word(item + at, unit, array->big_endian);
        if (unit == 1 || c > 0x10ffff) {
            *end = unit == 1 ? (uint8_t)c : '?';
            length++;
        } else {
            length += (size_t)utf8proc_encode_char((utf8proc_int32_t)c, end);
        }
    }
    return phrase;
}
