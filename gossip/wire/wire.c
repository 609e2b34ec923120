#include "gossip/wire/wire.h"

#include <stddef.h>
#include <string.h>

#include "base/util.h"
#include "gossip/wire/summary.h"

/* One table per structure drives both directions, so the two cannot drift apart. */
typedef struct {
    enum {
        END,
        NUMBER,    /* uint64_t */
        COUNT,     /* The same, but one past its limit is sent as the limit. */
        REAL,      /* double, as the bits of a float */
        BYTES,     /* rumor_span */
        ADDRESSES, /* rumor_span */
        TEXT,      /* char[most + 1] */
    } kind;
    size_t offset;
    uint64_t most;
} field;

#define ANY UINT64_MAX
#define RECORD(kind, member, most)                                                                 \
    { kind, offsetof(rumor_record, member), most }
#define MESSAGE(kind, member, most)                                                                \
    { kind, offsetof(rumor_message, member), most }
#define SUMMARY(kind, member, most)                                                                \
    { kind, offsetof(rumor_dated_summary, member), most }

static const field record_fields[] = {
    RECORD(NUMBER, id, ANY),
    RECORD(NUMBER, incarnation, RUMOR_MAX_COUNT),
    RECORD(NUMBER, state, RUMOR_LEFT),
    RECORD(NUMBER, accuser, ANY),
    RECORD(NUMBER, site, ANY),
    RECORD(NUMBER, rows, RUMOR_MAX_COUNT),
    RECORD(NUMBER, lineage, ANY),
    RECORD(COUNT, wait_for, RUMOR_MAX_COUNT),
    RECORD(COUNT, batch, RUMOR_MAX_COUNT),
    RECORD(COUNT, held_out, RUMOR_MAX_COUNT),
    RECORD(NUMBER, seat, UINT8_MAX),
    RECORD(NUMBER, bandwidth, RUMOR_MAX_COUNT),
    RECORD(NUMBER, result.budget, RUMOR_MAX_COUNT),
    RECORD(COUNT, result.rows, RUMOR_MAX_COUNT),
    RECORD(NUMBER, result.digest, ANY),
    RECORD(NUMBER, dial_out, 1),
    RECORD(NUMBER, anchors[0], ANY),
    RECORD(NUMBER, anchors[1], ANY),
    RECORD(BYTES, name, RUMOR_MAX_NAME),
    RECORD(ADDRESSES, addresses, RUMOR_MAX_ADDRESSES),
    {END, 0, 0},
};

static const field header_fields[] = {
    MESSAGE(NUMBER, job, ANY),
    MESSAGE(NUMBER, from, ANY),
    MESSAGE(NUMBER, to, ANY),
    MESSAGE(NUMBER, relayed, 1),
    MESSAGE(NUMBER, budget, RUMOR_MAX_COUNT),
    MESSAGE(NUMBER, branch.lineage, ANY),
    MESSAGE(COUNT, branch.round, RUMOR_MAX_COUNT),
    MESSAGE(NUMBER, branch.history, ANY),
    MESSAGE(NUMBER, branch.parent, ANY),
    MESSAGE(COUNT, branch.rows, RUMOR_MAX_COUNT),
    MESSAGE(COUNT, branch.samples, RUMOR_MAX_COUNT),
    MESSAGE(NUMBER, branch.waiting, 1),
    MESSAGE(NUMBER, branch.ended, RUMOR_MAX_COUNT),
    {END, 0, 0},
};

static const field summary_fields[] = {
    SUMMARY(NUMBER, id, ANY),
    SUMMARY(COUNT, serial, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, age_ms, RUMOR_MAX_COUNT),
    SUMMARY(TEXT, summary.device, RUMOR_MAX_DEVICE),
    SUMMARY(NUMBER, summary.phase, RUMOR_PHASE_STRANDED),
    SUMMARY(COUNT, summary.step, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.samples, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.members, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.exchanges, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.cluster_samples, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.bytes_sent, INT64_MAX),
    SUMMARY(COUNT, summary.bytes_received, INT64_MAX),
    SUMMARY(NUMBER, summary.agreement, RUMOR_AGREEMENT_POOR),
    SUMMARY(REAL, summary.samples_per_s, UINT32_MAX),
    SUMMARY(REAL, summary.loss, UINT32_MAX),
    SUMMARY(REAL, summary.lr, UINT32_MAX),
    SUMMARY(REAL, summary.eval_loss, UINT32_MAX),
    SUMMARY(REAL, summary.accuracy, UINT32_MAX),
    SUMMARY(REAL, summary.rmse, UINT32_MAX),
    SUMMARY(REAL, summary.eval_age_s, UINT32_MAX),
    SUMMARY(REAL, summary.progress, UINT32_MAX),
    SUMMARY(REAL, summary.seconds_left, UINT32_MAX),
    SUMMARY(REAL, summary.disagreement, UINT32_MAX),
    {END, 0, 0},
};

