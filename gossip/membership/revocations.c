/* The names that the owner has put out. The set only grows, and each entry bears the owner's
 * signature, so anyone may pass it on. Every ping and ack has the set's digest, so two members
 * whose sets differ notice it whenever they meet, however long they were apart. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gossip/membership/state.h"
#include "gossip/wire/digest.h"

enum { FANOUT = 6, REPAIR_MS = 1000 };

typedef struct {
    uint64_t key; /* The name's digest. */
    rumor_revocation revocation;
} entry;

rumor_revocations rumor_revocations_empty(void) {
    return (rumor_revocations){
        .table = {.item_size = sizeof(entry), .limit = RUMOR_MAX_REVOCATIONS}};
}

static const entry *find(const rumor_group *group, rumor_span name) {
    const rumor_table *table = &group->revocations.table;
    return table->count && name.size ? rumor_table_find(table, rumor_digest(name.data, name.size))
                                     : NULL;
}

bool rumor_group_has_revoked(const rumor_group *group, rumor_span name) {
    return find(group, name) != NULL;
}

bool rumor_group_is_revoked(const rumor_group *group) {
    return rumor_group_has_revoked(group, rumor_badge_name(group->self.badge));
}

rumor_span rumor_group_revocations(const rumor_group *group) {
    const rumor_table *table = &group->revocations.table;
    rumor_revocation *all = table->count ? malloc(table->count * sizeof *all) : NULL;
    for (size_t i = 0; all && i < table->count; i++)
        all[i] = ((const entry *)rumor_table_at(table, i))->revocation;
    return (rumor_span){(const char *)all, all ? table->count * sizeof *all : 0};
}

static rumor_message message_of(const rumor_revocation *revocation) {
    return (rumor_message){.type = RUMOR_MSG_REVOCATIONS,
                           .revocations.list = {(const char *)revocation, sizeof *revocation}};
}

static void reply_with_all(rumor_group *group, const rumor_inbound *in, bool wants_answer) {
    rumor_span all = rumor_group_revocations(group);
    rumor_reply(group, in,
                (rumor_message){.type = RUMOR_MSG_REVOCATIONS, .revocations = {all, wants_answer}});
    free((char *)all.data);
}

static void put_out(rumor_group *group, const rumor_revocation *revocation) {
    for (size_t i = 0; i < group->members.table.count; i++) {
        rumor_member *member = rumor_members_at(group, i);
        if (!rumor_span_equal(rumor_badge_name(member->record.badge),
                              rumor_span_of(revocation->name)))
            continue;
        if (rumor_member_is_live(member))
            rumor_send(group, member, message_of(revocation));
        member->record.result = (rumor_result){0}; /* Or it would count as one that finished. */
        rumor_members_set_state(group, member, RUMOR_LEFT);
    }
}

static void announce(rumor_group *group, const rumor_revocation *revocation) {
    char text[RUMOR_MAX_NAME + 64];
    snprintf(text, sizeof text, "%s is revoked", revocation->name);
    rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_INFO,
                                       .deed = RUMOR_DEED_REVOKED,
                                       .name = revocation->name,
                                       .text = text});
}

/* False if it is forged. */
static bool take(rumor_group *group, const rumor_revocation *revocation, bool is_news) {
    rumor_revocations *set = &group->revocations;
    rumor_span name = {revocation->name, strnlen(revocation->name, RUMOR_MAX_NAME)};
    if (find(group, name))
        return true;
    if (!rumor_revocation_is_genuine(&group->trust->identity, revocation))
        return false;
    entry *added = rumor_table_put(&set->table, rumor_digest(name.data, name.size));
    if (!added) {
        if (rumor_may_warn(group))
            rumor_say(group, RUMOR_NOTICE_WARNING,
                      "no room to revoke %s: the limit is %d, so the cluster needs a new key",
                      revocation->name, RUMOR_MAX_REVOCATIONS);
        return true;
    }
    added->revocation = *revocation;
    set->digest ^= (uint32_t)added->key;
    group->members.changes++;
    rumor_stir(group);
    if (is_news)
        announce(group, revocation);
    put_out(group, revocation);
    if (rumor_span_equal(name, rumor_badge_name(group->self.badge)))
        rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_PUT_OUT, .name = revocation->name});
    return true;
}

/* `in` is NULL for those that did not come from a peer. */
static void take_all(rumor_group *group, rumor_span list, const rumor_inbound *in, bool is_news) {
    size_t before = group->revocations.table.count;
    rumor_revocation revocation;
    for (size_t at = 0; group->trust && at + sizeof revocation <= list.size;
         at += sizeof revocation) {
        memcpy(&revocation, list.data + at, sizeof revocation);
        if (!take(group, &revocation, is_news) && in) {
            rumor_warn_forged(
                group, RUMOR_FORGED_REVOCATION, in,
                (rumor_span){revocation.name, strnlen(revocation.name, RUMOR_MAX_NAME)});
            break; /* Each check takes time. */
        }
    }
    if (group->revocations.table.count == before)
        return;
    rumor_member *peers[FANOUT];
    size_t count = rumor_members_pick_many(group, rumor_member_is_responsive, peers, FANOUT);
    rumor_span all = rumor_group_revocations(group);
    for (size_t i = 0; i < count; i++)
        rumor_send(group, peers[i],
                   (rumor_message){.type = RUMOR_MSG_REVOCATIONS, .revocations.list = all});
    free((char *)all.data);
}

void rumor_group_revoke(rumor_group *group, rumor_span list, bool is_news) {
    take_all(group, list, NULL, is_news);
}

void rumor_revocations_on_list(rumor_group *group, const rumor_inbound *in) {
    take_all(group, in->message.revocations.list, in, true);
    if (in->message.revocations.wants_answer)
        reply_with_all(group, in, false);
}

void rumor_revocations_compare(rumor_group *group, const rumor_inbound *in, uint64_t digest) {
    rumor_revocations *set = &group->revocations;
    if (digest == set->digest || group->now_ms < set->repair_at_ms)
        return;
    set->repair_at_ms = group->now_ms + REPAIR_MS;
    reply_with_all(group, in, true);
}

bool rumor_revocations_turn_away(rumor_group *group, const rumor_inbound *in) {
    const entry *found = find(group, rumor_span_of(in->invitee));
    if (!found)
        return false;
    if (in->message.type != RUMOR_MSG_REVOCATIONS && in->message.type != RUMOR_MSG_CHUNK)
        rumor_reply(group, in, message_of(&found->revocation));
    if (!rumor_members_find(group, in->message.from) && rumor_may_warn(group))
        rumor_say(group, RUMOR_NOTICE_WARNING, "turned away %s, which is revoked",
                  rumor_sender_name(group, in).text);
    return true;
}
