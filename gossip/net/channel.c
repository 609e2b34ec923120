#include "gossip/net/channel.h"

#include <stdlib.h>
#include <unistd.h>

struct rumor_channel {
    uv_poll_t poll;
    rumor_pump *pump;
    void *socket; /* NULL once closed; the memory lives until libuv lets go of `poll`. */
    rumor_channel_handler *handler;
    void *context;
    bool marked;
    rumor_channel *next_marked;
};

rumor_span rumor_span_of_part(zmq_msg_t *part) {
    return (rumor_span){zmq_msg_data(part), zmq_msg_size(part)};
}

static bool receive(rumor_channel *channel) {
    zmq_msg_t parts[RUMOR_MOST_PARTS + 1]; /* The last takes any excess. */
    for (size_t i = 0; i <= RUMOR_MOST_PARTS; i++)
        zmq_msg_init(&parts[i]);
    size_t count = 0;
    for (bool more = true; more; count++) {
        zmq_msg_t *part = &parts[count < RUMOR_MOST_PARTS ? count : RUMOR_MOST_PARTS];
        if (zmq_msg_recv(part, channel->socket, ZMQ_DONTWAIT) < 0)
            break;
        more = zmq_msg_more(part);
    }
    if (count && count <= RUMOR_MOST_PARTS)
        channel->handler(channel->context, parts, count);
    for (size_t i = 0; i <= RUMOR_MOST_PARTS; i++)
        zmq_msg_close(&parts[i]);
    return count > 0;
}

static void on_idle(uv_idle_t *idle);

static void mark(rumor_channel *channel) {
    if (channel->marked)
        return;
    channel->marked = true;
    channel->next_marked = channel->pump->marked;
    channel->pump->marked = channel;
    uv_idle_start(&channel->pump->idle, on_idle);
}

void rumor_channel_drain(rumor_channel *channel) {
    enum { TURN = 64 }; /* Then timers and the other channels go first. */
    for (size_t i = 0; i < TURN; i++) {
        int events = 0;
        size_t size = sizeof events;
        if (!channel->socket || zmq_getsockopt(channel->socket, ZMQ_EVENTS, &events, &size) ||
            !(events & ZMQ_POLLIN) || !receive(channel))
            return;
    }
    if (channel->socket)
        mark(channel);
}

/* Closed channels are freed later in this turn of the loop, so the detached list stays valid. */
static void on_idle(uv_idle_t *idle) {
    rumor_pump *pump = idle->data;
    rumor_channel *next = pump->marked;
    pump->marked = NULL;
    uv_idle_stop(idle);
    while (next) {
        rumor_channel *channel = next;
        next = channel->next_marked;
        channel->marked = false;
        rumor_channel_drain(channel);
    }
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    mark(poll->data);
}

bool rumor_pump_open(rumor_pump *pump, uv_loop_t *loop) {
    *pump = (rumor_pump){.loop = loop, .context = zmq_ctx_new(), .listening = -1};
    uv_idle_init(loop, &pump->idle);
    pump->idle.data = pump;
    return pump->context != NULL;
}

void rumor_pump_close(rumor_pump *pump) {
    uv_close((uv_handle_t *)&pump->idle, NULL);
}

void rumor_pump_finish(rumor_pump *pump) {
    while (pump->context && zmq_ctx_term(pump->context) && errno == EINTR)
        continue;
    /* A forked child, such as a DataLoader's worker, would keep the port if it were only closed. */
    if (pump->context && pump->listening >= 0) {
        shutdown(pump->listening, SHUT_RDWR);
        close(pump->listening);
    }
}

void *rumor_channel_socket(rumor_channel *channel) {
    mark(channel); /* Whatever the caller does with it may swallow a signal. */
    return channel->socket;
}

void rumor_channel_set(rumor_channel *channel, int option, int value) {
    zmq_setsockopt(channel->socket, option, &value, sizeof value);
}

rumor_channel *rumor_channel_open(rumor_pump *pump, int type, rumor_channel_handler *handler,
                                  void *context) {
    rumor_channel *channel = malloc(sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (rumor_channel){.pump = pump,
                               .socket = zmq_socket(pump->context, type),
                               .handler = handler,
                               .context = context};
    int descriptor;
    size_t size = sizeof descriptor;
    if (!channel->socket || zmq_getsockopt(channel->socket, ZMQ_FD, &descriptor, &size) ||
        uv_poll_init(pump->loop, &channel->poll, descriptor)) {
        if (channel->socket)
            zmq_close(channel->socket);
        free(channel);
        return NULL;
    }
    channel->poll.data = channel;
    uv_poll_start(&channel->poll, UV_READABLE, on_readable);
    return channel;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void rumor_channel_close(rumor_channel *channel, int linger_ms) {
    if (!channel)
        return;
    for (rumor_channel **link = &channel->pump->marked; *link; link = &(*link)->next_marked) {
        if (*link == channel) {
            *link = channel->next_marked;
            break;
        }
    }
    uv_close((uv_handle_t *)&channel->poll, on_closed);
    rumor_channel_set(channel, ZMQ_LINGER, linger_ms);
    zmq_close(channel->socket);
    channel->socket = NULL;
}

bool rumor_channel_send(rumor_channel *channel, const rumor_span *parts, size_t count) {
    void *socket = rumor_channel_socket(channel);
    for (size_t i = 0; i < count; i++) {
        int flags = ZMQ_DONTWAIT | (i + 1 < count ? ZMQ_SNDMORE : 0);
        if (zmq_send(socket, parts[i].data, parts[i].size, flags) < 0)
            return false;
    }
    return true;
}