#define STAMP MESSAGE(NUMBER, stamp_ms, RUMOR_MAX_COUNT)
#define DIGEST MESSAGE(NUMBER, digest, ANY)
#define SUBJECT MESSAGE(NUMBER, subject, ANY)
#define SERIAL MESSAGE(NUMBER, serial, RUMOR_MAX_COUNT)
#define CHUNK MESSAGE(NUMBER, chunk, UINT32_MAX)
#define OFFSET MESSAGE(NUMBER, offset, RUMOR_MAX_COUNT)
#define ADDRESS MESSAGE(ADDRESSES, address, RUMOR_MAX_ADDRESS)
#define PAYLOAD MESSAGE(BYTES, payload, RUMOR_MAX_PAYLOAD)

static const field body_fields[RUMOR_MSG_TYPES][12] = {
    [RUMOR_MSG_ASK_JOB] = {ADDRESS},
    [RUMOR_MSG_JOB] = {PAYLOAD},
    [RUMOR_MSG_SYNC] = {STAMP, ADDRESS},
    [RUMOR_MSG_SYNCED] = {STAMP, ADDRESS},
    [RUMOR_MSG_PING] = {STAMP},
    [RUMOR_MSG_ACK] = {STAMP, DIGEST},
    [RUMOR_MSG_PROBE] = {SUBJECT, MESSAGE(NUMBER, wait_ms, 60000)},
    [RUMOR_MSG_PROBED] = {SUBJECT, MESSAGE(NUMBER, answered, 1)},
    [RUMOR_MSG_WANT] = {SERIAL, MESSAGE(NUMBER, item.kind, RUMOR_ITEM_STATE),
                        MESSAGE(NUMBER, item.history, ANY), MESSAGE(NUMBER, item.parent, ANY),
                        MESSAGE(NUMBER, item.low, RUMOR_MAX_MEMBERS),
                        MESSAGE(NUMBER, item.high, RUMOR_MAX_MEMBERS),
                        MESSAGE(NUMBER, item.is_new, 1), CHUNK,
                        MESSAGE(NUMBER, count, RUMOR_MOST_IN_FLIGHT), MESSAGE(NUMBER, again, 1)},
    [RUMOR_MSG_CHUNK] = {SERIAL, CHUNK, MESSAGE(NUMBER, size, RUMOR_MAX_COUNT), PAYLOAD},
    [RUMOR_MSG_STATUS] = {SERIAL, MESSAGE(NUMBER, availability, RUMOR_NEVER_READY)},
    [RUMOR_MSG_SWAP] = {PAYLOAD},
    [RUMOR_MSG_SWAPPED] = {PAYLOAD},
    [RUMOR_MSG_ASK_PICTURE] = {SUBJECT},
    [RUMOR_MSG_PICTURE] = {SUBJECT, PAYLOAD, MESSAGE(BYTES, absence, sizeof(rumor_absence))},
    [RUMOR_MSG_ASK_FILE] = {MESSAGE(BYTES, hash, RUMOR_FILE_HASH_BYTES), OFFSET},
    [RUMOR_MSG_FILE] = {OFFSET, PAYLOAD},
};

/* The headers and acknowledgement of each full packet; those of the last, and the encryption. */
double rumor_wire_ms(size_t size, uint64_t bandwidth) {
    return 1000 * (1.08 * (double)size + 250) / (double)bandwidth;
}

bool rumor_wire_is_bulk(uint64_t type) {
    return type == RUMOR_MSG_WANT || type == RUMOR_MSG_CHUNK || type == RUMOR_MSG_STATUS;
}

bool rumor_wire_address_ok(rumor_span text) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        if (!letter && !(c >= '0' && c <= '9') && !(c && strchr(".:-_[]%,", c)))
            return false;
    }
    return true;
}

bool rumor_next_address(rumor_span *list, char out[RUMOR_MAX_ADDRESS + 1]) {
    if (!list->size)
        return false;
    const char *comma = memchr(list->data, ',', list->size);
    size_t length = comma ? (size_t)(comma - list->data) : list->size;
    rumor_span_copy((rumor_span){list->data, length}, out, RUMOR_MAX_ADDRESS + 1);
    size_t used = comma ? length + 1 : length;
    *list = (rumor_span){list->data + used, list->size - used};
    return true;
}

typedef union {
    float real;
    uint32_t bits;
} float_bits;

static size_t count_fields(const field *fields) {
    size_t count = 0;
    while (fields[count].kind != END)
        count++;
    return count;
}

