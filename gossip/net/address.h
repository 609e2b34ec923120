/* gossip/net/address.h: HOST:PORT, as users type it and as the system has it. Any thread. */
#pragma once

#include <netdb.h>

#include "base/error.h"
#include "gossip/wire/wire.h"

enum { RUMOR_DEFAULT_PORT = 7600 };

typedef struct {
    char host[RUMOR_MAX_ADDRESS + 1]; /* Without brackets; empty for ":PORT". */
    unsigned port;
} rumor_address;

/* Reads HOST:PORT, [IPV6]:PORT, :PORT, or a host alone, which gets the default port. */
rumor_status rumor_address_parse(const char *text, rumor_address *out, rumor_error *err);
/* The same, but a number alone is a port, with no host. */
rumor_status rumor_address_parse_or_port(const char *text, rumor_address *out, rumor_error *err);
void rumor_address_format(const rumor_address *address, char out[RUMOR_MAX_ADDRESS + 1]);
/* IPv4 addresses that are mapped into IPv6 come out as IPv4. */
rumor_address rumor_address_of_socket(const struct sockaddr *socket_address);

bool rumor_address_is_ipv6(const rumor_address *address);
bool rumor_address_is_numeric(const rumor_address *address);
bool rumor_address_is_wildcard(const rumor_address *address);
bool rumor_address_is_loopback(const rumor_address *address); /* By its text: no look-up. */
/* True for a number that leads nowhere from the internet, as in a home, a VPN or carrier NAT. */
bool rumor_address_is_private(const rumor_address *address);
bool rumor_text_is_private_address(const char *text); /* The same of HOST:PORT. */
/* Members give addresses, and not all that they could give are a peer's. */
bool rumor_address_may_dial(const rumor_address *numeric, bool loopback_only);

/* Blocks, so keep it off the loop. Fills `out` with up to `most` numeric addresses, IPv4 first. */
rumor_status rumor_address_resolve(const rumor_address *address, rumor_address *out, size_t most,
                                   size_t *count, rumor_error *err);

/* Where other machines may find a listener on `wildcard`: its port on each interface, joined by
 * commas. Loopback only if there is nothing else. */
void rumor_address_interfaces(const rumor_address *wildcard, char out[RUMOR_MAX_ADDRESSES + 1]);

/* The status for a failure to bind. A port or an address may yet become free, as while a machine
 * starts, so that is no fault of the input, and whoever supervises the node should try again. */
rumor_status rumor_address_failure(int cause);
