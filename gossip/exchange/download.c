#include "gossip/exchange/download.h"

#include <stdlib.h>
#include <string.h>

#include "gossip/averaging/task.h"

enum {
    ROUTE_RETRY_MS = 20,
    LONGEST_PAUSE_MS = 4000,
    /* Failure detection finds a dead source much sooner. This is for one that only we cannot reach.
     */
    PATIENCE_MS = 30000,
    PATIENCE_ROUND_TRIPS = 16, /* And so many more, for a new connection and TCP's slow start. */
    RELAYED_WINDOW_BYTES = 1 << 20, /* A relay may have to hold all of it. */
    CAPPED_WINDOW_MS = 500, /* Under a cap on bandwidth, no more is asked for than takes this. */
};

static size_t chunk_size(const rumor_download *d) {
    return d->item.kind == RUMOR_ITEM_STATE ? RUMOR_FRAGMENT * sizeof(float) : RUMOR_CHUNK;
}

static void expect_chunks(rumor_download *d, size_t chunks) {
    d->chunks = chunks;
    d->failed |= !(d->has = calloc(chunks, sizeof *d->has));
}

void rumor_download_begin(rumor_download *d, rumor_group *group, uint64_t source, rumor_item item,
                          size_t limit) {
    rumor_download_end(d);
    *d = (rumor_download){.source = source,
                          .serial = (uint32_t)rumor_group_random(group),
                          .item = item,
                          .most_size = limit,
                          .heard_ms = rumor_now_ms(group)};
    if (item.kind == RUMOR_ITEM_STATE)
        expect_chunks(d, limit);
}

void rumor_download_end(rumor_download *d) {
    free(d->has);
    free(d->digests);
    free(d->bytes);
    *d = (rumor_download){0};
}

bool rumor_download_is_complete(const rumor_download *d) {
    return d->chunks && d->received == d->chunks;
}

static bool ask(const rumor_download *d, rumor_group *group, size_t first, size_t count,
                bool again) {
    rumor_span digests = {0};
    if (d->digests && !again)
        digests = (rumor_span){d->digests + first * sizeof(uint64_t), count * sizeof(uint64_t)};
    return rumor_send_bulk(
        group, d->source,
        (rumor_message){.type = RUMOR_MSG_WANT,
                        .want = {d->serial, d->item, first, count, again, digests}});
}

static uint64_t first_pause_ms(const rumor_download *d, const rumor_group *group) {
    return 2 * rumor_max(rumor_timeout_ms(group), rumor_round_trip_ms(group, d->source));
}

static void expect_answer(rumor_download *d, rumor_group *group) {
    d->pause_ms = first_pause_ms(d, group);
    d->ask_at_ms = rumor_after(group, d->pause_ms);
}

static void ask_for_missing(rumor_download *d, rumor_group *group) {
    for (size_t first = 0, end; first < d->asked; first = end + 1) {
        for (end = first; end < d->asked && !(d->has && d->has[end]);)
            end++;
        if (end > first)
            ask(d, group, first, rumor_min(end - first, RUMOR_MOST_IN_FLIGHT), false);
    }
    expect_answer(d, group);
}

/* False if it does not fit the item. */
static bool store(rumor_download *d, const rumor_message *message) {
    if (d->item.kind == RUMOR_ITEM_STATE)
        return message->chunk.index < d->chunks;
    if (!d->chunks && message->chunk.item_size && message->chunk.item_size <= d->most_size) {
        expect_chunks(d, rumor_divide_up(d->size = message->chunk.item_size, RUMOR_CHUNK));
        d->asked = rumor_min(d->asked, d->chunks);
        d->failed |= !(d->bytes = malloc(d->size));
    }
    size_t at = message->chunk.index * RUMOR_CHUNK;
    if (d->failed || message->chunk.item_size != d->size || at >= d->size ||
        message->chunk.bytes.size != rumor_min(RUMOR_CHUNK, d->size - at))
        return false;
    memcpy(d->bytes + at, message->chunk.bytes.data, message->chunk.bytes.size);
    return true;
}

