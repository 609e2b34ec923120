/* Changed records ride on the next few control messages, newest first. What falls off this queue
 * is not lost: two nodes whose tables differ notice it and sync. */
#include <string.h>

#include "gossip/core/state.h"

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

void rumor_news_add(rumor_core *core, uint64_t id) {
    rumor_news *news = &core->news;
    for (size_t i = 0; i < news->count; i++)
        if (news->items[i].id == id)
            drop(news, i);
    if (news->count == RUMOR_NEWS_ITEMS)
        drop(news, 0);
    news->items[news->count++] = (struct rumor_news_item){
        .id = id,
        .sends_left = REPEATS * (rumor_gossip_rounds(core) + 1),
        .expires_ms = core->now_ms + LIFE_PERIODS * rumor_period_ms(core),
    };
}

size_t rumor_news_take(rumor_core *core, rumor_record out[RUMOR_NEWS_PER_MESSAGE]) {
    rumor_news *news = &core->news;
    size_t taken = 0;
    for (size_t i = news->count; i-- > 0 && taken < RUMOR_NEWS_PER_MESSAGE;) {
        struct rumor_news_item *item = &news->items[i];
        const rumor_member *member = rumor_members_find(core, item->id);
        bool stale = core->now_ms >= item->expires_ms;
        if (member && !stale) /* This node's own record is on every ping and ack anyway. */
            out[taken++] = member->record;
        if (stale || --item->sends_left == 0)
            drop(news, i);
    }
    return taken;
}

/* Waiting for the next probe would add a period to every hop, so fresh news is pushed. */
void rumor_news_tick(rumor_core *core) {
    if (!core->news.count || !core->members.live || !rumor_due(core, core->news.push_at_ms))
        return;
    core->news.push_at_ms = rumor_after(core, rumor_timeout_ms(core));
    rumor_member *peers[FANOUT];
    size_t count = rumor_members_pick_many(core, rumor_member_is_responsive, peers, FANOUT);
    for (size_t i = 0; i < count; i++)
        rumor_ping(core, peers[i]);
}
