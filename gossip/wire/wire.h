/* gossip/wire/wire.h: the messages that nodes send each other; docs/protocol.md gives their
 * meaning. Decoding checks every field against its limit, and no claim in a frame makes it
 * allocate. Any thread. */
#pragma once

#include "gossip/wire/fields.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "payloads are little-endian in memory");

enum {
    RUMOR_PROTOCOL_VERSION = 4,
    RUMOR_MAX_FRAME = 256 * 1024,
    RUMOR_MAX_PAYLOAD = 192 * 1024,
    RUMOR_MAX_RECORDS = 128, /* In one message. */
    RUMOR_MAX_RECORD_BYTES = 1024,
    RUMOR_MOST_IN_FLIGHT = 64, /* Chunks of one download. */
    RUMOR_MAX_MEMBERS = 8192,
    RUMOR_MAX_NAME = 63,
    RUMOR_MAX_ADDRESS = 159,
    RUMOR_MAX_ADDRESSES = 400, /* One member's, joined by commas. */
    RUMOR_ANCHORS = 2,
    RUMOR_MAX_HOPS = 8, /* Nodes between a founder and a site whose statistics it gathers. */
    RUMOR_FILE_HASH_BYTES = 32,
    RUMOR_MAX_ABSENCE = 2048,
    RUMOR_MAX_BADGE = 167,
    RUMOR_SIGNATURE_BYTES = 64,
    RUMOR_MAX_ROUND_TRIP_MS = 10000,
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
 * others change just `state`, `accuser` and `round_trip_ms`. */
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
    uint64_t needs_anchors;      /* Some members can dial it, and some cannot. */
    uint64_t is_relay;           /* It has no data, and takes no seat. */
    uint64_t has_left;           /* By its own word. */
    uint64_t round_trip_ms;      /* From whoever sends the record; in one's own, the usual one. */
    rumor_span badge, signature; /* Empty in a cluster without a key. */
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

/* What a relay without a job answers. */
typedef enum { RUMOR_NOT_VACANT, RUMOR_VACANT, RUMOR_VACANT_FOR_YOU } rumor_vacancy;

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
    RUMOR_MSG_REVOCATIONS,
    RUMOR_MSG_ENVELOPE,
    RUMOR_MSG_BULK_ENVELOPE,
    RUMOR_MSG_ASK_STATISTICS,
    RUMOR_MSG_STATISTICS,
    RUMOR_MSG_TYPES,
} rumor_message_type;

typedef struct {
    uint64_t version;
    uint64_t type; /* A rumor_message_type. */

    /* Every message says how its sender stands. */
    uint64_t job, from, to; /* `to` is 0 for whoever listens at the address. */
    uint64_t relayed;       /* A listener has passed it on. */
    uint64_t budget;
    rumor_branch branch;
    const rumor_record *records;
    size_t record_count;

    union { /* By its type. VERSION, ANCHOR and BUSY have no body. */
        struct {
            rumor_span dialled;
            uint64_t may_found;
        } ask_job;
        struct {
            rumor_span description;
            uint64_t vacancy; /* A rumor_vacancy. */
        } offer;              /* JOB */
        struct {
            uint64_t stamp_ms;
            rumor_span dialled;
        } sync;
        struct {
            uint64_t stamp_ms;
            rumor_span callers_host;
        } synced;
        struct {
            uint64_t stamp_ms, revocations_digest;
            uint64_t cannot_dial;    /* PING: the sender gets no answer at the recipient's port. */
            uint64_t members_digest; /* ACK */
        } ping;                      /* And ACK. */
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
            rumor_span digests; /* Of the asker's own chunks of a state, or empty. */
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
            uint64_t watched_ms;
        } swap; /* And SWAPPED. */
        struct {
            uint64_t first_id;
        } ask_snapshot;
        struct {
            uint64_t next_id;
            rumor_span summaries, absence;
            uint64_t is_stale;
        } snapshot;
        struct {
            rumor_span hash;
            uint64_t offset;
        } ask_file;
        struct {
            uint64_t offset;
            rumor_span bytes;
        } file;
        struct {
            rumor_span list;
            uint64_t wants_answer;
        } revocations;
        struct {
            uint64_t serial; /* 0 if it is signed, and not sealed. */
            rumor_span badge, proof, contents;
        } envelope; /* And BULK_ENVELOPE. */
        struct {
            rumor_span bytes;
            uint64_t hops, author;
            rumor_span name;
        } statistics; /* And ASK_STATISTICS, which has the first two. */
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

/* The same for the contents of an envelope, which name no sender. */
bool rumor_wire_decode_enclosed(rumor_span contents, rumor_message *out,
                                rumor_record records[RUMOR_MAX_RECORDS]);
/* A record as it travels, with zeros for its signature and for what others change. */
rumor_span rumor_wire_signed_part(const rumor_record *record, char buffer[RUMOR_MAX_RECORD_BYTES]);

/* How long a frame takes at so many bytes a second, with what encryption and TCP add to it. */
double rumor_wire_ms(size_t size, uint64_t bandwidth);

static inline uint64_t rumor_width(const rumor_record *record) {
    return record->bandwidth ? record->bandwidth : UINT64_MAX;
}

/* True for the messages that move weights or files, which take the bulk lane and wait for the cap.
 */
bool rumor_wire_is_bulk(uint64_t type);

/* Takes the first address off a comma-separated list. False once the list is empty. */
bool rumor_next_address(rumor_span *list, char out[RUMOR_MAX_ADDRESS + 1]);
