/* gossip/net/handshake.h: finds out why a seed is silent. ZeroMQ reports a wrong key, a closed port
 * and a web server alike, by retrying for ever; but only the first should end the node. */
#pragma once

#include <stdatomic.h>

#include "gossip/net/key.h"

/* Blocks for three round trips of at most 9 s, plus a name look-up, or until `*stop`, which may be
 * NULL. `keys` is NULL without encryption.
 * RUMOR_OK if the seed would let us in, RUMOR_REFUSED if it never will, and RUMOR_FAILED if it
 * cannot be reached yet. */
rumor_status rumor_handshake_probe(const char *address, const rumor_key_pair *keys,
                                   const atomic_bool *stop, rumor_error *err);
