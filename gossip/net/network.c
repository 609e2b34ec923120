#include "gossip/net/network.h"

enum {
    CURVE_OVERHEAD = 64,
    QUEUE_FRAMES = 64, /* Per connection and direction: twice the largest credit window. */
    CONNECT_MS = 3500, /* Then start again, rather than let TCP back off. */
    HANDSHAKE_MS = 10000,
    UNACKNOWLEDGED_MS = 30000, /* Then the kernel drops the connection. */
};

rumor_channel *rumor_network_socket(rumor_network *network, int type,
                                    rumor_channel_handler *handler, void *context) {
    rumor_channel *channel = rumor_channel_open(&network->pump, type, handler, context);
    if (!channel)
        return NULL;
    /* ZMQ_HEARTBEAT_IVL must stay off: with a full queue it can abort libzmq 4.3.4. */
    static const int options[][2] = {
        {ZMQ_SNDHWM, QUEUE_FRAMES},
        {ZMQ_RCVHWM, QUEUE_FRAMES},
        {ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS},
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
        rumor_channel_set(channel, options[i][0], options[i][1]);
    void *socket = rumor_channel_socket(channel);
    int64_t largest = RUMOR_MAX_FRAME + CURVE_OVERHEAD;
    int failed = zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest);

    if (network->encrypted) {
        const rumor_key_pair *keys = &network->keys;
        failed |= zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, keys->secret_key, RUMOR_KEY_BYTES);
        failed |= zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, keys->public_key, RUMOR_KEY_BYTES);
        failed |=
            type == ZMQ_ROUTER
                ? zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int))
                : zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, keys->public_key, RUMOR_KEY_BYTES);
    }
    if (failed) { /* A libzmq without CURVE must not fall back to plain text. */
        rumor_channel_close(channel, 0);
        errno = ENOTSUP;
        return NULL;
    }
    return channel;
}
