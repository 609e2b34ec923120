/* gossip/router/port_mapper.h: keeps a port forwarded on the home router, from a thread of its own.
 */
#pragma once

#include "gossip/net/address.h"

typedef struct rumor_port_mapper rumor_port_mapper;

/* Called on the mapper's thread whenever the outcome changes. `address` is where others can dial,
 * or NULL if `text` is a warning. */
typedef void rumor_mapping_report(void *context, const char *address, const char *text);

/* Returns after the first report, which takes some seconds at most. A router that refuses is no
 * failure: it is asked again every minute. NULL without memory or a thread. */
rumor_port_mapper *rumor_port_mapper_open(unsigned port, rumor_mapping_report *report,
                                          void *context);
void rumor_port_mapper_close(rumor_port_mapper *mapper); /* Gives the port back. Accepts NULL. */
