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

static void drop(rumor_news *news, size_t index) {
    news->count--;
    memmove(&news->items[index], &news->items[index + 1],
            (news->count - index) * sizeof *news->items);
}

void rumor_news_add(rumor_group *group, uint64_t id) {
    rumor_news *news = &group->news;
    for (size_t i = 0; i < news->count; i++)
        if (news->items[i].id == id)
            drop(news, i);
    if (news->count == RUMOR_NEWS_ITEMS)
        drop(news, 0);
    news->items[news->count++] = (struct rumor_news_item){
        .id = id,
        .sends_left = REPEATS * (rumor_gossip_rounds(group) + 1),
        .expires_ms = group->now_ms + LIFE_PERIODS * rumor_period_ms(group),
    };
}

size_t rumor_news_take(rumor_group *group, rumor_record out[RUMOR_NEWS_PER_MESSAGE]) {
    rumor_news *news = &group->news;
    size_t taken = 0;
    for (size_t i = news->count; i-- > 0 && taken < RUMOR_NEWS_PER_MESSAGE;) {
        struct rumor_news_item *item = &news->items[i];
        const rumor_member *member = rumor_members_find(group, item->id);
        bool stale = group->now_ms >= item->expires_ms;
        if (member && !stale) /* This node's own record is on every ping and ack anyway. */
            out[taken++] = member->record;
        if (stale || --item->sends_left == 0)
            drop(news, i);
    }
    return taken;
}

/* Waiting for the next probe would add a period to every hop, so fresh news is pushed. */
void rumor_news_tick(rumor_group *group) {
    if (!group->news.count || !group->members.live || !rumor_due(group, group->news.push_at_ms))
        return;
    group->news.push_at_ms = rumor_after(group, rumor_timeout_ms(group));
    rumor_member *peers[FANOUT];
    size_t count = rumor_members_pick_many(group, rumor_member_is_responsive, peers, FANOUT);
    for (size_t i = 0; i < count; i++)
        rumor_ping(group, peers[i]);
}
