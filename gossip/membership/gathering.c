/* Before a job exists, its founder may gather statistics of every site's data. Its request passes
 * down to whoever asks for a job, through relays and other waiting nodes, and the answers pass back
 * the same way. Both are bytes that only the program reads.
 *
 * Nodes without a job keep asking for one, and each time they get the request and answer it again.
 * So loss needs no care, and the founder knows who is still there. */
#include <stdlib.h>
#include <string.h>

#include "gossip/membership/state.h"

enum { REQUEST_LASTS_MS = 10000 };

/* Without memory it holds nothing. */
static void hold(rumor_span *held, rumor_span bytes) {
    free((char *)held->data);
    char *copy = bytes.size ? malloc(bytes.size) : NULL;
    *held = copy ? (rumor_span){memcpy(copy, bytes.data, bytes.size), bytes.size} : (rumor_span){0};
}

void rumor_gathering_clear(rumor_group *group) {
    rumor_gathering *g = &group->gathering;
    free((char *)g->own_request.data);
    free((char *)g->request.data);
    free((char *)g->answer.data);
    *g = (rumor_gathering){0};
}

void rumor_group_gather(rumor_group *group, rumor_span request) {
    if (group->job_digest)
        return;
    hold(&group->gathering.own_request, request);
    group->offers.has_offer = false;
}

static bool holds_request(const rumor_group *group) {
    return group->gathering.request.size && group->now_ms < group->gathering.until_ms;
}

static void send_answer(rumor_group *group, const rumor_route *route, uint64_t to) {
    if (group->gathering.answer.size)
        rumor_send_via(group, route, to,
                       (rumor_message){.type = RUMOR_MSG_STATISTICS,
                                       .statistics = {.bytes = group->gathering.answer,
                                                      .author = group->self.id,
                                                      .name = group->self.name}});
}

void rumor_group_answer(rumor_group *group, rumor_span answer) {
    rumor_gathering *g = &group->gathering;
    if (!g->request.size)
        return;
    hold(&g->answer, answer);
    send_answer(group, &g->route, g->asker);
}

void rumor_gathering_pass_on(rumor_group *group, const rumor_inbound *in) {
    const rumor_gathering *g = &group->gathering;
    rumor_message message = {.type = RUMOR_MSG_ASK_STATISTICS, .statistics.bytes = g->own_request};
    if (!g->own_request.size) {
        if (!holds_request(group) || g->hops == RUMOR_MAX_HOPS || g->asker == in->message.from)
            return;
        message.statistics.bytes = g->request;
        message.statistics.hops = g->hops + 1;
    }
    rumor_reply(group, in, message);
    rumor_join_seed_is_waiting(group, in);
}

/* Answers go by the shortest way, so they cannot circle. */
void rumor_gathering_on_request(rumor_group *group, const rumor_inbound *in) {
    rumor_gathering *g = &group->gathering;
    rumor_span request = in->message.statistics.bytes;
    if (!request.size)
        return;
    bool is_new = !g->request.size || !rumor_span_equal(request, g->request);
    bool is_better = in->message.from == g->asker || in->message.statistics.hops < g->hops;
    rumor_join_seed_is_waiting(group, in);
    if (!is_new)
        send_answer(group, in->origin, in->message.from);
    if (holds_request(group) && !is_better)
        return;
    g->route = *in->origin;
    g->asker = in->message.from;
    g->hops = in->message.statistics.hops;
    g->until_ms = group->now_ms + REQUEST_LASTS_MS;
    if (!is_new)
        return;
    hold(&g->request, request);
    hold(&g->answer, (rumor_span){0});
    rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_ASKED, .name = "", .job = request});
}

void rumor_gathering_on_statistics(rumor_group *group, const rumor_inbound *in) {
    const rumor_gathering *g = &group->gathering;
    rumor_message message = {.type = RUMOR_MSG_STATISTICS, .statistics = in->message.statistics};
    if (g->own_request.size && message.statistics.author != group->self.id) {
        char name[RUMOR_MAX_NAME + 1];
        rumor_span_copy(message.statistics.name, name, sizeof name);
        rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_ANSWERED,
                                           .id = message.statistics.author,
                                           .name = name,
                                           .job = message.statistics.bytes});
    } else if (holds_request(group) && message.statistics.hops++ < RUMOR_MAX_HOPS) {
        rumor_send_via(group, &g->route, g->asker, message);
    }
}
