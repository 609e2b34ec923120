/* gossip/router/mapping.h: the two ways to ask a home router to forward a TCP port. Each loads its
 * library when it is called, so rumor builds and starts without them. They block for some seconds
 * at most. Any thread. */
#pragma once

#include "gossip/net/address.h"

typedef struct {
    unsigned port;         /* This machine's. */
    rumor_address outside; /* The port that is wanted there; and then all that was granted. */
    unsigned lifetime_s;   /* The same. 0 gives the port back. */
} rumor_mapping;

typedef rumor_status rumor_mapping_method(rumor_mapping *mapping, rumor_error *err);

rumor_mapping_method rumor_map_by_nat_pmp, rumor_map_by_upnp;
