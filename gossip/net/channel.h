/* gossip/net/channel.h: ZeroMQ sockets driven by a libuv loop. Loop thread only.
 *
 * A ZeroMQ socket's descriptor signals changes, not readiness, and a send can swallow the signal.
 * So a wake-up or a send only marks the channel, and one idle callback reads every marked channel
 * until it is empty. It follows that a handler never runs inside a send. */
#pragma once

#include <stdbool.h>
#include <uv.h>
#include <zmq.h>

#include "gossip/wire/pack.h"

typedef struct rumor_channel rumor_channel;

typedef struct {
    uv_loop_t *loop;
    void *context; /* ZeroMQ's. */
    uv_idle_t idle;
    rumor_channel *marked;
    int listening;  /* Our own copy of the listening socket, or -1. */
    size_t watches; /* Numbers the sockets' monitors. */
} rumor_pump;

bool rumor_pump_open(rumor_pump *pump, uv_loop_t *loop);
/* Call once every channel is closed. Then run the loop to its end, and call `rumor_pump_finish`,
 * which waits for what is left to send. */
void rumor_pump_close(rumor_pump *pump);
void rumor_pump_finish(rumor_pump *pump);

enum { RUMOR_MOST_PARTS = 8 };

/* The parts are borrowed. Messages with too many are dropped. A handler may close any channel. */
typedef void rumor_channel_handler(void *context, zmq_msg_t *parts, size_t count);

/* NULL, with errno set, if the socket cannot be made. */
rumor_channel *rumor_channel_open(rumor_pump *pump, int type, rumor_channel_handler *handler,
                                  void *context);
/* Unsent messages get `linger_ms` more. Accepts NULL. */
void rumor_channel_close(rumor_channel *channel, int linger_ms);
void *rumor_channel_socket(rumor_channel *channel);
void rumor_channel_set(rumor_channel *channel, int option, int value);
void rumor_channel_drain(rumor_channel *channel); /* Gives its handler what has come, now. */
/* Never blocks. False if the message was dropped. */
bool rumor_channel_send(rumor_channel *channel, const rumor_span *parts, size_t count);

rumor_span rumor_span_of_part(zmq_msg_t *part);
