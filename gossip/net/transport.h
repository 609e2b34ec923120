/* gossip/net/transport.h: what the listener and the dialer share. Loop thread only. */
#pragma once

#include "gossip/net/address.h"
#include "gossip/net/channel.h"
#include "gossip/net/keyring.h"
#include "gossip/wire/route.h"

typedef struct {
    rumor_pump pump;
    bool encrypted;
    rumor_keyring keys;
    bool loopback_only; /* Dial nothing else, whatever addresses members give. */
    void *context;
    void (*receive)(void *context, const rumor_route *origin, rumor_span frame);
    void (*warn)(void *context, const char *text);
    void (*link_lost)(void *context); /* A dialled connection has broken or stalled. */
} rumor_transport;

enum { RUMOR_HANDSHAKE_MS = 30000 }; /* CURVE's takes four round trips. */

static inline uint64_t rumor_round_trip_of(const rumor_transport *transport,
                                           uint64_t handshake_ms) {
    return handshake_ms / (transport->encrypted ? 4 : 2);
}

/* A socket with the limits and the keys that every connection needs. NULL, with errno set. */
rumor_channel *rumor_transport_socket(rumor_transport *transport, int type,
                                      rumor_channel_handler *handler, void *context);

/* These serve any thread. `keys` is NULL without encryption. False, with errno set. */
bool rumor_socket_prepare(void *socket, int type, const rumor_key_pair *keys);
void rumor_socket_connect(void *socket, const rumor_address *numeric); /* Failure is silence. */

static inline uint64_t rumor_clock_ms(void) {
    return uv_hrtime() / 1000000;
}

/* How long goodbyes may delay the exit. */
enum { RUMOR_GOODBYE_MS = 500 };
