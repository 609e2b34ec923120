#include "gossip/net/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_HOST = RUMOR_MAX_ADDRESS - sizeof "[]:65535" };

static rumor_status parse_port(const char *text, unsigned *port, rumor_error *err) {
    size_t digits = strspn(text, "0123456789");
    unsigned long value = strtoul(text, NULL, 10);
    if (!digits || text[digits] || value > UINT16_MAX)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the port must be a number up to 65535, not '%s'",
                          text);
    *port = (unsigned)value;
    return RUMOR_OK;
}

rumor_status rumor_address_parse(const char *text, rumor_address *out, rumor_error *err) {
    *out = (rumor_address){.port = RUMOR_DEFAULT_PORT};
    if (strstr(text, "://"))
        return rumor_fail(err, RUMOR_BAD_INPUT, "expected HOST:PORT, not a URL");
    bool bracketed = text[0] == '[';
    const char *host = text + bracketed;
    size_t length = strcspn(host, bracketed ? "]" : ":");
    const char *rest = host + length + (bracketed && host[length]);
    if (!bracketed && *rest && strchr(rest + 1, ':'))
        return rumor_fail(err, RUMOR_BAD_INPUT, "an IPv6 address needs brackets, as in [::1]:7600");
    if (length > LONGEST_HOST)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the host is over %d characters long",
                          LONGEST_HOST);
    rumor_span_copy((rumor_span){host, length}, out->host, sizeof out->host);
    if (!*text || !rumor_wire_address_ok(rumor_span_of(text)) || strpbrk(out->host, ",[]") ||
        (bracketed && (!host[length] || !rumor_address_is_ipv6(out))) || (*rest && *rest != ':'))
        return rumor_fail(err, RUMOR_BAD_INPUT, "expected HOST:PORT");
    return *rest ? parse_port(rest + 1, &out->port, err) : RUMOR_OK;
}

rumor_status rumor_address_parse_or_port(const char *text, rumor_address *out, rumor_error *err) {
    if (text[strspn(text, "0123456789")])
        return rumor_address_parse(text, out, err);
    *out = (rumor_address){0};
    return parse_port(text, &out->port, err);
}

bool rumor_address_is_ipv6(const rumor_address *address) {
    return strchr(address->host, ':') != NULL;
}

void rumor_address_format(const rumor_address *address, char out[RUMOR_MAX_ADDRESS + 1]) {
    snprintf(out, RUMOR_MAX_ADDRESS + 1, rumor_address_is_ipv6(address) ? "[%.*s]:%hu" : "%.*s:%hu",
             (int)LONGEST_HOST, address->host, (unsigned short)address->port);
}

rumor_address rumor_address_of_socket(const struct sockaddr *socket_address) {
    rumor_address address = {0};
    char port[8] = "";
    socklen_t size = socket_address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                                          : sizeof(struct sockaddr_in6);
    getnameinfo(socket_address, size, address.host, LONGEST_HOST, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    address.port = (unsigned)strtoul(port, NULL, 10);
    static const char mapped[] = "::ffff:";
    if (!strncmp(address.host, mapped, strlen(mapped)) && strchr(address.host, '.'))
        memmove(address.host, address.host + strlen(mapped), sizeof address.host - strlen(mapped));
    return address;
}

bool rumor_address_is_numeric(const rumor_address *address) {
    struct in_addr ipv4;
    return rumor_address_is_ipv6(address) || inet_pton(AF_INET, address->host, &ipv4) == 1;
}

bool rumor_address_is_wildcard(const rumor_address *address) {
    return !*address->host || !strcmp(address->host, "0.0.0.0") || !strcmp(address->host, "::");
}

bool rumor_address_is_loopback(const rumor_address *address) {
    return !strcasecmp(address->host, "localhost") || !strcmp(address->host, "::1") ||
           (!strncmp(address->host, "127.", 4) && rumor_address_is_numeric(address));
}

bool rumor_address_is_private(const rumor_address *address) {
    unsigned char b[sizeof(struct in6_addr)];
    if (inet_pton(AF_INET, address->host, b) == 1)
        return b[0] == 10 || (b[0] == 172 && b[1] >> 4 == 1) || (b[0] == 192 && b[1] == 168) ||
               (b[0] == 100 && b[1] >> 6 == 1) || (b[0] == 169 && b[1] == 254);
    return inet_pton(AF_INET6, address->host, b) == 1 &&
           (b[0] >> 1 == 0xfc >> 1 || (b[0] == 0xfe && b[1] >> 6 == 2));
}

bool rumor_text_is_private_address(const char *text) {
    rumor_address address;
    return rumor_address_parse(text, &address, &(rumor_error){0}) == RUMOR_OK &&
           rumor_address_is_private(&address);
}

static const int families[] = {AF_INET, AF_INET6};

bool rumor_address_may_dial(const rumor_address *numeric, bool loopback_only) {
    return !rumor_address_is_wildcard(numeric) &&
           (!loopback_only || rumor_address_is_loopback(numeric));
}

rumor_status rumor_address_resolve(const rumor_address *address, rumor_address *out, size_t most,
                                   size_t *count, rumor_error *err) {
    struct addrinfo *found;
    *count = 0;
    int failure =
        getaddrinfo(address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return rumor_fail(err, RUMOR_BAD_INPUT, "cannot look up %s: %s", address->host,
                          gai_strerror(failure));
    for (size_t f = 0; f < 2; f++) {
        for (const struct addrinfo *entry = found; entry && *count < most; entry = entry->ai_next) {
            if (entry->ai_family == families[f]) {
                out[*count] = rumor_address_of_socket(entry->ai_addr);
                out[(*count)++].port = address->port;
            }
        }
    }
    freeaddrinfo(found);
    return *count ? RUMOR_OK
                  : rumor_fail(err, RUMOR_BAD_INPUT, "%s has no IP address", address->host);
}

static bool is_offered(const struct ifaddrs *entry, int family) {
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != family || !(entry->ifa_flags & IFF_UP) ||
        (entry->ifa_flags & IFF_LOOPBACK))
        return false;
    /* A link-local address means nothing without the peer's own name for the link. */
    return family == AF_INET ||
           !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr);
}

void rumor_address_interfaces(const rumor_address *wildcard, char out[RUMOR_MAX_ADDRESSES + 1]) {
    enum { MOST = 6 }; /* Leaves room for addresses that peers report. */
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        interfaces = NULL;
    out[0] = '\0';
    size_t family_count = strcmp(wildcard->host, "0.0.0.0") ? 2 : 1, count = 0;
    for (size_t f = 0; f < family_count; f++) {
        for (const struct ifaddrs *entry = interfaces; entry && count < MOST;
             entry = entry->ifa_next) {
            if (!is_offered(entry, families[f]))
                continue;
            rumor_address address = rumor_address_of_socket(entry->ifa_addr);
            address.port = wildcard->port;
            char text[RUMOR_MAX_ADDRESS + 1];
            rumor_address_format(&address, text);
            rumor_text_append(out, RUMOR_MAX_ADDRESSES + 1, "%s%s", count++ ? "," : "", text);
        }
    }
    if (!count)
        rumor_text_append(out, RUMOR_MAX_ADDRESSES + 1, "127.0.0.1:%u", wildcard->port);
    if (interfaces)
        freeifaddrs(interfaces);
}

rumor_status rumor_address_failure(int cause) {
    bool may_pass = cause == EADDRINUSE || cause == EADDRNOTAVAIL || cause == ENODEV;
    return may_pass ? RUMOR_FAILED : RUMOR_BAD_INPUT;
}
