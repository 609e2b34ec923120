/* Changed records ride on the next few control messages, newest first. What falls off this queue
 * is not lost: two nodes whose tables differ notice it and sync. */
#include <string.h>

#include "gossip/membership/state.h"

enum {
    /* Each node repeats an item this many times the rounds that gossip needs. More costs bytes;
     * fewer leaves more to the syncs. */
    REPEATS = 2,
    FANOUT = 3,
    /* A node cut off from everyone must not greet them later with stale deaths. */
    LIFE_PERIODS = 10,
};

static void drop(rumor_broadcast_queue *queue, size_t index) {
    queue->count--;
    memmove(&queue->items[index], &queue->items[index + 1],
            (queue->count - index) * sizeof *queue->items);
}

void rumor_broadcasts_add(rumor_group *group, uint64_t id) {
    rumor_broadcast_queue *queue = &group->broadcasts;
    rumor_stir(group);
    for (size_t i = 0; i < queue->count; i++)
        if (queue->items[i].id == id)
            drop(queue, i);
    if (queue->count == RUMOR_MAX_BROADCASTS)
        drop(queue, 0);
    queue->items[queue->count++] = (struct rumor_broadcast){
        .id = id,
        .sends_left = REPEATS * (rumor_gossip_rounds(group) + 1),
        .expires_ms = group->now_ms + LIFE_PERIODS * rumor_period_ms(group),
    };
}

size_t rumor_broadcasts_take(rumor_group *group, rumor_record out[RUMOR_BROADCASTS_PER_MESSAGE]) {
    rumor_broadcast_queue *queue = &group->broadcasts;
    size_t taken = 0;
    for (size_t i = queue->count; i-- > 0 && taken < RUMOR_BROADCASTS_PER_MESSAGE;) {
        struct rumor_broadcast *item = &queue->items[i];
        const rumor_member *member = rumor_members_find(group, item->id);
        bool stale = group->now_ms >= item->expires_ms;
        if (member && !stale) /* This node's own record is on its pings and acks anyway. */
            out[taken++] = member->record;
        if (stale || --item->sends_left == 0)
            drop(queue, i);
    }
    return taken;
}

/* Waiting for the next probe would add a period to every hop, so fresh news is pushed. */
void rumor_broadcasts_tick(rumor_group *group) {
    if (!group->broadcasts.count || !group->members.live ||
        !rumor_due(group, group->broadcasts.push_at_ms))
        return;
    group->broadcasts.push_at_ms = rumor_after(group, rumor_timeout_ms(group));
    rumor_member *peers[FANOUT];
    size_t count = rumor_members_pick_many(group, rumor_member_is_responsive, peers, FANOUT);
    for (size_t i = 0; i < count; i++)
        rumor_ping(group, peers[i]);
}
