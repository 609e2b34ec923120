/* gossip/wire/route.h: the way that a message came, and so the way that its reply goes. */
#pragma once

#include "gossip/wire/wire.h"

/* Each lane is a connection of its own, so that a probe never queues behind weights. */
typedef enum { RUMOR_LANE_CONTROL, RUMOR_LANE_BULK } rumor_lane;

typedef struct {
    uint64_t caller; /* A connection that the peer opened, or 0 for one that this node dials. */
    rumor_lane lane; /* Matters only when dialling. */
    char address[RUMOR_MAX_ADDRESS + 1]; /* HOST:PORT as dialled, or the caller's host. */
    uint64_t round_trip_ms;              /* As the connection's handshake suggests, or 0. */
} rumor_route;
