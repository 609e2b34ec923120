/* Every node's summary reaches every other, so that any one member can show the whole cluster.
 *
 * About once a second a node and a random member swap a fixed number of the summaries that they
 * hold. So the cost to a node is the same in any cluster, and it is freshness that gives way. */
#include <stdlib.h>

#include "gossip/core/state.h"

enum { SWAP_MS = 1000, PER_SWAP = 32 };

void rumor_core_publish(rumor_core *core, const rumor_summary *summary) {
    core->summaries.own.dated.summary = *summary;
    core->summaries.own.held_since_ms = core->now_ms;
    core->summaries.published = true;
}

static rumor_dated_summary aged(const rumor_core *core, const rumor_held_summary *held) {
    rumor_dated_summary dated = held->dated;
    if (held->held_since_ms) /* Or it was published before the core had heard the time. */
        dated.age_ms += core->now_ms - held->held_since_ms;
    return dated;
}

/* What the core knows is filled in afresh, so it stays current through a long step. */
static rumor_dated_summary own_summary(rumor_core *core) {
    rumor_view view = rumor_core_view(core);
    rumor_dated_summary *own = &core->summaries.own.dated;
    own->id = core->self.id;
    own->serial++;
    own->summary.phase = view.phase;
    own->summary.members = view.members;
    own->summary.exchanges = view.exchanges;
    own->summary.cluster_samples = view.cluster_samples;
    own->summary.disagreement = view.disagreement;
    return aged(core, &core->summaries.own);
}

static void write_own(rumor_core *core, rumor_writer *out) {
    if (!core->summaries.published)
        return;
    rumor_dated_summary dated = own_summary(core);
    rumor_wire_write_summary(out, &dated);
}

static void write_held(const rumor_core *core, const rumor_member *member, rumor_writer *out) {
    if (!member->summary)
        return;
    rumor_dated_summary dated = aged(core, member->summary);
    rumor_wire_write_summary(out, &dated);
}

/* The last words of the departed have had time to spread. */
static bool is_worth_passing_on(const rumor_core *core, const rumor_member *member) {
    enum { LAST_WORDS_MS = 30000 };
    return member->summary &&
           (rumor_member_is_live(member) || core->now_ms < member->changed_ms + LAST_WORDS_MS);
}

typedef char swap_buffer[PER_SWAP * RUMOR_MAX_SUMMARY_BYTES];

static rumor_message swap_message(rumor_core *core, rumor_message_type type, swap_buffer buffer) {
    rumor_writer out = {.data = buffer, .capacity = sizeof(swap_buffer)};
    rumor_member *others[PER_SWAP - 1];
    size_t count = rumor_members_pick_many(core, is_worth_passing_on, others, PER_SWAP - 1);
    write_own(core, &out);
    for (size_t i = 0; i < count; i++)
        write_held(core, others[i], &out);
    return (rumor_message){.type = type, .payload = {buffer, out.size}};
}

static void merge(rumor_core *core, const rumor_dated_summary *heard) {
    rumor_member *member = rumor_members_find(core, heard->id);
    if (!member || (member->summary && member->summary->dated.serial >= heard->serial))
        return;
    if (member->summary || (member->summary = malloc(sizeof *member->summary)))
        *member->summary = (rumor_held_summary){*heard, core->now_ms};
}

void rumor_summaries_on_swap(rumor_core *core, const rumor_inbound *in) {
    swap_buffer buffer;
    if (in->message.type == RUMOR_MSG_SWAP)
        rumor_reply(core, in, swap_message(core, RUMOR_MSG_SWAPPED, buffer));
    rumor_reader reader;
    rumor_reader_open(&reader, in->message.payload);
    for (rumor_dated_summary heard; rumor_wire_read_summary(&reader, &heard);)
        merge(core, &heard);
    if (!rumor_reader_close(&reader))
        rumor_warn_malformed(core, in->origin);
}

void rumor_summaries_send(rumor_core *core, const rumor_member *member) {
    swap_buffer buffer;
    if (core->summaries.published)
        rumor_send(core, member, RUMOR_LANE_CONTROL, swap_message(core, RUMOR_MSG_SWAPPED, buffer));
}

void rumor_summaries_tick(rumor_core *core) {
    rumor_summaries *summaries = &core->summaries;
    if (!summaries->published || !core->members.live || !rumor_due(core, summaries->swap_at_ms))
        return;
    summaries->swap_at_ms = rumor_after(core, rumor_jitter(core, SWAP_MS));
    const rumor_member *member = rumor_members_pick(core, rumor_member_is_responsive);
    swap_buffer buffer;
    if (member)
        rumor_send(core, member, RUMOR_LANE_CONTROL, swap_message(core, RUMOR_MSG_SWAP, buffer));
}

static bool is_in_picture(const rumor_core *core, const rumor_member *member) {
    return rumor_member_is_live(member) || !rumor_member_has_successor(core, member);
}

/* One page: this node, and the members from id `subject` on. The reply names the next page. */
void rumor_summaries_on_ask_picture(rumor_core *core, const rumor_inbound *in) {
    char buffer[RUMOR_MAX_RECORDS * RUMOR_MAX_SUMMARY_BYTES];
    rumor_writer out = {.data = buffer, .capacity = sizeof buffer};
    rumor_record records[RUMOR_MAX_RECORDS] = {core->self};
    size_t count = 1, total = core->members.table.count;
    size_t next = rumor_table_rank(&core->members.table, in->message.subject);
    write_own(core, &out);
    for (; next < total && count < RUMOR_MAX_RECORDS; next++) {
        const rumor_member *member = rumor_members_at(core, next);
        if (!is_in_picture(core, member))
            continue;
        records[count++] = member->record;
        write_held(core, member, &out);
    }
    uint64_t next_page = next < total ? rumor_members_at(core, next)->record.id : 0;
    rumor_reply(core, in,
                (rumor_message){.type = RUMOR_MSG_PICTURE,
                                .records = records,
                                .record_count = count,
                                .subject = next_page,
                                .payload = {buffer, out.size}});
}

rumor_picture *rumor_core_picture(rumor_core *core) {
    size_t total = core->members.table.count;
    rumor_picture *picture = malloc(sizeof *picture + (total + 1) * sizeof(rumor_portrait));
    if (!picture)
        return NULL;
    picture->count = 1;
    picture->nodes[0] = rumor_portrait_of(&core->self);
    if (core->summaries.published) {
        rumor_dated_summary dated = own_summary(core);
        rumor_portrait_add_summary(picture->nodes, &dated);
    }
    for (size_t i = 0; i < total; i++) {
        const rumor_member *member = rumor_members_at(core, i);
        if (!is_in_picture(core, member))
            continue;
        rumor_portrait *portrait = &picture->nodes[picture->count++];
        *portrait = rumor_portrait_of(&member->record);
        if (member->summary) {
            rumor_dated_summary dated = aged(core, member->summary);
            rumor_portrait_add_summary(portrait, &dated);
        }
    }
    return picture;
}
