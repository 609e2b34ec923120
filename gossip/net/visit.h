/* gossip/net/visit.h: a connection to one member from a thread that may block, by someone who need
 * not be a member. One thread uses a visit at a time. */
#pragma once

#include "gossip/net/address.h"
#include "gossip/net/key.h"
#include "gossip/wire/summary.h"

typedef struct rumor_visit rumor_visit;

typedef struct {
    void *context;              /* ZeroMQ's. */
    const rumor_key_pair *keys; /* NULL without encryption. */
    uint64_t id;                /* Not 0. */
} rumor_visitor;

/* Returns at once, and a failure to connect shows as silence. NULL if no socket can be made. */
rumor_visit *rumor_visit_open(const rumor_visitor *visitor, const rumor_address *numeric);
void rumor_visit_close(rumor_visit *visit); /* Accepts NULL. */

void rumor_visit_send(rumor_visit *visit, rumor_message message); /* Never blocks. */
/* NULL if nothing sound comes within `timeout_ms`. Borrowed until the next call. From a member of
 * another version, only `version` is set. */
const rumor_message *rumor_visit_receive(rumor_visit *visit, uint64_t timeout_ms);

/* Asks the member at HOST:PORT for its snapshot of the cluster, which the caller frees. `key` is
 * NULL for a cluster without one. Blocks for some seconds at most. RUMOR_REFUSED for a wrong or
 * missing key or another version, RUMOR_FAILED if nothing answers. */
rumor_status rumor_ask_for_snapshot(const char *address, const rumor_key *key,
                                    rumor_cluster_snapshot **out, rumor_error *err);
