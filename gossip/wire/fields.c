#include "gossip/wire/fields.h"

#include <string.h>

#include "base/util.h"

bool rumor_wire_address_ok(rumor_span text) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        if (!letter && !(c >= '0' && c <= '9') && !(c && strchr(".:-_[]%,", c)))
            return false;
    }
    return true;
}

typedef union {
    float real;
    uint32_t bits;
} float_bits;

static size_t count_fields(const rumor_field *fields) {
    size_t count = 0;
    while (fields[count].kind != RUMOR_FIELD_END)
        count++;
    return count;
}

void rumor_fields_write(rumor_writer *out, const rumor_field *fields, const void *object) {
    rumor_write_array(out, count_fields(fields));
    for (const rumor_field *f = fields; f->kind != RUMOR_FIELD_END; f++) {
        const void *value = (const char *)object + f->offset;
        if (f->kind == RUMOR_FIELD_NUMBER)
            rumor_write_number(out, *(const uint64_t *)value);
        else if (f->kind == RUMOR_FIELD_COUNT)
            rumor_write_number(out, rumor_min(*(const uint64_t *)value, f->most));
        else if (f->kind == RUMOR_FIELD_REAL)
            rumor_write_number(out, (float_bits){.real = (float)*(const double *)value}.bits);
        else if (f->kind == RUMOR_FIELD_TEXT)
            rumor_write_bytes(out, (rumor_span){value, strnlen(value, f->most)});
        else
            rumor_write_bytes(out, *(const rumor_span *)value);
    }
}

void rumor_fields_read(rumor_reader *in, const rumor_field *fields, void *object) {
    size_t count = count_fields(fields);
    in->failed |= rumor_read_array(in, count) != count;
    for (const rumor_field *f = fields; f->kind != RUMOR_FIELD_END; f++) {
        void *value = (char *)object + f->offset;
        if (f->kind == RUMOR_FIELD_NUMBER || f->kind == RUMOR_FIELD_COUNT)
            *(uint64_t *)value = rumor_read_number(in, f->most);
        else if (f->kind == RUMOR_FIELD_REAL)
            *(double *)value = (float_bits){.bits = (uint32_t)rumor_read_number(in, f->most)}.real;
        else if (f->kind == RUMOR_FIELD_TEXT)
            rumor_span_copy(rumor_read_bytes(in, f->most), value, f->most + 1);
        else
            *(rumor_span *)value = rumor_read_bytes(in, f->most);
        if (f->kind == RUMOR_FIELD_ADDRESSES)
            in->failed |= !rumor_wire_address_ok(*(rumor_span *)value);
    }
}
