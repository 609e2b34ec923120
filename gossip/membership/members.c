/* The table of members, and SWIM's rules for merging what others say about them. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "gossip/membership/state.h"

enum {
    SWEEP_MS = 5000,
    /* The departed are kept so that stale news cannot revive them, and the dead also so that they
     * can be dialled after a partition. One side may lose most of the cluster, but any few of the
     * lost are enough to find the rest. */
    KEPT_DEPARTED = 64,
    KEPT_AT_LEAST_MS = 30000,
};

rumor_member *rumor_members_find(const rumor_group *group, uint64_t id) {
    return rumor_table_find(&group->members.table, id);
}

rumor_member *rumor_members_at(const rumor_group *group, size_t index) {
    return rumor_table_at(&group->members.table, index);
}

const rumor_record *rumor_group_find(const rumor_group *group, uint64_t id) {
    const rumor_member *member = rumor_members_find(group, id);
    return member ? &member->record : NULL;
}

const rumor_record *rumor_group_at(const rumor_group *group, size_t index) {
    return &rumor_members_at(group, index)->record;
}

rumor_name rumor_group_name(const rumor_group *group, uint64_t id) {
    rumor_name name = {"a member"};
    const rumor_member *member = rumor_members_find(group, id);
    if (!member)
        return name;
    char address[RUMOR_MAX_ADDRESS + 1];
    rumor_member_address(member, address);
    rumor_span_copy(member->record.name, name.text, sizeof name.text);
    if (*address)
        rumor_text_append(name.text, sizeof name.text, " at %s", address);
    return name;
}

rumor_census rumor_group_census(const rumor_group *group) {
    const rumor_members *members = &group->members;
    return (rumor_census){.known = members->table.count,
                          .live = members->live - members->relays,
                          .ready = members->ready,
                          .changes = members->changes,
                          .table_bytes = members->table.capacity * members->table.item_size};
}

bool rumor_member_is_live(const rumor_member *member) {
    return rumor_record_is_live(&member->record);
}

bool rumor_member_is_responsive(const rumor_group *group, const rumor_member *member) {
    return member->record.state == RUMOR_ALIVE &&
           (!member->record.dial_out || member->caller || rumor_live_anchor(group, member));
}

bool rumor_members_know_me(const rumor_group *group, uint64_t id) {
    const rumor_member *member = rumor_is_quiet(group) ? rumor_members_find(group, id) : NULL;
    return member && member->record.state == RUMOR_ALIVE;
}

rumor_member *rumor_members_pick(rumor_group *group, rumor_member_filter *filter) {
    size_t count = group->members.table.count;
    /* Guessing is uniform and, in a healthy cluster, quick at any size. */
    for (size_t tries = 0; tries < 4 && count; tries++) {
        rumor_member *member = rumor_members_at(group, rumor_random_below(&group->random, count));
        if (filter(group, member))
            return member;
    }
    rumor_member *picked = NULL;
    for (size_t i = 0, matches = 0; i < count; i++)
        if (filter(group, rumor_members_at(group, i)) &&
            rumor_random_below(&group->random, ++matches) == 0)
            picked = rumor_members_at(group, i);
    return picked;
}

size_t rumor_members_pick_many(rumor_group *group, rumor_member_filter *filter, rumor_member **out,
                               size_t count) {
    /* Ids are random, so neighbours in the table are as good as separate draws. */
    size_t total = group->members.table.count, picked = 0;
    size_t start = rumor_random_below(&group->random, total);
    for (size_t i = 0; i < total && picked < count; i++) {
        rumor_member *member = rumor_members_at(group, (start + i) % total);
        if (filter(group, member))
            out[picked++] = member;
    }
    return picked;
}

static uint64_t fingerprint(const rumor_record *record) {
    return rumor_mix(record->id + record->incarnation);
}

uint64_t rumor_members_digest(const rumor_group *group) {
    return group->members.digest ^ fingerprint(&group->self);
}

/* Adds a record to the totals, or with `sign` -1 takes it out. */
static void account(rumor_members *members, const rumor_record *record, int sign) {
    members->changes++;
    if (record->state > RUMOR_SUSPECT)
        return;
    members->digest ^= fingerprint(record);
    members->live += (uint64_t)sign;
    members->relays += record->is_relay ? (uint64_t)sign : 0;
    members->ready += record->lineage ? (uint64_t)sign : 0;
}

/* After a restart the old process may be found dead when the new one is already alive. */
bool rumor_member_has_successor(const rumor_group *group, const rumor_member *member) {
    for (size_t i = 0; i < group->members.table.count; i++) {
        const rumor_member *other = rumor_members_at(group, i);
        if (other->record.site == member->record.site && other->record.state == RUMOR_ALIVE)
            return true;
    }
    return member->record.site == group->self.site;
}

