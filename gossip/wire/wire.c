#include "gossip/wire/wire.h"

#include <stddef.h>
#include <string.h>

#include "base/util.h"

#define ANY UINT64_MAX
#define RECORD(kind, member, most) RUMOR_FIELD(rumor_record, kind, member, most)
#define MESSAGE(kind, member, most) RUMOR_FIELD(rumor_message, kind, member, most)

static const rumor_field record_fields[] = {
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
    RECORD(NUMBER, needs_anchors, 1),
    RECORD(NUMBER, is_relay, 1),
    RECORD(NUMBER, has_left, 1),
    RECORD(COUNT, round_trip_ms, RUMOR_MAX_ROUND_TRIP_MS),
    RECORD(BYTES, badge, RUMOR_MAX_BADGE),
    RECORD(BYTES, signature, RUMOR_SIGNATURE_BYTES),
    {0},
};

static const rumor_field header_fields[] = {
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
    {0},
};

#define ID(member) MESSAGE(NUMBER, member, ANY)
#define AMOUNT(member) MESSAGE(NUMBER, member, RUMOR_MAX_COUNT)
#define UP_TO(member, most) MESSAGE(NUMBER, member, most)
#define ADDRESS(member) MESSAGE(ADDRESSES, member, RUMOR_MAX_ADDRESS)
#define PAYLOAD(member) MESSAGE(BYTES, member, RUMOR_MAX_PAYLOAD)
#define SWAP_BODY                                                                                  \
    { PAYLOAD(swap.summaries), UP_TO(swap.watched_ms, 60000) }
#define ENVELOPE_BODY                                                                              \
    {                                                                                              \
        ID(envelope.serial), MESSAGE(BYTES, envelope.badge, RUMOR_MAX_BADGE),                      \
            MESSAGE(BYTES, envelope.proof, RUMOR_SIGNATURE_BYTES),                                 \
            MESSAGE(BYTES, envelope.contents, RUMOR_MAX_FRAME)                                     \
    }

/* A member's bulk messages have a connection of their own, and wait for its cap on bandwidth. */
typedef enum { CONTROL, BULK } traffic_class;

static const struct {
    traffic_class class;
    rumor_field body[12];
} types[RUMOR_MSG_TYPES] = {
    [RUMOR_MSG_VERSION] = {CONTROL, {{0}}},
    [RUMOR_MSG_ASK_JOB] = {CONTROL, {ADDRESS(ask_job.dialled), UP_TO(ask_job.may_found, 1)}},
    [RUMOR_MSG_JOB] = {CONTROL,
                       {PAYLOAD(offer.description), UP_TO(offer.vacancy, RUMOR_VACANT_FOR_YOU)}},
    [RUMOR_MSG_SYNC] = {CONTROL, {AMOUNT(sync.stamp_ms), ADDRESS(sync.dialled)}},
    [RUMOR_MSG_SYNCED] = {CONTROL, {AMOUNT(synced.stamp_ms), ADDRESS(synced.callers_host)}},
    [RUMOR_MSG_PING] = {CONTROL,
                        {AMOUNT(ping.stamp_ms), ID(ping.revocations_digest),
                         UP_TO(ping.cannot_dial, 1)}},
    [RUMOR_MSG_ACK] = {CONTROL,
                       {AMOUNT(ping.stamp_ms), ID(ping.revocations_digest),
                        ID(ping.members_digest)}},
    [RUMOR_MSG_PROBE] = {CONTROL, {ID(probe.subject), UP_TO(probe.wait_ms, 60000)}},
    [RUMOR_MSG_PROBED] = {CONTROL, {ID(probed.subject), UP_TO(probed.answered, 1)}},
    [RUMOR_MSG_WANT] = {BULK,
                        {AMOUNT(want.serial), UP_TO(want.item.kind, RUMOR_ITEM_STATE),
                         ID(want.item.history), ID(want.item.parent),
                         UP_TO(want.item.low, RUMOR_MAX_MEMBERS),
                         UP_TO(want.item.high, RUMOR_MAX_MEMBERS), UP_TO(want.item.is_new, 1),
                         UP_TO(want.first, UINT32_MAX), UP_TO(want.count, RUMOR_MOST_IN_FLIGHT),
                         UP_TO(want.again, 1),
                         MESSAGE(BYTES, want.digests, sizeof(uint64_t[RUMOR_MOST_IN_FLIGHT]))}},
    [RUMOR_MSG_CHUNK] = {BULK,
                         {AMOUNT(chunk.serial), UP_TO(chunk.index, UINT32_MAX),
                          AMOUNT(chunk.item_size), PAYLOAD(chunk.bytes)}},
    [RUMOR_MSG_STATUS] = {BULK,
                          {AMOUNT(status.serial), UP_TO(status.availability, RUMOR_NEVER_READY)}},
    [RUMOR_MSG_ANCHOR] = {CONTROL, {{0}}},
    [RUMOR_MSG_BUSY] = {BULK, {{0}}},
    [RUMOR_MSG_SWAP] = {CONTROL, SWAP_BODY},
    [RUMOR_MSG_SWAPPED] = {CONTROL, SWAP_BODY},
    [RUMOR_MSG_ASK_SNAPSHOT] = {CONTROL, {ID(ask_snapshot.first_id)}},
    [RUMOR_MSG_SNAPSHOT] = {CONTROL,
                            {ID(snapshot.next_id), PAYLOAD(snapshot.summaries),
                             MESSAGE(BYTES, snapshot.absence, RUMOR_MAX_ABSENCE),
                             UP_TO(snapshot.is_stale, 1)}},
    [RUMOR_MSG_ASK_FILE] = {BULK,
                            {MESSAGE(BYTES, ask_file.hash, RUMOR_FILE_HASH_BYTES),
                             AMOUNT(ask_file.offset)}},
    [RUMOR_MSG_FILE] = {BULK, {AMOUNT(file.offset), PAYLOAD(file.bytes)}},
    [RUMOR_MSG_REVOCATIONS] = {CONTROL,
                               {PAYLOAD(revocations.list), UP_TO(revocations.wants_answer, 1)}},
    [RUMOR_MSG_ENVELOPE] = {CONTROL, ENVELOPE_BODY},
    [RUMOR_MSG_BULK_ENVELOPE] = {BULK, ENVELOPE_BODY},
    [RUMOR_MSG_ASK_STATISTICS] = {CONTROL,
                                  {PAYLOAD(statistics.bytes),
                                   UP_TO(statistics.hops, RUMOR_MAX_HOPS)}},
    [RUMOR_MSG_STATISTICS] = {CONTROL,
                              {PAYLOAD(statistics.bytes), UP_TO(statistics.hops, RUMOR_MAX_HOPS),
                               ID(statistics.author),
                               MESSAGE(BYTES, statistics.name, RUMOR_MAX_NAME)}},
};

