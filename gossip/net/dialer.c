#include "gossip/net/dialer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/util.h"
#include "gossip/net/address.h"
#include "gossip/net/link_watch.h"

enum {
    /* A link that has brought no answer for this long is sent an empty frame, which a listener
     * returns at once. */
    ECHO_MS = 2000,
    /* So one that is silent this long, and as long again as its handshake took, is broken. It is
     * closed rather than left to TCP, whose back-off would outlast the partition that caused it. */
    SILENT_MS = 6000,
    /* A flipped bit in the length of a longer frame can leave the other end waiting for more, while
     * it still sends. Only an echo then shows that the link works. */
    SHORT_FRAME = 200,
    LEAST_MOVED_BYTES = 8192, /* If so many got through meanwhile, the link is only narrow. */
    IDLE_MS = 600000,
    SWEEP_MS = 1000,
    MOST_HELD = 32, /* Frames that wait for a name to be looked up. */
    MOST_LOOKUPS = 16,
    MOST_ANSWERS = 16,
    OTHER_DESCRIPTORS = 31,   /* That a node holds with no connection. */
    DESCRIPTORS_PER_LINK = 3, /* Its own two, and the peer's connection to this node. */
    DESCRIPTORS_PER_WATCH = 2,
};

typedef struct lookup lookup;

typedef struct {
    rumor_dialer *dialer; /* NULL in a free slot. */
    rumor_route route;
    rumor_address numeric;
    rumor_channel *channel; /* NULL during a look-up, or after one that failed. */
    lookup *lookup;
    rumor_span held[MOST_HELD];
    size_t held_count;
    uint64_t used_ms, unanswered_since_ms;
    bool has_answered, needs_echo, awaits_echo;
    rumor_link_watch watch;
    uint64_t bytes_at_echo;
} peer_link;

/* ZeroMQ would look names up on its one I/O thread and stall every connection meanwhile. */
struct lookup {
    uv_work_t work;
    peer_link *link; /* NULL if it was closed while we waited. */
    rumor_address name, answers[MOST_ANSWERS];
    size_t count;
};

struct rumor_dialer {
    rumor_transport *transport;
    uv_timer_t sweeper;
    peer_link control[RUMOR_CONTROL_LINKS], bulk[RUMOR_BULK_LINKS];
    /* With too few descriptors for all those, both lanes share so many links; or else it is 0. */
    size_t shared_links;
    bool has_warned, watches_links;
    size_t lookups;
    uint64_t failed_names[RUMOR_CONTROL_LINKS]; /* Silent links, counted by a hash of the name. */
};

static uint64_t now_ms(const rumor_dialer *dialer) {
    return uv_now(dialer->transport->pump.loop);
}

static peer_link *lane_links(rumor_dialer *dialer, rumor_lane lane, size_t *count) {
    if (dialer->shared_links) {
        *count = dialer->shared_links;
        return dialer->control;
    }
    *count = lane == RUMOR_LANE_BULK ? RUMOR_BULK_LINKS : RUMOR_CONTROL_LINKS;
    return lane == RUMOR_LANE_BULK ? dialer->bulk : dialer->control;
}

static peer_link *find_link(rumor_dialer *dialer, rumor_lane lane, const char *address) {
    size_t count;
    peer_link *links = lane_links(dialer, lane, &count);
    for (size_t i = 0; i < count; i++)
        if (links[i].dialer && !strcmp(links[i].route.address, address))
            return &links[i];
    return NULL;
}

