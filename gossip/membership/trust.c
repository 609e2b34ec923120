/* Who a message is from. In a cluster with a key, each goes out in an envelope, and nothing that
 * comes in is believed before its envelope has been opened. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gossip/membership/state.h"
#include "gossip/wire/digest.h"

enum {
    FORGERY_EVERY_MS = 10000, /* For each kind. */
    READER_EVERY_MS = 60000,  /* For each reader and thing read. */
};

/* A member or a visitor. */
typedef struct {
    rumor_span badge;
    rumor_box_key *key;
} party;

static party find_party(rumor_group *group, uint64_t id) {
    rumor_member *member = rumor_members_find(group, id);
    if (member)
        return (party){member->record.badge, &member->key};
    for (size_t i = 0; id && i < RUMOR_VISITORS; i++) {
        struct rumor_visitor_entry *visitor = &group->trust->visitors[i];
        if (visitor->id == id) {
            visitor->heard_ms = group->now_ms;
            return (party){{visitor->badge, visitor->badge_size}, &visitor->key};
        }
    }
    return (party){0};
}

static party add_visitor(rumor_group *group, uint64_t id, rumor_span badge) {
    struct rumor_visitor_entry *oldest = group->trust->visitors;
    for (size_t i = 1; i < RUMOR_VISITORS; i++)
        if (group->trust->visitors[i].heard_ms < oldest->heard_ms)
            oldest = &group->trust->visitors[i];
    *oldest =
        (struct rumor_visitor_entry){.id = id, .heard_ms = group->now_ms, .badge_size = badge.size};
    memcpy(oldest->badge, badge.data, badge.size);
    return (party){{oldest->badge, badge.size}, &oldest->key};
}

size_t rumor_trust_close(rumor_group *group, const rumor_message *message,
                         char frame[RUMOR_MAX_FRAME]) {
    rumor_trust *trust = group->trust;
    if (!trust || message->type == RUMOR_MSG_VERSION)
        return rumor_wire_encode(message, frame, RUMOR_MAX_FRAME);
    party recipient = find_party(group, message->to);
    bool is_revoked = rumor_group_has_revoked(group, rumor_badge_name(recipient.badge));
    if (message->to && (!recipient.key || (is_revoked && message->type != RUMOR_MSG_REVOCATIONS) ||
                        !rumor_box_key_make(recipient.key, &trust->identity, recipient.badge)))
        return 0;
    rumor_sealing sealing = {recipient.key, ++trust->serial,
                             !rumor_members_know_me(group, message->to)};
    return rumor_envelope_close(&trust->identity, sealing, *message, frame);
}

bool rumor_trust_open(rumor_group *group, rumor_inbound *in,
                      rumor_record records[RUMOR_MAX_RECORDS]) {
    rumor_trust *trust = group->trust;
    rumor_message *message = &in->message;
    if (rumor_is_envelope(message) != (trust != NULL)) {
        rumor_warn_malformed(group, in->origin);
        return false;
    }
    if (!trust)
        return true;
    party sender = find_party(group, message->from);
    rumor_span shown = message->envelope.badge;
    if (!sender.key && !shown.size) /* It takes itself for known, and will find out. */
        return false;
    if (!sender.key && rumor_badge_is_sound(&trust->identity, shown, message->from))
        sender = add_visitor(group, message->from, shown);
    in->is_public = !message->envelope.serial;
    if (sender.key && rumor_envelope_open(&trust->identity, sender.badge, sender.key, message,
                                          trust->opened, records)) {
        rumor_span_copy(rumor_badge_name(sender.badge), in->invitee, sizeof in->invitee);
        return true;
    }
    rumor_warn_forged(group, RUMOR_FORGED_MESSAGE, in,
                      rumor_badge_name(sender.key ? sender.badge : shown));
    return false;
}

rumor_name rumor_sender_name(const rumor_group *group, const rumor_inbound *in) {
    rumor_name name = {""};
    rumor_text_append(name.text, sizeof name.text, "%s at %s",
                      *in->invitee   ? in->invitee
                      : group->trust ? "a holder of the key"
                                     : "a visitor",
                      in->origin->address);
    return rumor_members_find(group, in->message.from) ? rumor_group_name(group, in->message.from)
                                                       : name;
}

void rumor_warn_forged(rumor_group *group, rumor_forgery kind, const rumor_inbound *in,
                       rumor_span name) {
    static const char *const things[] = {"a message under the name", "a record under the name",
                                         "a delta under the name", "a revocation of"};
    if (group->now_ms < group->trust->forgery_at_ms[kind])
        return;
    group->trust->forgery_at_ms[kind] = group->now_ms + FORGERY_EVERY_MS;
    if (!name.size)
        name = rumor_span_of("of a holder of the key");
    rumor_say(group, RUMOR_NOTICE_WARNING, "rejected %s %.*s, which is forged; it came from %s",
              things[kind], (int)name.size, name.data,
              kind == RUMOR_FORGED_MESSAGE ? in->origin->address
                                           : rumor_sender_name(group, in).text);
}

/* ---- Signatures ---- */

rumor_record rumor_trust_own_record(rumor_group *group) {
    rumor_trust *trust = group->trust;
    rumor_record record = group->self;
    record.round_trip_ms = (uint64_t)group->probe.round_trip_ms;
    if (!trust)
        return record;
    char buffer[RUMOR_MAX_RECORD_BYTES];
    rumor_span part = rumor_wire_signed_part(&record, buffer);
    uint64_t digest = rumor_digest(part.data, part.size);
    if (digest != trust->signed_digest)
        rumor_record_sign(&trust->identity, &record, trust->signature);
    trust->signed_digest = digest;
    record.signature = (rumor_span){trust->signature, sizeof trust->signature};
    return record;
}

bool rumor_trust_record(rumor_group *group, const rumor_inbound *in, const rumor_record *record) {
    if (!group->trust || rumor_record_is_genuine(&group->trust->identity, record))
        return true;
    rumor_warn_forged(group, RUMOR_FORGED_RECORD, in, record->name);
    return false;
}

const rumor_identity *rumor_group_identity(const rumor_group *group) {
    return group->trust ? &group->trust->identity : NULL;
}

/* ---- Readers ---- */

void rumor_note_reader(rumor_group *group, const rumor_inbound *in, rumor_deed deed) {
    const char *address = in->message.relayed ? "" : in->origin->address;
    uint64_t reader = rumor_mix(rumor_digest(in->invitee, strlen(in->invitee)) + deed) ^
                      rumor_digest(address, strlen(address));
    struct rumor_reading *oldest = group->readings;
    for (struct rumor_reading *r = oldest; r < group->readings + RUMOR_VISITORS; r++) {
        if (r->reader == reader && group->now_ms < r->until_ms)
            return;
        oldest = r->until_ms < oldest->until_ms ? r : oldest;
    }
    *oldest = (struct rumor_reading){reader, group->now_ms + READER_EVERY_MS};
    char text[sizeof(rumor_name) + 32];
    snprintf(text, sizeof text, "%s reads this node's %s", rumor_sender_name(group, in).text,
             deed == RUMOR_DEED_READ_STATUS ? "status" : "files");
    rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_INFO,
                                       .deed = deed,
                                       .name = in->invitee,
                                       .address = address,
                                       .text = text});
}