void rumor_download_switch(rumor_download *d, rumor_group *group, uint64_t source) {
    d->source = source;
    d->heard_ms = rumor_now_ms(group);
    d->failed = !d->has;
    ask_for_missing(d, group);
}

bool rumor_download_take(rumor_download *d, rumor_group *group, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    uint64_t serial =
        message->type == RUMOR_MSG_STATUS ? message->status.serial : message->chunk.serial;
    if (message->from != d->source || serial != d->serial || d->failed)
        return false;
    bool was_overdue = d->is_overdue;
    d->heard_ms = rumor_now_ms(group);
    d->is_overdue = false;
    if (message->type == RUMOR_MSG_STATUS) {
        d->failed = message->status.availability == RUMOR_NEVER_READY;
        if (message->status.availability == RUMOR_READY && was_overdue)
            ask_for_missing(d, group);
        return false;
    }
    if (!store(d, message)) {
        rumor_warn_malformed(group, in->origin);
        d->failed = true;
        return false;
    }
    if (d->has[message->chunk.index])
        return false;
    d->has[message->chunk.index] = true;
    d->received++;
    expect_answer(d, group);
    return true;
}

static size_t window(const rumor_download *d, rumor_group *group, const rumor_record *source) {
    uint64_t width =
        rumor_min(rumor_width(rumor_group_self(group)), source ? rumor_width(source) : UINT64_MAX);
    uint64_t bytes = width / 1000 * CAPPED_WINDOW_MS;
    if (rumor_is_relayed(group, d->source))
        bytes = rumor_min(bytes, RELAYED_WINDOW_BYTES);
    return rumor_clamp(bytes / chunk_size(d), 2, RUMOR_MOST_IN_FLIGHT);
}

static void ask_for_more(rumor_download *d, rumor_group *group, size_t count) {
    if (ask(d, group, d->asked, count, false)) {
        d->asked += count;
        expect_answer(d, group);
    } else {
        d->pause_ms = rumor_clamp(2 * d->pause_ms, ROUTE_RETRY_MS, rumor_timeout_ms(group));
        d->ask_at_ms = rumor_after(group, d->pause_ms);
    }
}

static void ask_again(rumor_download *d, rumor_group *group) {
    if (d->is_overdue)
        rumor_probe_next(group, d->source);
    ask(d, group, 0, rumor_min(d->asked, RUMOR_MOST_IN_FLIGHT), true);
    d->is_overdue = true;
    d->pause_ms = rumor_min(2 * d->pause_ms, rumor_max(LONGEST_PAUSE_MS, first_pause_ms(d, group)));
    d->ask_at_ms = rumor_after(group, d->pause_ms);
}

void rumor_download_tick(rumor_download *d, rumor_group *group, size_t backlog) {
    if (!d->source || d->failed || rumor_download_is_complete(d))
        return;
    const rumor_record *source = rumor_group_find(group, d->source);
    size_t most = window(d, group, source), in_flight = rumor_excess(d->asked, d->received);
    d->heard_ms = backlog ? rumor_now_ms(group) : d->heard_ms + rumor_late_ms(group);
    uint64_t patience_ms =
        PATIENCE_MS + PATIENCE_ROUND_TRIPS * rumor_round_trip_ms(group, d->source);
    d->failed =
        (source && !rumor_record_is_live(source)) || rumor_due(group, d->heard_ms + patience_ms);
    if (d->failed)
        return;
    size_t room = rumor_excess(most, in_flight + backlog);
    size_t left = d->chunks ? d->chunks - d->asked : d->asked ? 0 : most;
    if (left && 2 * room >= most && (d->asked || rumor_due(group, d->ask_at_ms)))
        ask_for_more(d, group, rumor_min(left, room));
    else if (in_flight && rumor_due(group, d->ask_at_ms))
        ask_again(d, group);
}
