/* gossip/net/link_watch.h: what becomes of the connection under a dialled socket. ZeroMQ hides
 * that: after a protocol error, such as one flipped bit, it never reconnects, and sends still
 * succeed. Loop thread only. */
#pragma once

#include "gossip/net/channel.h"

/* All zeros watches nothing. It must not move while it does. */
typedef struct {
    rumor_pump *pump;
    rumor_channel *watched, *monitor;
    void (*on_lost)(void *context); /* An open connection has ended. It may end the watch. */
    void *context;
    int descriptor;
    uint64_t connected_ms, opened_ms; /* By TCP, and by the handshake; 0 while it is not. */
} rumor_link_watch;

/* Call before connecting. Without a socket to spare, it watches nothing. */
void rumor_link_watch_begin(rumor_link_watch *watch, rumor_pump *pump, rumor_channel *channel,
                            void (*on_lost)(void *context), void *context);
void rumor_link_watch_end(rumor_link_watch *watch); /* Before the channel is closed. */

uint64_t rumor_link_handshake_ms(const rumor_link_watch *watch); /* 0 until it is open. */
/* That have arrived at either end, even as a part of a frame. 0 if that is not known. */
uint64_t rumor_link_bytes(const rumor_link_watch *watch);
