#include "gossip/wire/pack.h"

#include <string.h>

#include "base/util.h"

rumor_span rumor_span_of(const char *text) {
    return (rumor_span){text, strlen(text)};
}

bool rumor_span_equal(rumor_span a, rumor_span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

void rumor_span_copy(rumor_span span, char *out, size_t size) {
    size_t length = rumor_min(span.size, size - 1);
    if (length)
        memcpy(out, span.data, length);
    out[length] = '\0';
}

static int append(void *context, const char *bytes, size_t size) {
    rumor_writer *out = context;
    out->failed |= size > out->capacity - out->size;
    if (!out->failed && size) {
        memcpy(out->data + out->size, bytes, size);
        out->size += size;
    }
    return 0;
}

void rumor_write_array(rumor_writer *out, size_t count) {
    msgpack_pack_array(&(msgpack_packer){out, append}, count);
}

void rumor_write_number(rumor_writer *out, uint64_t value) {
    msgpack_pack_uint64(&(msgpack_packer){out, append}, value);
}

void rumor_write_bytes(rumor_writer *out, rumor_span bytes) {
    msgpack_pack_bin_with_body(&(msgpack_packer){out, append}, bytes.data, bytes.size);
}

void rumor_reader_open(rumor_reader *in, rumor_span input) {
    *in = (rumor_reader){.input = input};
    /* The library insists on a zone, though the values that we let it read need none. */
    if (!msgpack_zone_init(&in->zone, 64))
        *in = (rumor_reader){.failed = true};
}

bool rumor_reader_close(rumor_reader *in) {
    msgpack_zone_destroy(&in->zone);
    return !in->failed && in->offset == in->input.size;
}

static uint8_t next_byte(rumor_reader *in) {
    in->failed |= in->offset >= in->input.size;
    return in->failed ? 0 : (uint8_t)in->input.data[in->offset++];
}

/* msgpack-c allocates for every element that an array claims before it reads one, so array headers
 * are read here and only single values are left to the library. */
size_t rumor_read_array(rumor_reader *in, size_t most) {
    enum { FIXARRAY = 0x90, ARRAY16 = 0xdc };
    uint8_t tag = next_byte(in);
    size_t count = tag & 0x0fU;
    if (tag == ARRAY16) {
        count = (size_t)next_byte(in) << 8;
        count |= next_byte(in);
    } else if ((tag & 0xf0) != FIXARRAY) {
        in->failed = true;
    }
    in->failed |= count > most;
    return in->failed ? 0 : count;
}

static msgpack_object read_value(rumor_reader *in, msgpack_object_type type) {
    uint8_t tag = next_byte(in);
    bool container = (tag >= 0x80 && tag <= 0x9f) || (tag >= 0xdc && tag <= 0xdf);
    msgpack_object value = {0};
    if (!in->failed && !container) {
        in->offset--;
        if (msgpack_unpack(in->input.data, in->input.size, &in->offset, &in->zone, &value) <= 0)
            in->failed = true;
    }
    in->failed |= value.type != type;
    return in->failed ? (msgpack_object){.via.bin = {0}} : value;
}

uint64_t rumor_read_number(rumor_reader *in, uint64_t most) {
    enum {
        MOST_FIXINT = 0x7f
    }; /* Most fields are one such byte, and msgpack-c is slow to start. */
    bool is_fixint =
        in->offset < in->input.size && (uint8_t)in->input.data[in->offset] <= MOST_FIXINT;
    uint64_t value =
        is_fixint ? next_byte(in) : read_value(in, MSGPACK_OBJECT_POSITIVE_INTEGER).via.u64;
    in->failed |= value > most;
    return in->failed ? 0 : value;
}

rumor_span rumor_read_bytes(rumor_reader *in, size_t most) {
    msgpack_object_bin bin = read_value(in, MSGPACK_OBJECT_BIN).via.bin;
    in->failed |= bin.size > most;
    return in->failed ? (rumor_span){0} : (rumor_span){bin.ptr, bin.size};
}
