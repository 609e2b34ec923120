/* gossip/net/listener.h: the node's one TCP port, and who gets in. Loop thread only. */
#pragma once

#include "gossip/net/address.h"
#include "gossip/net/transport.h"

typedef struct rumor_listener rumor_listener;

/* Binds `*address` and fills in its port if that was 0. Call before the loop runs: a host name is
 * looked up here. `transport` must outlive `*out`, which is NULL after a failure. */
rumor_status rumor_listener_open(rumor_transport *transport, rumor_address *address,
                                 rumor_listener **out, rumor_error *err);
void rumor_listener_close(rumor_listener *listener); /* Accepts NULL. */

/* Dropped if that caller is gone or its queue is full. */
void rumor_listener_send(rumor_listener *listener, uint64_t caller, rumor_span frame);
