/* Every node's summary reaches every other, so that any one member can show the whole cluster.
 *
 * About once a second a node and a random member swap a fixed number of the summaries that they
 * hold. So the cost to a node is the same in any cluster, and it is freshness that gives way.
 * That is most of the control traffic, so it slows down while nobody looks at any member. */
#include <stdlib.h>
#include <string.h>

#include "gossip/membership/state.h"

enum {
    SWAP_MS = 1000,
    PER_SWAP = 32,
    QUIET_SWAP_MS = 10000, /* For each summary in a swap. */
    WATCH_MS = 30000,      /* After someone has looked. */
    NEW_PHASE_MS = 5000,
};

static bool is_fresh(const rumor_group *group) {
    return group->now_ms < group->summaries.watched_until_ms;
}

static void keep_fresh(rumor_group *group, uint64_t duration_ms) {
    group->summaries.watched_until_ms =
        rumor_max(group->summaries.watched_until_ms, group->now_ms + duration_ms);
}

void rumor_group_watch(rumor_group *group) {
    keep_fresh(group, WATCH_MS);
}

void rumor_summaries_on_new_phase(rumor_group *group) {
    keep_fresh(group, NEW_PHASE_MS);
}

rumor_absence *rumor_group_absence(rumor_group *group) {
    return &group->absence;
}

void rumor_group_publish(rumor_group *group, const rumor_summary *summary) {
    if (group->summaries.published &&
        strcmp(summary->device, group->summaries.own.dated.summary.device) != 0)
        group->summaries.swap_at_ms = 0; /* That is news, which a short job must hear too. */
    group->summaries.own.dated.summary = *summary;
    group->summaries.own.held_since_ms = group->now_ms;
    group->summaries.published = true;
}

static rumor_dated_summary aged(const rumor_group *group, const rumor_held_summary *held) {
    rumor_dated_summary dated = held->dated;
    if (held->held_since_ms) /* Or it was published before the group had heard the time. */
        dated.age_ms += group->now_ms - held->held_since_ms;
    return dated;
}

/* What the group knows is filled in afresh, so it stays current through a long step. */
static rumor_dated_summary own_summary(rumor_group *group) {
    const rumor_live_figures *live = &group->figures;
    rumor_dated_summary *own = &group->summaries.own.dated;
    own->id = group->self.id;
    own->serial++;
    own->summary.phase = live->phase;
    own->summary.members = rumor_group_census(group).live + !group->self.is_relay;
    own->summary.exchanges = live->exchanges;
    own->summary.cluster_samples = live->cluster_samples;
    own->summary.disagreement = live->disagreement;
    return aged(group, &group->summaries.own);
}

static void write_own(rumor_group *group, rumor_writer *out) {
    if (!group->summaries.published)
        return;
    rumor_dated_summary dated = own_summary(group);
    rumor_wire_write_summary(out, &dated);
}

static void write_held(const rumor_group *group, const rumor_member *member, rumor_writer *out) {
    if (!member->summary)
        return;
    rumor_dated_summary dated = aged(group, member->summary);
    rumor_wire_write_summary(out, &dated);
}

/* The last words of the departed have had time to spread. */
static bool is_worth_passing_on(const rumor_group *group, const rumor_member *member) {
    enum { LAST_WORDS_MS = 30000 };
    return member->summary &&
           (rumor_member_is_live(member) || group->now_ms < member->changed_ms + LAST_WORDS_MS);
}

typedef char swap_buffer[PER_SWAP * RUMOR_MAX_SUMMARY_BYTES];

static rumor_message swap_message(rumor_group *group, rumor_message_type type, swap_buffer buffer) {
    rumor_writer out = {.data = buffer, .capacity = sizeof(swap_buffer)};
    rumor_member *others[PER_SWAP - 1];
    size_t count = rumor_members_pick_many(group, is_worth_passing_on, others, PER_SWAP - 1);
    write_own(group, &out);
    for (size_t i = 0; i < count; i++)
        write_held(group, others[i], &out);
    /* Less its time on the way, or members would keep each other watching for ever. */
    uint64_t watched_ms = rumor_excess(group->summaries.watched_until_ms,
                                       group->now_ms + SWAP_MS + rumor_timeout_ms(group));
    return (rumor_message){.type = type, .swap = {{buffer, out.size}, watched_ms}};
}

static void merge(rumor_group *group, const rumor_dated_summary *heard) {
    rumor_member *member = rumor_members_find(group, heard->id);
    if (!member || (member->summary && member->summary->dated.serial >= heard->serial))
        return;
    if (member->summary || (member->summary = malloc(sizeof *member->summary)))
        *member->summary = (rumor_held_summary){*heard, group->now_ms};
}

