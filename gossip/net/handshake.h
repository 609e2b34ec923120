/* gossip/net/handshake.h: finds out why a seed is silent. ZeroMQ reports a wrong key, a closed port
 * and a web server alike, by retrying for ever; but only the first should end the node. */
#pragma once

#include "gossip/net/key.h"

/* Blocks for a few seconds at most, plus a name look-up. `keys` is NULL without encryption.
 * RUMOR_OK if the seed would let us in, RUMOR_REFUSED if it never will, and RUMOR_FAILED if it
 * cannot be reached yet. */
rumor_status rumor_handshake_probe(const char *address, const rumor_key_pair *keys,
                                   rumor_error *err);
