/* gossip/wire/wire.h: the messages that nodes send each other; docs/protocol.md gives their
 * meaning. Decoding checks every field against its limit, and no claim in a frame makes it
 * allocate. Any thread. */
#pragma once

#include "gossip/wire/fields.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "payloads are little-endian in memory");

enum {
    RUMOR_PROTOCOL_VERSION = 3,
    RUMOR_MAX_FRAME = 256 * 1024,
    RUMOR_MAX_PAYLOAD = 192 * 1024,
    RUMOR_MAX_RECORDS = 256,   /* In one message. */
    RUMOR_MOST_IN_FLIGHT = 64, /* Chunks of one download. */
    RUMOR_MAX_MEMBERS = 8192,
    RUMOR_MAX_NAME = 63,
    RUMOR_MAX_ADDRESS = 159,
    RUMOR_MAX_ADDRESSES = 400, /* One member's, joined by commas. */
    RUMOR_ANCHORS = 2,
    RUMOR_FILE_HASH_BYTES = 32,
    RUMOR_MAX_ABSENCE = 2048,
};

/* The limit on every count and time. Sums of 65,536 of them still fit in 63 bits. */
#define RUMOR_MAX_COUNT (UINT64_C(1) << 46)

/* At equal incarnation, a later state overrides an earlier one. */
typedef enum { RUMOR_ALIVE, RUMOR_SUSPECT, RUMOR_DEAD, RUMOR_LEFT } rumor_member_state;

/* The weights with which a member has ended a job. */
typedef struct {
    uint64_t budget; /* The budget that ended; 0 if there is no result. */
    uint64_t rows;   /* Of the members that made them. */
    uint64_t digest;
} rumor_result;

/* Where a node's weights stand. Nodes with the same `history` hold the same model. */
typedef struct {
    uint64_t lineage;                /* Names their initialisation; 0 if it has no weights. */
    uint64_t round, history, parent; /* `parent` was the history a round earlier. */
    uint64_t rows, samples;          /* Of those who train it now, and all that it has seen. */
    uint64_t waiting;                /* For more members, before the first step. */
    uint64_t ended;                  /* The budget that is spent, or 0. */
} rumor_branch;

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
    uint64_t wait_for;  /* Members that it wants before the first step. */
    uint64_t batch;     /* Samples in one of its steps; 0 if the cluster may choose. */
    uint64_t held_out;  /* Samples on which it scores the model. */
    uint64_t seat;      /* The flags that its seat begins with. */
    uint64_t bandwidth; /* Its cap in bytes a second, or 0. */
    rumor_result result;
    uint64_t dial_out;               /* Nobody can dial it... */
    uint64_t anchors[RUMOR_ANCHORS]; /* ...so it keeps connections open to these members. */
    rumor_span name;
    rumor_span addresses;
} rumor_record;

/* What can be downloaded from a member. */
typedef enum { RUMOR_ITEM_DELTA, RUMOR_ITEM_PLAN, RUMOR_ITEM_STATE } rumor_item_kind;

typedef struct {
    uint64_t kind;            /* A rumor_item_kind. */
    uint64_t history, parent; /* Of its round. */
    uint64_t low, high;       /* A delta is the mean of the members in these places of the round. */
    uint64_t is_new;          /* The member who is asked has only just been admitted to it. */
} rumor_item;

typedef enum { RUMOR_PENDING, RUMOR_READY, RUMOR_NEVER_READY } rumor_availability;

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
    RUMOR_MSG_WANT,
    RUMOR_MSG_CHUNK,
    RUMOR_MSG_STATUS,
    RUMOR_MSG_ANCHOR,
    RUMOR_MSG_BUSY,
    RUMOR_MSG_SWAP,
    RUMOR_MSG_SWAPPED,
    RUMOR_MSG_ASK_SNAPSHOT,
    RUMOR_MSG_SNAPSHOT,
    RUMOR_MSG_ASK_FILE,
    RUMOR_MSG_FILE,
    RUMOR_MSG_TYPES,
} rumor_message_type;

typedef struct {
    uint64_t version;
    uint64_t type; /* A rumor_message_type. */

    /* Every message says how its sender stands. */
    uint64_t job, from, to; /* `to` is 0 for whoever listens at the address. */
    uint64_t relayed;       /* An anchor has passed it on. */
    uint64_t budget;
    rumor_branch branch;
    const rumor_record *records;
    size_t record_count;

    union { /* By its type. VERSION, ANCHOR and BUSY have no body. */
        struct {
            rumor_span dialled;
        } ask_job;
        struct {
            rumor_span description;
        } offer; /* JOB */
        struct {
            uint64_t stamp_ms;
            rumor_span dialled;
        } sync;
        struct {
            uint64_t stamp_ms;
            rumor_span callers_host;
        } synced;
        struct {
            uint64_t stamp_ms;
        } ping;
        struct {
            uint64_t stamp_ms, members_digest;
        } ack;
        struct {
            uint64_t subject, wait_ms;
        } probe;
        struct {
            uint64_t subject, answered;
        } probed;
        struct {
            uint64_t serial;
            rumor_item item;
            uint64_t first, count, again;
        } want;
        struct {
            uint64_t serial, index, item_size;
            rumor_span bytes;
        } chunk;
        struct {
            uint64_t serial, availability;
        } status;
        struct {
            rumor_span summaries;
        } swap; /* And SWAPPED. */
        struct {
            uint64_t first_id;
        } ask_snapshot;
        struct {
            uint64_t next_id;
            rumor_span summaries, absence;
        } snapshot;
        struct {
            rumor_span hash;
            uint64_t offset;
        } ask_file;
        struct {
            uint64_t offset;
            rumor_span bytes;
        } file;
    };
} rumor_message;

/* Returns the size, or 0 if the message does not fit. Always writes this build's version. */
size_t rumor_wire_encode(const rumor_message *message, char *frame, size_t capacity);

typedef enum {
    RUMOR_WIRE_OK,
    RUMOR_WIRE_MALFORMED,
    RUMOR_WIRE_OTHER_VERSION, /* Only `version` and `type` are set. */
} rumor_wire_result;

/* `out` borrows from `frame` and from `records`. */
rumor_wire_result rumor_wire_decode(rumor_span frame, rumor_message *out,
                                    rumor_record records[RUMOR_MAX_RECORDS]);

/* How long a frame takes at so many bytes a second, with what encryption and TCP add to it. */
double rumor_wire_ms(size_t size, uint64_t bandwidth);

static inline uint64_t rumor_width(const rumor_record *record) {
    return record->bandwidth ? record->bandwidth : UINT64_MAX;
}

/* True for the messages that move weights, which take the bulk lane and wait for the cap. */
bool rumor_wire_is_bulk(uint64_t type);

/* A glance at the type, which says nothing of the rest. */
bool rumor_wire_is(rumor_span frame, rumor_message_type type);

/* Takes the first address off a comma-separated list. False once the list is empty. */
bool rumor_next_address(rumor_span *list, char out[RUMOR_MAX_ADDRESS + 1]);
