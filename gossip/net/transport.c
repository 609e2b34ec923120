#include "gossip/net/transport.h"

#include <stdio.h>

enum {
    CURVE_OVERHEAD = 64,
    /* Per connection. A whole window is made between two steps, and the socket takes it in its own
     * time; what comes in is read at once. */
    OUT_FRAMES = 32 * RUMOR_MOST_IN_FLIGHT,
    IN_FRAMES = 64,
    CONNECT_MS = 6500, /* Over a round trip. Then start again, rather than let TCP back off. */
    UNACKNOWLEDGED_MS = 60000, /* Then the kernel drops the connection. */
};

bool rumor_socket_prepare(void *socket, int type, const rumor_key_pair *keys) {
    /* ZMQ_HEARTBEAT_IVL must stay off: with a full queue it can abort libzmq 4.3.4. */
    static const int options[][2] = {
        {ZMQ_SNDHWM, OUT_FRAMES},
        {ZMQ_RCVHWM, IN_FRAMES},
        {ZMQ_HANDSHAKE_IVL, RUMOR_HANDSHAKE_MS},
        {ZMQ_TCP_MAXRT, UNACKNOWLEDGED_MS},
        {ZMQ_TCP_KEEPALIVE, 1},
        {ZMQ_TCP_KEEPALIVE_IDLE, 30},
        {ZMQ_TCP_KEEPALIVE_INTVL, 10},
        {ZMQ_RECONNECT_IVL, 200},
        {ZMQ_RECONNECT_IVL_MAX, 2000},
        {ZMQ_BACKLOG, 512},
        {ZMQ_CONNECT_TIMEOUT, CONNECT_MS},
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        zmq_setsockopt(socket, options[i][0], &options[i][1], sizeof(int));
    int64_t largest = RUMOR_MAX_FRAME + CURVE_OVERHEAD;
    int failed = zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest);

    if (keys) {
        failed |= zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, keys->secret_key, RUMOR_KEY_BYTES);
        failed |= zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, keys->public_key, RUMOR_KEY_BYTES);
        failed |=
            type == ZMQ_ROUTER
                ? zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int))
                : zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, keys->public_key, RUMOR_KEY_BYTES);
    }
    if (failed) /* A libzmq without CURVE must not fall back to plain text. */
        errno = ENOTSUP;
    return !failed;
}

void rumor_socket_connect(void *socket, const rumor_address *numeric) {
    char text[RUMOR_MAX_ADDRESS + 1], endpoint[sizeof text + 8];
    rumor_address_format(numeric, text);
    snprintf(endpoint, sizeof endpoint, "tcp://%s", text);
    zmq_setsockopt(socket, ZMQ_IPV6, &(int){rumor_address_is_ipv6(numeric)}, sizeof(int));
    zmq_connect(socket, endpoint);
}

rumor_channel *rumor_transport_socket(rumor_transport *transport, int type,
                                      rumor_channel_handler *handler, void *context) {
    rumor_channel *channel = rumor_channel_open(&transport->pump, type, handler, context);
    if (!channel || rumor_socket_prepare(rumor_channel_socket(channel), type,
                                         transport->encrypted ? &transport->keys.curve : NULL))
        return channel;
    rumor_channel_close(channel, 0);
    errno = ENOTSUP;
    return NULL;
}
