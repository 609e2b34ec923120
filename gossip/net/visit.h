/* gossip/net/visit.h: a connection to one member from a thread that may block, by someone who need
 * not be a member. One thread uses a visit at a time. */
#pragma once

#include "gossip/net/address.h"
#include "gossip/net/keyring.h"
#include "gossip/wire/summary.h"

typedef struct rumor_visit rumor_visit;

typedef struct {
    void *context; /* ZeroMQ's. */
    bool has_keys;
    rumor_keyring keys;
    uint64_t id;
} rumor_visitor;

/* With a new id. `keys` is NULL without encryption. */
rumor_visitor rumor_visitor_make(void *context, const rumor_keyring *keys);

/* Borrows `visitor`. Returns at once, and a failure to connect shows as silence. NULL if no socket
 * can be made. */
rumor_visit *rumor_visit_open(const rumor_visitor *visitor, const rumor_address *numeric);
void rumor_visit_close(rumor_visit *visit); /* Accepts NULL. */

/* Never blocks. With `to`, the listener passes it on to that member. */
void rumor_visit_send(rumor_visit *visit, rumor_message message);
/* NULL if nothing sound comes within `timeout_ms`. Borrowed until the next call. From a member of
 * another version, only `version` is set. */
const rumor_message *rumor_visit_receive(rumor_visit *visit, uint64_t timeout_ms);

/* Asks the member at HOST:PORT for its snapshot of the cluster, which the caller frees. `key` is
 * NULL for a cluster without one. Blocks for some seconds at most. RUMOR_REFUSED for a wrong or
 * missing key or another version, RUMOR_FAILED if nothing answers. */
rumor_status rumor_ask_for_snapshot(const char *address, const rumor_key *key,
                                    rumor_cluster_snapshot **out, rumor_error *err);
/* The same with any member's keys. */
rumor_status rumor_ask_for_snapshot_with(const char *address, const rumor_keyring *keys,
                                         rumor_cluster_snapshot **out, rumor_error *err);
/* Gives it a revocation, and waits until it has taken that. Fails as above. */
rumor_status rumor_deliver_revocation(const char *address, const rumor_keyring *keys,
                                      const rumor_revocation *revocation, rumor_error *err);