/* The headers and acknowledgement of each full packet; those of the last, and the encryption. */
double rumor_wire_ms(size_t size, uint64_t bandwidth) {
    return 1000 * (1.08 * (double)size + 250) / (double)bandwidth;
}

bool rumor_wire_is_bulk(uint64_t type) {
    return type < RUMOR_MSG_TYPES && types[type].class == BULK;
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

enum { PARTS = 5 }; /* [version, type, header, records, body] */

rumor_span rumor_wire_signed_part(const rumor_record *record, char buffer[RUMOR_MAX_RECORD_BYTES]) {
    rumor_record part = *record;
    part.state = part.accuser = part.round_trip_ms = part.signature.size = 0;
    rumor_writer out = {.data = buffer, .capacity = RUMOR_MAX_RECORD_BYTES};
    rumor_fields_write(&out, record_fields, &part);
    return (rumor_span){buffer, out.size};
}

size_t rumor_wire_encode(const rumor_message *message, char *frame, size_t capacity) {
    rumor_writer out = {.data = frame, .capacity = capacity};
    bool bare = message->type == RUMOR_MSG_VERSION;
    rumor_write_array(&out, bare ? 2 : PARTS);
    rumor_write_number(&out, RUMOR_PROTOCOL_VERSION);
    rumor_write_number(&out, message->type);
    if (!bare) {
        rumor_fields_write(&out, header_fields, message);
        rumor_write_array(&out, message->record_count);
        for (size_t i = 0; i < message->record_count; i++)
            rumor_fields_write(&out, record_fields, &message->records[i]);
        rumor_fields_write(&out, types[message->type].body, message);
    }
    return out.failed ? 0 : out.size;
}

static void read_message(rumor_reader *in, rumor_message *out, rumor_record *records) {
    rumor_fields_read(in, header_fields, out);
    out->records = records;
    out->record_count = rumor_read_array(in, RUMOR_MAX_RECORDS);
    for (size_t i = 0; i < out->record_count && !in->failed; i++) {
        rumor_fields_read(in, record_fields, &records[i]);
        in->failed |= records[i].id == 0;
    }
    rumor_fields_read(in, types[out->type].body, out);
}

static rumor_wire_result decode(rumor_span frame, rumor_message *out, rumor_record *records) {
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

rumor_wire_result rumor_wire_decode(rumor_span frame, rumor_message *out,
                                    rumor_record records[RUMOR_MAX_RECORDS]) {
    rumor_wire_result result = decode(frame, out, records);
    return result == RUMOR_WIRE_OK && !out->from ? RUMOR_WIRE_MALFORMED : result;
}

bool rumor_wire_decode_enclosed(rumor_span contents, rumor_message *out,
                                rumor_record records[RUMOR_MAX_RECORDS]) {
    return decode(contents, out, records) == RUMOR_WIRE_OK;
}
