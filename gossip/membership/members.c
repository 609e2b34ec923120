/* The table of members, and SWIM's rules for merging what others say about them. */
#include <stdlib.h>
#include <string.h>

#include "gossip/core/state.h"

enum {
    SILENT_MS = 5000,
    SWEEP_MS = 5000,
    /* The departed are kept so that stale news cannot revive them, and the dead also so that they
     * can be dialled after a partition. One side may lose most of the cluster, but any few of the
     * lost are enough to find the rest. */
    KEPT_DEPARTED = 64,
    KEPT_AT_LEAST_MS = 30000,
};

rumor_member *rumor_members_find(const rumor_core *core, uint64_t id) {
    return rumor_table_find(&core->members.table, id);
}

rumor_member *rumor_members_at(const rumor_core *core, size_t index) {
    return rumor_table_at(&core->members.table, index);
}

bool rumor_member_is_live(const rumor_member *member) {
    return member->record.state <= RUMOR_SUSPECT;
}

bool rumor_member_is_responsive(const rumor_core *core, const rumor_member *member) {
    return member->record.state == RUMOR_ALIVE && core->now_ms >= member->silent_until_ms &&
           (!member->record.dial_out || member->caller);
}

bool rumor_member_is_kin(const rumor_core *core, const rumor_member *member) {
    return rumor_member_is_responsive(core, member) && member->record.lineage &&
           member->record.lineage == core->lineage.id;
}

bool rumor_member_is_partner(const rumor_core *core, const rumor_member *member) {
    return !member->record.dial_out && rumor_member_is_kin(core, member);
}

rumor_member *rumor_members_pick(rumor_core *core, rumor_member_filter *filter) {
    size_t count = core->members.table.count;
    /* Guessing is uniform and, in a healthy cluster, quick at any size. */
    for (size_t tries = 0; tries < 4 && count; tries++) {
        rumor_member *member = rumor_members_at(core, rumor_random_below(&core->random, count));
        if (filter(core, member))
            return member;
    }
    rumor_member *picked = NULL;
    for (size_t i = 0, matches = 0; i < count; i++)
        if (filter(core, rumor_members_at(core, i)) &&
            rumor_random_below(&core->random, ++matches) == 0)
            picked = rumor_members_at(core, i);
    return picked;
}

size_t rumor_members_pick_many(rumor_core *core, rumor_member_filter *filter, rumor_member **out,
                               size_t count) {
    /* Ids are random, so neighbours in the table are as good as separate draws. */
    size_t total = core->members.table.count, picked = 0;
    size_t start = rumor_random_below(&core->random, total);
    for (size_t i = 0; i < total && picked < count; i++) {
        rumor_member *member = rumor_members_at(core, (start + i) % total);
        if (filter(core, member))
            out[picked++] = member;
    }
    return picked;
}

static uint64_t fingerprint(const rumor_record *record) {
    return rumor_mix(record->id + record->incarnation);
}

uint64_t rumor_members_digest(const rumor_core *core) {
    return core->members.digest ^ fingerprint(&core->self);
}

/* Adds a record to the totals, or with `sign` -1 takes it out. */
static void account(rumor_members *members, const rumor_record *record, int sign) {
    members->changes++;
    if (record->state > RUMOR_SUSPECT)
        return;
    members->digest ^= fingerprint(record);
    members->live += (uint64_t)sign;
    members->waiting += (uint64_t)sign * record->waiting;
    members->done += (uint64_t)sign * record->done;
    if (record->lineage) {
        members->ready += (uint64_t)sign;
        members->ready_rows += (uint64_t)sign * record->rows;
    }
}

/* After a restart the old process may be found dead when the new one is already alive. */
bool rumor_member_has_successor(const rumor_core *core, const rumor_member *member) {
    for (size_t i = 0; i < core->members.table.count; i++) {
        const rumor_member *other = rumor_members_at(core, i);
        if (other->record.site == member->record.site && other->record.state == RUMOR_ALIVE)
            return true;
    }
    return member->record.site == core->self.site;
}

static void report(rumor_core *core, const rumor_member *member) {
    if (member->record.state != RUMOR_ALIVE && rumor_member_has_successor(core, member))
        return;
    char name[RUMOR_MAX_NAME + 1], address[RUMOR_MAX_ADDRESS + 1];
    rumor_span_copy(member->record.name, name, sizeof name);
    rumor_member_address(member, address);
    rumor_notify(core, (rumor_notice){.kind = RUMOR_NOTICE_MEMBER,
                                      .id = member->record.id,
                                      .name = name,
                                      .address = address,
                                      .state = (rumor_member_state)member->record.state,
                                      .members = core->members.live + 1});
}

void rumor_members_set_state(rumor_core *core, rumor_member *member, rumor_member_state state) {
    rumor_news_add(core, member->record.id);
    if (state != RUMOR_SUSPECT) {
        rumor_table_remove(&core->suspicions, member->record.id);
        member->record.accuser = 0;
    }
    if (state == member->record.state)
        return;
    account(&core->members, &member->record, -1);
    member->record.state = state;
    account(&core->members, &member->record, +1);
    member->changed_ms = member->retry_at_ms = core->now_ms;
    report(core, member);
}

