/* gossip/net/dialer.h: the connections that this node opens, at most a fixed number at any cluster
 * size. Sending dials if need be and never blocks. Loop thread only. */
#pragma once

#include "gossip/net/transport.h"

enum { RUMOR_CONTROL_LINKS = 64, RUMOR_BULK_LINKS = 16 };

typedef struct rumor_dialer rumor_dialer;

rumor_dialer *rumor_dialer_new(rumor_transport *transport); /* NULL without memory. */
/* Accepts NULL. Its memory goes in the loop's next turn. */
void rumor_dialer_close(rumor_dialer *dialer);

void rumor_dialer_send(rumor_dialer *dialer, const rumor_route *route, rumor_span frame);