static void report(rumor_group *group, const rumor_member *member) {
    if (member->record.state != RUMOR_ALIVE && rumor_member_has_successor(group, member))
        return;
    char name[RUMOR_MAX_NAME + 1], address[RUMOR_MAX_ADDRESS + 1];
    rumor_span_copy(member->record.name, name, sizeof name);
    rumor_member_address(member, address);
    rumor_notify(group,
                 (rumor_notice){.kind = RUMOR_NOTICE_MEMBER,
                                .id = member->record.id,
                                .name = name,
                                .address = address,
                                .state = (rumor_member_state)member->record.state,
                                .members = rumor_group_census(group).live + !group->self.is_relay});
}

void rumor_members_set_state(rumor_group *group, rumor_member *member, rumor_member_state state) {
    rumor_broadcasts_add(group, member->record.id);
    if (state != RUMOR_SUSPECT) {
        rumor_table_remove(&group->suspicions, member->record.id);
        member->record.accuser = 0;
    }
    if (state == member->record.state)
        return;
    account(&group->members, &member->record, -1);
    member->record.state = state;
    account(&group->members, &member->record, +1);
    member->changed_ms = member->retry_at_ms = group->now_ms;
    member->undialled_probes = 0;
    report(group, member);
}

/* Takes all that the member says about itself, and leaves the rest as it was. */
static bool take_record(rumor_group *group, rumor_member *member, const rumor_record *record) {
    rumor_record copy = *record;
    rumor_span *spans[] = {&copy.name, &copy.addresses, &copy.badge, &copy.signature};
    size_t size = 1;
    for (size_t i = 0; i < RUMOR_COUNT(spans); i++)
        size += spans[i]->size;
    char *strings = malloc(size), *at = strings;
    if (!strings)
        return false;
    for (size_t i = 0; i < RUMOR_COUNT(spans); at += spans[i++]->size) {
        rumor_span_copy(*spans[i], at, spans[i]->size + 1);
        spans[i]->data = at;
    }
    free(member->strings);
    member->strings = strings;

    copy.state = member->record.state;
    copy.round_trip_ms = member->record.round_trip_ms;
    account(&group->members, &member->record, -1);
    member->record = copy;
    account(&group->members, &member->record, +1);
    return true;
}

/* The way to a new member is hardly longer than that through whoever tells of it. */
static uint64_t guess_round_trip_ms(const rumor_group *group, const rumor_inbound *in,
                                    const rumor_record *record) {
    uint64_t to_teller_ms = rumor_round_trip_ms(group, in->message.from);
    if (record->id == in->message.from)
        return rumor_max(record->round_trip_ms, in->origin->round_trip_ms);
    return rumor_min(to_teller_ms + record->round_trip_ms, RUMOR_MAX_ROUND_TRIP_MS);
}

static bool share_invitation(const rumor_record *a, const rumor_record *b) {
    rumor_span name = rumor_badge_name(a->badge);
    return name.size && a->id != b->id && rumor_span_equal(name, rumor_badge_name(b->badge));
}

/* One of them may be what a restart left behind, which will not be heard from again. */
static void mark_twins(rumor_group *group, rumor_member *added) {
    enum { IN_FLIGHT_MS = 2000 };
    uint64_t from_ms = group->now_ms + IN_FLIGHT_MS + added->record.round_trip_ms;
    if (share_invitation(&added->record, &group->self))
        added->twin_from_ms = from_ms;
    for (size_t i = 0; rumor_badge_name(added->record.badge).size && i < group->members.table.count;
         i++) {
        rumor_member *other = rumor_members_at(group, i);
        if (rumor_member_is_live(other) && share_invitation(&added->record, &other->record)) {
            added->twin_from_ms = other->twin_from_ms = from_ms;
            other->is_heard_twin = false;
        }
    }
}

static void hear_twin(rumor_group *group, rumor_member *member) {
    member->twin_from_ms = 0;
    member->is_heard_twin = true;
    bool found = share_invitation(&member->record, &group->self);
    for (size_t i = 0; !found && i < group->members.table.count; i++) {
        const rumor_member *other = rumor_members_at(group, i);
        found = other->is_heard_twin && rumor_member_is_live(other) &&
                share_invitation(&member->record, &other->record);
    }
    if (found)
        rumor_say(group, RUMOR_NOTICE_WARNING,
                  "two nodes use the invitation of %s; rows that both have count twice, and if "
                  "one is a stranger's, revoke that name",
                  rumor_group_name(group, member->record.id).text);
}

static void add_member(rumor_group *group, const rumor_record *record, uint64_t round_trip_ms) {
    rumor_member *member = rumor_table_put(&group->members.table, record->id);
    if (!member) {
        if (rumor_may_warn(group))
            rumor_say(group, RUMOR_NOTICE_WARNING, "no room for more members; the limit is %d",
                      RUMOR_MAX_MEMBERS);
        return;
    }
    member->record.state = RUMOR_LEFT; /* Counts for nothing until it is whole. */
    member->record.round_trip_ms = round_trip_ms;
    rumor_probe_guess(group, round_trip_ms);
    if (!take_record(group, member, record)) {
        rumor_table_remove(&group->members.table, record->id);
        return;
    }
    mark_twins(group, member);
    rumor_members_set_state(group, member, RUMOR_ALIVE);
}

