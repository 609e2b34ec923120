/* gossip/wire/wire.h: the messages that nodes send each other; docs/protocol.md gives their
 * meaning. Decoding checks every field against its limit and allocates nothing. Any thread. */
#pragma once

#include "gossip/wire/pack.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "payloads are little-endian in memory");

enum {
    RUMOR_PROTOCOL_VERSION = 1,
    RUMOR_MAX_FRAME = 256 * 1024,
    RUMOR_MAX_PAYLOAD = 192 * 1024,
    RUMOR_MAX_RECORDS = 256,     /* In one message. */
    RUMOR_MOST_IN_FLIGHT = 1024, /* Fragments, to one member. */
    RUMOR_MAX_NAME = 63,
    RUMOR_MAX_ADDRESS = 159,
    RUMOR_MAX_ADDRESSES = 400, /* One member's, joined by commas. */
    RUMOR_ANCHORS = 2,
    RUMOR_FILE_HASH_BYTES = 32,
};

/* The limit on every count and time. Sums of 65,536 of them still fit in 63 bits. */
#define RUMOR_MAX_COUNT (UINT64_C(1) << 46)

/* At equal incarnation, a later state overrides an earlier one. */
typedef enum { RUMOR_ALIVE, RUMOR_SUSPECT, RUMOR_DEAD, RUMOR_LEFT } rumor_member_state;

/* The weights that a finished job settles on. */
typedef struct {
    uint64_t budget; /* The budget that ended; 0 if there is no result. */
    uint64_t author; /* The member whose weights they are. The lowest wins. */
    uint64_t digest;
} rumor_result;

/* What the cluster knows of one member. Only the member changes it, raising `incarnation`;
 * others change just `state` and `accuser`. */
typedef struct {
    uint64_t id; /* Random, and new at each process start. */
    uint64_t incarnation;
    uint64_t state;   /* A rumor_member_state. */
    uint64_t accuser; /* Who suspects it. */
    uint64_t site;    /* Its data, which outlives the process. */
    uint64_t rows;
    uint64_t lineage;   /* Of its weights; 0 while it has none. */
    uint64_t waiting;   /* For more members, before its first step. */
    uint64_t done;      /* It has taken its last step, in a job without a budget. */
    uint64_t sick;      /* The others ignore its weights. */
    uint64_t bandwidth; /* Its cap in bytes a second, or 0. */
    rumor_result result;
    uint64_t dial_out;               /* Nobody can dial it... */
    uint64_t anchors[RUMOR_ANCHORS]; /* ...so it keeps connections open to these members. */
    rumor_span name;
    rumor_span addresses;
} rumor_record;

/* The samples that one process has trained on. Tallies carry an array of these as it is. */
typedef struct {
    uint64_t id, site, rows, samples;
} rumor_counter;

typedef enum {
    RUMOR_MSG_VERSION, /* "I speak another version": the same two fields in every version. */
    RUMOR_MSG_ASK_JOB,
    RUMOR_MSG_JOB,
    RUMOR_MSG_SYNC,
    RUMOR_MSG_SYNCED,
    RUMOR_MSG_PING,
    RUMOR_MSG_ACK,
    RUMOR_MSG_PROBE,
    RUMOR_MSG_PROBED,
    RUMOR_MSG_TALLY,
    RUMOR_MSG_TALLIED,
    RUMOR_MSG_OFFER,
    RUMOR_MSG_DELTA,
    RUMOR_MSG_FETCH,
    RUMOR_MSG_PIECE,
    RUMOR_MSG_BUSY,
    RUMOR_MSG_SWAP,
    RUMOR_MSG_SWAPPED,
    RUMOR_MSG_ASK_PICTURE,
    RUMOR_MSG_PICTURE,
    RUMOR_MSG_ASK_FILE,
    RUMOR_MSG_FILE,
    RUMOR_MSG_TYPES,
} rumor_message_type;

typedef struct {
    uint64_t version;
    uint64_t type; /* A rumor_message_type. */

    /* Every message says how its sender stands. */
    uint64_t job, from, to; /* `to` is 0 for whoever listens at the address. */
    uint64_t lineage, ready, claim, depth, origin;
    uint64_t budget, ended, elapsed_ms;
    double stride;
    const rumor_record *records;
    size_t record_count;

    /* Each type has some of these; the rest are 0. */
    uint64_t stamp_ms, wait_ms, digest, subject, answered, serial, fragment, offset;
    uint64_t steps, offer_bits, delta_bits;
    double step_ms, doubt, distance2, spacing, mobility, gain, zeal;
    rumor_span address, hash, payload;
} rumor_message;

/* Returns the size, or 0 if the message does not fit. Always writes this build's version. */
size_t rumor_wire_encode(const rumor_message *message, char *frame, size_t capacity);

typedef enum {
    RUMOR_WIRE_OK,
    RUMOR_WIRE_MALFORMED,
    RUMOR_WIRE_OTHER_VERSION, /* Only `version` and `type` are set. */
} rumor_wire_verdict;

/* `out` borrows from `frame` and from `records`. */
rumor_wire_verdict rumor_wire_decode(rumor_span frame, rumor_message *out,
                                     rumor_record records[RUMOR_MAX_RECORDS]);

/* How long a frame takes at so many bytes a second, with what encryption and TCP add to it. */
double rumor_wire_ms(size_t size, uint64_t bandwidth);

static inline uint64_t rumor_width(const rumor_record *record) {
    return record->bandwidth ? record->bandwidth : UINT64_MAX;
}

/* A glance at the type, which says nothing of the rest. */
bool rumor_wire_is(rumor_span frame, rumor_message_type type);

/* True if `text` holds only what host names, IP addresses and ports are made of. */
bool rumor_wire_address_ok(rumor_span text);
/* Takes the first address off a comma-separated list. False once the list is empty. */
bool rumor_next_address(rumor_span *list, char out[RUMOR_MAX_ADDRESS + 1]);
