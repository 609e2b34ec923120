/* gossip/wire/fields.h: a struct as a msgpack array. One table drives both directions, so the two
 * cannot drift apart. Any thread. */
#pragma once

#include "gossip/wire/pack.h"

/* A table ends with a zeroed one. */
typedef struct {
    enum {
        RUMOR_FIELD_END,
        RUMOR_FIELD_NUMBER,    /* uint64_t */
        RUMOR_FIELD_COUNT,     /* The same, but one past its limit is sent as the limit. */
        RUMOR_FIELD_REAL,      /* double, as the bits of a float */
        RUMOR_FIELD_BYTES,     /* rumor_span */
        RUMOR_FIELD_ADDRESSES, /* rumor_span */
        RUMOR_FIELD_TEXT,      /* char[most + 1] */
    } kind;
    size_t offset;
    uint64_t most;
} rumor_field;

#define RUMOR_FIELD(type, kind, member, most)                                                      \
    { RUMOR_FIELD_##kind, offsetof(type, member), most }

void rumor_fields_write(rumor_writer *out, const rumor_field *fields, const void *object);
void rumor_fields_read(rumor_reader *in, const rumor_field *fields, void *object);

/* True if `text` holds only what host names, IP addresses and ports are made of. */
bool rumor_wire_address_ok(rumor_span text);