static uint64_t *failures(peer_link *link) {
    uint64_t hash = 0;
    for (const char *c = link->route.address; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    return &link->dialer->failed_names[hash % RUMOR_COUNT(link->dialer->failed_names)];
}

static void release_held(peer_link *link) {
    for (size_t i = 0; i < link->held_count; i++) {
        if (link->channel)
            rumor_channel_send(link->channel, &link->held[i], 1);
        free((char *)link->held[i].data);
    }
    link->held_count = 0;
}

static void close_link(peer_link *link, int linger_ms) {
    if (!link || !link->dialer)
        return;
    if (link->lookup) {
        link->lookup->link = NULL;
        link->dialer->lookups--;
        uv_cancel((uv_req_t *)&link->lookup->work);
    }
    release_held(link);
    rumor_link_watch_end(&link->watch);
    rumor_channel_close(link->channel, linger_ms);
    *link = (peer_link){0};
}

static void on_message(void *context, zmq_msg_t *parts, size_t count) {
    peer_link *link = context;
    if (count != 1)
        return;
    bool is_echo = !zmq_msg_size(parts);
    link->has_answered = true;
    link->awaits_echo &= !is_echo;
    if (!link->awaits_echo && (is_echo || !link->needs_echo))
        link->unanswered_since_ms = link->needs_echo ? now_ms(link->dialer) : 0;
    if (is_echo)
        return;
    rumor_route origin = link->route; /* The link may be closed during the call. */
    rumor_transport *transport = link->dialer->transport;
    origin.round_trip_ms = rumor_round_trip_of(transport, rumor_link_handshake_ms(&link->watch));
    transport->receive(transport->context, &origin, rumor_span_of_part(parts));
}

static void on_lost(void *context) {
    peer_link *link = context;
    const rumor_transport *transport = link->dialer->transport;
    const rumor_channel *channel = link->channel;
    rumor_channel_drain(link->channel); /* It may hold a goodbye. */
    if (link->channel == channel)
        close_link(link, 0);
    transport->link_lost(transport->context);
}

static void connect_link(peer_link *link, const rumor_address *numeric) {
    rumor_transport *transport = link->dialer->transport;
    link->numeric = *numeric;
    if (!rumor_address_may_dial(numeric, transport->loopback_only) ||
        !(link->channel = rumor_transport_socket(transport, ZMQ_DEALER, on_message, link)))
        return;
    if (link->dialer->watches_links)
        rumor_link_watch_begin(&link->watch, &transport->pump, link->channel, on_lost, link);
    rumor_socket_connect(rumor_channel_socket(link->channel), numeric);
}

static void look_up(uv_work_t *work) {
    lookup *request = work->data;
    rumor_error ignored; /* For seeds, the handshake probe reports it. */
    rumor_address_resolve(&request->name, request->answers, MOST_ANSWERS, &request->count,
                          &ignored);
}

/* A name may have several addresses. Each time its link falls silent, the next gets a turn. */
static void on_looked_up(uv_work_t *work, int status) {
    (void)status;
    lookup *request = work->data;
    peer_link *link = request->link;
    if (link) {
        link->lookup = NULL;
        link->dialer->lookups--;
        if (request->count)
            connect_link(link, &request->answers[*failures(link) % request->count]);
        release_held(link);
    }
    free(request);
}

static void dial(peer_link *link) {
    rumor_dialer *dialer = link->dialer;
    const peer_link *control = find_link(dialer, RUMOR_LANE_CONTROL, link->route.address);
    rumor_address address;
    rumor_error ignored;
    if (rumor_address_parse(link->route.address, &address, &ignored) != RUMOR_OK)
        return;
    if (rumor_address_is_numeric(&address)) {
        connect_link(link, &address);
    } else if (control && control->has_answered) {
        connect_link(link, &control->numeric);
    } else if (dialer->lookups < MOST_LOOKUPS && (link->lookup = malloc(sizeof *link->lookup))) {
        *link->lookup = (lookup){.work.data = link->lookup, .link = link, .name = address};
        dialer->lookups++;
        uv_queue_work(dialer->transport->pump.loop, &link->lookup->work, look_up, on_looked_up);
    }
}

/* Takes a free slot, whose `used_ms` is 0, or else the least recently used. */
static peer_link *new_link(rumor_dialer *dialer, const rumor_route *route) {
    size_t count;
    peer_link *links = lane_links(dialer, route->lane, &count), *link = links;
    for (size_t i = 1; i < count; i++)
        if (links[i].used_ms < link->used_ms)
            link = &links[i];
    if (link->dialer && dialer->shared_links && !dialer->has_warned) {
        dialer->has_warned = true;
        dialer->transport->warn(dialer->transport->context,
                                "the limit on open files is too low for a connection to every "
                                "member, which slows training; raise it with ulimit -n");
    }
    close_link(link, 0);
    link->dialer = dialer;
    link->route = *route;
    return link;
}

void rumor_dialer_send(rumor_dialer *dialer, const rumor_route *route, rumor_span frame) {
    peer_link *link = find_link(dialer, route->lane, route->address);
    if (!link)
        link = new_link(dialer, route);
    if (!link->channel && !link->lookup)
        dial(link);
    link->used_ms = now_ms(dialer);
    link->needs_echo |= frame.size > SHORT_FRAME;
    if (!link->unanswered_since_ms)
        link->unanswered_since_ms = link->used_ms;

    char *copy;
    if (link->channel)
        rumor_channel_send(link->channel, &frame, 1);
    else if (link->lookup && link->held_count < MOST_HELD && (copy = malloc(frame.size)))
        link->held[link->held_count++] =
            (rumor_span){memcpy(copy, frame.data, frame.size), frame.size};
}

static uint64_t patience_ms(peer_link *link) {
    const rumor_link_watch *watch = &link->watch;
    if (watch->connected_ms && !watch->opened_ms)
        return RUMOR_HANDSHAKE_MS;
    if (link->route.lane == RUMOR_LANE_CONTROL && (link->has_answered || watch->opened_ms))
        return SILENT_MS + rumor_link_handshake_ms(watch);
    /* A first answer takes six round trips, and weights may stand in a queue that this node cannot
     * see. So every few tries it gets much longer. */
    return ((uint64_t)SILENT_MS << *failures(link) % (watch->opened_ms ? 2 : 4)) +
           rumor_link_handshake_ms(watch);
}

static bool has_stalled(peer_link *link, uint64_t now) {
    if (!link->unanswered_since_ms)
        return false;
    uint64_t since_ms = rumor_max(link->unanswered_since_ms,
                                  rumor_max(link->watch.connected_ms, link->watch.opened_ms));
    if (link->channel && !link->awaits_echo && now >= since_ms + ECHO_MS) {
        link->awaits_echo = true;
        link->needs_echo = false;
        link->bytes_at_echo = rumor_link_bytes(&link->watch);
        rumor_channel_send(link->channel, (rumor_span[]){rumor_span_of("")}, 1);
        return false; /* This node itself may have slept until now. */
    }
    if (now <= since_ms + patience_ms(link))
        return false;
    uint64_t bytes = rumor_link_bytes(&link->watch);
    if (bytes < link->bytes_at_echo + LEAST_MOVED_BYTES)
        return true;
    link->bytes_at_echo = bytes;
    link->unanswered_since_ms = now;
    return false;
}

static void sweep_link(rumor_dialer *dialer, peer_link *link) {
    if (!link->dialer || link->lookup)
        return;
    if (has_stalled(link, now_ms(dialer))) {
        bool had_worked = link->has_answered;
        ++*failures(link);
        close_link(find_link(dialer, RUMOR_LANE_BULK, link->route.address), 0);
        close_link(link, 0);
        if (had_worked)
            dialer->transport->link_lost(dialer->transport->context);
    } else if (now_ms(dialer) > link->used_ms + IDLE_MS) {
        close_link(link, 0);
    }
}

static void sweep(uv_timer_t *timer) {
    rumor_dialer *dialer = timer->data;
    for (size_t i = 0; i < RUMOR_CONTROL_LINKS; i++)
        sweep_link(dialer, &dialer->control[i]);
    for (size_t i = 0; i < RUMOR_BULK_LINKS; i++)
        sweep_link(dialer, &dialer->bulk[i]);
}

/* An unwatched link that breaks is still found, by its silence. */
static void budget_descriptors(rumor_dialer *dialer) {
    enum { LINKS = RUMOR_CONTROL_LINKS + RUMOR_BULK_LINKS };
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t spare = rumor_excess(files.rlim_cur, OTHER_DESCRIPTORS);
    dialer->watches_links = spare / (DESCRIPTORS_PER_LINK + DESCRIPTORS_PER_WATCH) >= LINKS;
    if (spare / DESCRIPTORS_PER_LINK < LINKS)
        dialer->shared_links = rumor_clamp(spare / DESCRIPTORS_PER_LINK, 2, RUMOR_CONTROL_LINKS);
}

rumor_dialer *rumor_dialer_new(rumor_transport *transport) {
    rumor_dialer *dialer = calloc(1, sizeof *dialer);
    if (!dialer)
        return NULL;
    dialer->transport = transport;
    budget_descriptors(dialer);
    uv_timer_init(transport->pump.loop, &dialer->sweeper);
    dialer->sweeper.data = dialer;
    uv_timer_start(&dialer->sweeper, sweep, SWEEP_MS, SWEEP_MS);
    return dialer;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void rumor_dialer_close(rumor_dialer *dialer) {
    if (!dialer)
        return;
    for (size_t i = 0; i < RUMOR_CONTROL_LINKS; i++)
        close_link(&dialer->control[i], RUMOR_GOODBYE_MS);
    for (size_t i = 0; i < RUMOR_BULK_LINKS; i++)
        close_link(&dialer->bulk[i], 0);
    uv_close((uv_handle_t *)&dialer->sweeper, on_closed);
}
