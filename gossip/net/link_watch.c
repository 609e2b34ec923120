#include "gossip/net/link_watch.h"

#include <stdio.h>
#include <string.h>

#include "gossip/net/tcp.h"

static void on_event(void *context, zmq_msg_t *parts, size_t count) {
    (void)count;
    rumor_link_watch *watch = context;
    uint16_t event;
    memcpy(&event, zmq_msg_data(parts), sizeof event);
    uint64_t now_ms = uv_now(watch->pump->loop);
    if (event == ZMQ_EVENT_CONNECTED) {
        memcpy(&watch->descriptor, (const char *)zmq_msg_data(parts) + sizeof event,
               sizeof watch->descriptor);
        watch->connected_ms = now_ms;
    } else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        watch->opened_ms = now_ms;
    } else if (watch->opened_ms) {
        watch->on_lost(watch->context);
    } else {
        watch->connected_ms = 0;
    }
}

void rumor_link_watch_begin(rumor_link_watch *watch, rumor_pump *pump, rumor_channel *channel,
                            void (*on_lost)(void *context), void *context) {
    char endpoint[48];
    snprintf(endpoint, sizeof endpoint, "inproc://link-%zu", pump->watches++);
    *watch = (rumor_link_watch){pump, channel, rumor_channel_open(pump, ZMQ_PAIR, on_event, watch),
                                on_lost, .context = context};
    if (watch->monitor && (zmq_socket_monitor(rumor_channel_socket(channel), endpoint,
                                              ZMQ_EVENT_CONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
                                                  ZMQ_EVENT_DISCONNECTED) ||
                           zmq_connect(rumor_channel_socket(watch->monitor), endpoint)))
        rumor_link_watch_end(watch);
}

void rumor_link_watch_end(rumor_link_watch *watch) {
    if (watch->monitor) /* Or an event with no reader would block ZeroMQ's thread. */
        zmq_socket_monitor(rumor_channel_socket(watch->watched), NULL, 0);
    rumor_channel_close(watch->monitor, 0);
    *watch = (rumor_link_watch){0};
}

uint64_t rumor_link_handshake_ms(const rumor_link_watch *watch) {
    return watch->opened_ms ? watch->opened_ms - watch->connected_ms : 0;
}

/* The descriptor is ZeroMQ's, and may just have been reused. One reading is then wrong. */
uint64_t rumor_link_bytes(const rumor_link_watch *watch) {
    return watch->opened_ms ? rumor_tcp_bytes_moved(watch->descriptor) : 0;
}