void rumor_members_announce(rumor_group *group) {
    group->self.incarnation = rumor_min(group->self.incarnation + 1, RUMOR_MAX_COUNT);
    group->members.changes++;
    rumor_broadcasts_add(group, group->self.id);
    group->broadcasts.push_at_ms = 0; /* Others may be waiting for just this. */
}

static void refute(rumor_group *group, const rumor_inbound *in, const rumor_record *record) {
    if (record->incarnation < group->self.incarnation ||
        (record->incarnation > group->self.incarnation && !rumor_trust_record(group, in, record)) ||
        record->state == RUMOR_ALIVE)
        return;
    group->self.incarnation = record->incarnation;
    rumor_members_announce(group);
    rumor_probe_lower_health(group);
}

void rumor_members_merge(rumor_group *group, const rumor_inbound *in, const rumor_record *record) {
    if (record->id == group->self.id) {
        refute(group, in, record);
        return;
    }
    rumor_member *member = rumor_members_find(group, record->id);
    if (rumor_group_has_revoked(group,
                                rumor_badge_name((member ? &member->record : record)->badge)))
        return;
    if (!member) {
        if (record->state == RUMOR_ALIVE && !record->has_left &&
            rumor_trust_record(group, in, record))
            add_member(group, record, guess_round_trip_ms(group, in, record));
        return;
    }
    if (record->incarnation < member->record.incarnation)
        return;
    bool newer = record->incarnation > member->record.incarnation;
    if (newer && !(rumor_trust_record(group, in, record) && take_record(group, member, record)))
        return;
    if (newer) /* Whatever was suspected, it was of an earlier incarnation. */
        rumor_table_remove(&group->suspicions, record->id);

    /* An invited member's word that another has left is checked, as news of a death is. */
    bool has_left = member->record.has_left || (record->state == RUMOR_LEFT && !*in->invitee);
    if (record->state == RUMOR_ALIVE || has_left) {
        rumor_member_state state = has_left ? RUMOR_LEFT : RUMOR_ALIVE;
        if (newer || state > member->record.state)
            rumor_members_set_state(group, member, state);
    } else if (rumor_member_is_live(member) && record->state == RUMOR_SUSPECT) {
        rumor_suspicion_accuse(group, member, record->accuser);
    } else if (rumor_member_is_live(member)) {
        rumor_suspicion_hear_of_death(group, member);
    }
}

static void note_route(rumor_member *member, const rumor_inbound *in) {
    if (!in->origin->caller && !member->route)
        member->route = strdup(in->origin->address);
    else if (in->origin->caller && in->message.type == RUMOR_MSG_ANCHOR)
        member->bulk_caller = in->origin->caller;
    else if (in->origin->caller && !rumor_wire_is_bulk(in->message.type))
        member->caller = in->origin->caller;
    if (member->route)
        member->undialled_probes = 0;
}

void rumor_members_heard(rumor_group *group, const rumor_inbound *in) {
    rumor_member *member = rumor_members_find(group, in->message.from);
    bool is_direct = !in->message.relayed && !in->is_public;
    if (is_direct && in->origin->caller)
        rumor_reach_was_called(group);
    if (is_direct && member)
        note_route(member, in);
    if (!in->is_public && member && member->twin_from_ms && group->now_ms > member->twin_from_ms)
        hear_twin(group, member);
    if (!in->is_public)
        rumor_probe_heard(group, in->message.from);
}

static void forget(rumor_group *group, rumor_member *member) {
    free(member->strings);
    free(member->route);
    free(member->summary);
    rumor_table_remove(&group->members.table, member->record.id);
}

/* Those that left go first, since only the dead can come back. */
static rumor_member *most_forgettable(const rumor_group *group) {
    rumor_member *worst = NULL;
    for (size_t i = 0; i < group->members.table.count; i++) {
        rumor_member *member = rumor_members_at(group, i);
        if (rumor_member_is_live(member) || group->now_ms < member->changed_ms + KEPT_AT_LEAST_MS)
            continue;
        if (!worst || member->record.state > worst->record.state ||
            (member->record.state == worst->record.state && member->changed_ms < worst->changed_ms))
            worst = member;
    }
    return worst;
}

void rumor_members_tick(rumor_group *group) {
    rumor_members *members = &group->members;
    if (members->table.count - members->live <= KEPT_DEPARTED ||
        !rumor_due(group, members->sweep_at_ms))
        return;
    members->sweep_at_ms = rumor_after(group, SWEEP_MS);
    rumor_member *member;
    while (members->table.count - members->live > KEPT_DEPARTED &&
           (member = most_forgettable(group)))
        forget(group, member);
}

void rumor_members_clear(rumor_group *group) {
    while (group->members.table.count)
        forget(group, rumor_members_at(group, group->members.table.count - 1));
    rumor_table_clear(&group->members.table);
    rumor_table_clear(&group->suspicions);
    group->members =
        (rumor_members){.table = group->members.table, .changes = group->members.changes};
}