static void write_fields(rumor_writer *out, const field *fields, const void *object) {
    rumor_write_array(out, count_fields(fields));
    for (const field *f = fields; f->kind != END; f++) {
        const void *value = (const char *)object + f->offset;
        if (f->kind == NUMBER)
            rumor_write_number(out, *(const uint64_t *)value);
        else if (f->kind == COUNT)
            rumor_write_number(out, rumor_min(*(const uint64_t *)value, f->most));
        else if (f->kind == REAL)
            rumor_write_number(out, (float_bits){.real = (float)*(const double *)value}.bits);
        else if (f->kind == TEXT)
            rumor_write_bytes(out, (rumor_span){value, strnlen(value, f->most)});
        else
            rumor_write_bytes(out, *(const rumor_span *)value);
    }
}

static void read_fields(rumor_reader *in, const field *fields, void *object) {
    size_t count = count_fields(fields);
    in->failed |= rumor_read_array(in, count) != count;
    for (const field *f = fields; f->kind != END; f++) {
        void *value = (char *)object + f->offset;
        if (f->kind == NUMBER || f->kind == COUNT)
            *(uint64_t *)value = rumor_read_number(in, f->most);
        else if (f->kind == REAL)
            *(double *)value = (float_bits){.bits = (uint32_t)rumor_read_number(in, f->most)}.real;
        else if (f->kind == TEXT)
            rumor_span_copy(rumor_read_bytes(in, f->most), value, f->most + 1);
        else
            *(rumor_span *)value = rumor_read_bytes(in, f->most);
        if (f->kind == ADDRESSES)
            in->failed |= !rumor_wire_address_ok(*(rumor_span *)value);
    }
}

void rumor_wire_write_summary(rumor_writer *out, const rumor_dated_summary *dated) {
    write_fields(out, summary_fields, dated);
}

bool rumor_wire_read_summary(rumor_reader *in, rumor_dated_summary *out) {
    if (in->offset == in->input.size)
        return false;
    read_fields(in, summary_fields, out);
    return !in->failed;
}

enum { PARTS = 5 }; /* [version, type, header, records, body] */

bool rumor_wire_is(rumor_span frame, rumor_message_type type) {
    rumor_reader in;
    rumor_reader_open(&in, frame);
    bool matches = rumor_read_array(&in, PARTS) == PARTS &&
                   rumor_read_number(&in, ANY) == RUMOR_PROTOCOL_VERSION &&
                   rumor_read_number(&in, ANY) == type;
    rumor_reader_close(&in);
    return matches;
}

size_t rumor_wire_encode(const rumor_message *message, char *frame, size_t capacity) {
    rumor_writer out = {.data = frame, .capacity = capacity};
    bool bare = message->type == RUMOR_MSG_VERSION;
    rumor_write_array(&out, bare ? 2 : PARTS);
    rumor_write_number(&out, RUMOR_PROTOCOL_VERSION);
    rumor_write_number(&out, message->type);
    if (!bare) {
        write_fields(&out, header_fields, message);
        rumor_write_array(&out, message->record_count);
        for (size_t i = 0; i < message->record_count; i++)
            write_fields(&out, record_fields, &message->records[i]);
        write_fields(&out, body_fields[message->type], message);
    }
    return out.failed ? 0 : out.size;
}

static void read_message(rumor_reader *in, rumor_message *out, rumor_record *records) {
    read_fields(in, header_fields, out);
    out->records = records;
    out->record_count = rumor_read_array(in, RUMOR_MAX_RECORDS);
    for (size_t i = 0; i < out->record_count && !in->failed; i++) {
        read_fields(in, record_fields, &records[i]);
        in->failed |= records[i].id == 0;
    }
    read_fields(in, body_fields[out->type], out);
    in->failed |= out->from == 0;
}

rumor_wire_verdict rumor_wire_decode(rumor_span frame, rumor_message *out,
                                     rumor_record records[RUMOR_MAX_RECORDS]) {
    *out = (rumor_message){0};
    rumor_reader in;
    rumor_reader_open(&in, frame);
    size_t parts = rumor_read_array(&in, UINT16_MAX);
    out->version = rumor_read_number(&in, UINT32_MAX);
    out->type = rumor_read_number(&in, UINT32_MAX);
    bool other_version = !in.failed && parts >= 2 && out->version != RUMOR_PROTOCOL_VERSION;
    in.failed |= other_version || parts != PARTS || out->type == RUMOR_MSG_VERSION ||
                 out->type >= RUMOR_MSG_TYPES;
    if (!in.failed)
        read_message(&in, out, records);
    if (rumor_reader_close(&in))
        return RUMOR_WIRE_OK;
    return other_version ? RUMOR_WIRE_OTHER_VERSION : RUMOR_WIRE_MALFORMED;
}