/* Takes all that the member says about itself, and leaves its state as it was. */
static bool take_record(rumor_core *core, rumor_member *member, const rumor_record *record) {
    size_t name = record->name.size, addresses = record->addresses.size;
    char *strings = malloc(name + addresses + 1);
    if (!strings)
        return false;
    rumor_span_copy(record->name, strings, name + 1);
    rumor_span_copy(record->addresses, strings + name, addresses + 1);
    free(member->strings);
    member->strings = strings;

    uint64_t state = member->record.state;
    account(&core->members, &member->record, -1);
    member->record = *record;
    member->record.state = state;
    member->record.name.data = strings;
    member->record.addresses.data = strings + name;
    account(&core->members, &member->record, +1);
    return true;
}

static void add_member(rumor_core *core, const rumor_record *record) {
    rumor_member *member = rumor_table_put(&core->members.table, record->id);
    if (!member) {
        if (rumor_may_warn(core))
            rumor_say(core, RUMOR_NOTICE_WARNING, "no room for more members; the limit is %d",
                      RUMOR_MAX_MEMBERS);
        return;
    }
    member->record.state = RUMOR_LEFT; /* Counts for nothing until it is whole. */
    if (take_record(core, member, record)) {
        rumor_members_set_state(core, member, RUMOR_ALIVE);
        rumor_ledger_enrol(core, record);
    } else {
        rumor_table_remove(&core->members.table, record->id);
    }
}

void rumor_members_announce(rumor_core *core) {
    core->self.incarnation = rumor_min(core->self.incarnation + 1, RUMOR_MAX_COUNT);
    core->members.changes++;
    rumor_news_add(core, core->self.id);
    core->news.push_at_ms = 0; /* Others may be waiting for just this. */
}

static void refute(rumor_core *core, const rumor_record *record) {
    if (record->state == RUMOR_ALIVE || record->incarnation < core->self.incarnation)
        return;
    core->self.incarnation = record->incarnation;
    rumor_members_announce(core);
    rumor_probe_strain(core);
}

void rumor_members_merge(rumor_core *core, const rumor_record *record) {
    if (record->id == core->self.id) {
        refute(core, record);
        return;
    }
    rumor_member *member = rumor_members_find(core, record->id);
    if (!member) {
        if (record->state == RUMOR_ALIVE)
            add_member(core, record);
        return;
    }
    if (record->incarnation < member->record.incarnation)
        return;
    bool newer = record->incarnation > member->record.incarnation;
    if (newer && !take_record(core, member, record))
        return;
    if (newer) /* Whatever was suspected, it was of an earlier incarnation. */
        rumor_table_remove(&core->suspicions, record->id);

    if (record->state == RUMOR_ALIVE || record->state == RUMOR_LEFT) {
        if (newer || record->state > member->record.state)
            rumor_members_set_state(core, member, (rumor_member_state)record->state);
    } else if (rumor_member_is_live(member) && record->state == RUMOR_SUSPECT) {
        rumor_suspicion_accuse(core, member, record->accuser);
    } else if (rumor_member_is_live(member)) {
        rumor_suspicion_hear_of_death(core, member);
    }
}

void rumor_members_heard(rumor_core *core, const rumor_inbound *in) {
    if (in->origin->caller)
        rumor_reach_was_called(core);
    rumor_probe_heard(core, in->message.from);
    rumor_member *member = rumor_members_find(core, in->message.from);
    if (!member)
        return;
    member->silent_until_ms = 0;
    member->stride = in->message.stride;
    if (!in->origin->caller && !member->route)
        member->route = strdup(in->origin->address);
    else if (in->origin->caller && in->message.type < RUMOR_MSG_OFFER) /* On the control lane. */
        member->caller = in->origin->caller;
}

void rumor_members_went_silent(rumor_core *core, uint64_t id) {
    rumor_member *member = rumor_members_find(core, id);
    if (member)
        member->silent_until_ms = core->now_ms + SILENT_MS;
}

static void forget(rumor_core *core, rumor_member *member) {
    free(member->strings);
    free(member->route);
    free(member->summary);
    rumor_table_remove(&core->members.table, member->record.id);
}

/* Those that left go first, since only the dead can come back. */
static rumor_member *most_forgettable(const rumor_core *core) {
    rumor_member *worst = NULL;
    for (size_t i = 0; i < core->members.table.count; i++) {
        rumor_member *member = rumor_members_at(core, i);
        if (rumor_member_is_live(member) || core->now_ms < member->changed_ms + KEPT_AT_LEAST_MS)
            continue;
        if (!worst || member->record.state > worst->record.state ||
            (member->record.state == worst->record.state && member->changed_ms < worst->changed_ms))
            worst = member;
    }
    return worst;
}

void rumor_members_tick(rumor_core *core) {
    rumor_members *members = &core->members;
    if (members->table.count - members->live <= KEPT_DEPARTED ||
        !rumor_due(core, members->sweep_at_ms))
        return;
    members->sweep_at_ms = rumor_after(core, SWEEP_MS);
    rumor_member *member;
    while (members->table.count - members->live > KEPT_DEPARTED &&
           (member = most_forgettable(core)))
        forget(core, member);
}

void rumor_members_free(rumor_core *core) {
    while (core->members.table.count)
        forget(core, rumor_members_at(core, core->members.table.count - 1));
    rumor_table_clear(&core->members.table);
}