void rumor_summaries_on_swap(rumor_group *group, const rumor_inbound *in) {
    swap_buffer buffer;
    keep_fresh(group, in->message.swap.watched_ms);
    if (in->message.type == RUMOR_MSG_SWAP)
        rumor_reply(group, in, swap_message(group, RUMOR_MSG_SWAPPED, buffer));
    rumor_reader reader;
    rumor_reader_open(&reader, in->message.swap.summaries);
    for (rumor_dated_summary heard; rumor_wire_read_summary(&reader, &heard);)
        merge(group, &heard);
    if (!rumor_reader_close(&reader))
        rumor_warn_malformed(group, in->origin);
}

void rumor_summaries_send(rumor_group *group, const rumor_member *member) {
    swap_buffer buffer;
    if (group->summaries.published)
        rumor_send(group, member, swap_message(group, RUMOR_MSG_SWAPPED, buffer));
}

static void swap_with(rumor_group *group, size_t most) {
    rumor_member *peers[PER_SWAP] = {rumor_members_pick(group, rumor_member_is_responsive)};
    size_t count = most > 1
                       ? rumor_members_pick_many(group, rumor_member_is_responsive, peers, most)
                       : *peers != NULL;
    swap_buffer buffer;
    for (size_t i = 0; i < count; i++)
        rumor_send(group, peers[i], swap_message(group, RUMOR_MSG_SWAP, buffer));
}

void rumor_summaries_tick(rumor_group *group) {
    rumor_summaries *summaries = &group->summaries;
    bool is_slow = !is_fresh(group) && rumor_is_quiet(group);
    if (!summaries->published || !group->members.live ||
        !rumor_due(group, is_slow ? summaries->quiet_swap_at_ms : summaries->swap_at_ms))
        return;
    uint64_t quiet_ms = QUIET_SWAP_MS * rumor_min(group->members.live + 1, PER_SWAP);
    summaries->swap_at_ms = rumor_after(group, rumor_jitter(group, SWAP_MS));
    summaries->quiet_swap_at_ms = group->now_ms + rumor_jitter(group, quiet_ms);
    swap_with(group, 1);
}

static bool is_in_snapshot(const rumor_group *group, const rumor_member *member) {
    return rumor_member_is_live(member) || !rumor_member_has_successor(group, member);
}

/* One page: this node, and the members from an id on. The reply names the next page. */
void rumor_summaries_on_ask_snapshot(rumor_group *group, const rumor_inbound *in) {
    char buffer[RUMOR_MAX_RECORDS * RUMOR_MAX_SUMMARY_BYTES];
    rumor_writer out = {.data = buffer, .capacity = sizeof buffer};
    rumor_record records[RUMOR_MAX_RECORDS] = {rumor_trust_own_record(group)};
    bool is_stale = !is_fresh(group) && rumor_is_quiet(group) && group->members.live;
    rumor_group_watch(group);
    if (is_stale)
        swap_with(group, PER_SWAP);
    size_t count = 1, total = group->members.table.count;
    size_t next = rumor_table_rank(&group->members.table, in->message.ask_snapshot.first_id);
    write_own(group, &out);
    for (; next < total && count < RUMOR_MAX_RECORDS; next++) {
        const rumor_member *member = rumor_members_at(group, next);
        if (!is_in_snapshot(group, member))
            continue;
        records[count++] = member->record;
        write_held(group, member, &out);
    }
    uint64_t next_page = next < total ? rumor_members_at(group, next)->record.id : 0;
    rumor_reply(
        group, in,
        (rumor_message){.type = RUMOR_MSG_SNAPSHOT,
                        .records = records,
                        .record_count = count,
                        .snapshot.next_id = next_page,
                        .snapshot.summaries = {buffer, out.size},
                        .snapshot.absence = {(const char *)&group->absence, sizeof group->absence},
                        .snapshot.is_stale = is_stale});
}

rumor_cluster_snapshot *rumor_group_snapshot(rumor_group *group) {
    size_t total = group->members.table.count;
    rumor_cluster_snapshot *snapshot =
        malloc(sizeof *snapshot + (total + 1) * sizeof(rumor_member_snapshot));
    if (!snapshot)
        return NULL;
    snapshot->absence = group->absence;
    snapshot->count = 1;
    snapshot->nodes[0] = rumor_member_snapshot_of(&group->self);
    if (group->summaries.published) {
        rumor_dated_summary dated = own_summary(group);
        rumor_member_snapshot_add_summary(snapshot->nodes, &dated);
    }
    for (size_t i = 0; i < total; i++) {
        const rumor_member *member = rumor_members_at(group, i);
        if (!is_in_snapshot(group, member))
            continue;
        rumor_member_snapshot *entry = &snapshot->nodes[snapshot->count++];
        *entry = rumor_member_snapshot_of(&member->record);
        if (member->summary) {
            rumor_dated_summary dated = aged(group, member->summary);
            rumor_member_snapshot_add_summary(entry, &dated);
        }
    }
    return snapshot;
}
