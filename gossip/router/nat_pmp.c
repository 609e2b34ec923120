/* NAT-PMP (RFC 6886) through libnatpmp, which asks the default gateway. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <poll.h>

#include "gossip/router/mapping.h"

enum { TCP = 2, NOT_YET = -100, TICK_MS = 50, PATIENCE_MS = 2000 };

/* These two are laid out as in natpmp.h. */
typedef union {
    int socket;
    uint64_t room[32];
} session;

typedef struct {
    uint16_t type, result;
    uint32_t epoch;
    union {
        struct in_addr outside;
        struct {
            uint16_t port, outside_port;
            uint32_t lifetime_s;
        };
    };
} response;

typedef struct {
    int (*open)(session *, int has_gateway, in_addr_t gateway);
    int (*close)(session *);
    int (*ask_address)(session *);
    int (*ask_port)(session *, int protocol, uint16_t port, uint16_t outside, uint32_t lifetime_s);
    int (*read_or_retry)(session *, response *);
} library;

static bool load(library *api) {
    void *handle = dlopen("libnatpmp.so.1", RTLD_NOW);
    return handle && (api->open = dlsym(handle, "initnatpmp")) &&
           (api->close = dlsym(handle, "closenatpmp")) &&
           (api->ask_address = dlsym(handle, "sendpublicaddressrequest")) &&
           (api->ask_port = dlsym(handle, "sendnewportmappingrequest")) &&
           (api->read_or_retry = dlsym(handle, "readnatpmpresponseorretry"));
}

/* The library by itself would go on asking for two minutes. */
static bool await(const library *api, session *s, response *out) {
    int result = NOT_YET;
    for (unsigned waited_ms = 0; result == NOT_YET && waited_ms < PATIENCE_MS;
         waited_ms += TICK_MS) {
        poll(&(struct pollfd){.fd = s->socket, .events = POLLIN}, 1, TICK_MS);
        result = api->read_or_retry(s, out);
    }
    return result == 0;
}

static rumor_status ask(const library *api, session *s, rumor_mapping *mapping, rumor_error *err) {
    response address, port;
    if (api->ask_address(s) < 0 || !await(api, s, &address))
        return rumor_fail(err, RUMOR_FAILED, "the router does not answer, or has no address");
    uint16_t wanted = mapping->lifetime_s ? (uint16_t)mapping->outside.port : 0;
    if (api->ask_port(s, TCP, (uint16_t)mapping->port, wanted, mapping->lifetime_s) < 0 ||
        !await(api, s, &port))
        return rumor_fail(err, RUMOR_FAILED, "the router refuses");
    inet_ntop(AF_INET, &address.outside, mapping->outside.host, sizeof mapping->outside.host);
    mapping->outside.port = port.outside_port;
    mapping->lifetime_s = port.lifetime_s;
    return RUMOR_OK;
}

rumor_status rumor_map_by_nat_pmp(rumor_mapping *mapping, rumor_error *err) {
    library api;
    session s = {.socket = -1};
    if (!load(&api))
        return rumor_fail(err, RUMOR_FAILED, "libnatpmp is not installed");
    rumor_status status = api.open(&s, 0, 0) < 0
                              ? rumor_fail(err, RUMOR_FAILED, "there is no default gateway")
                              : ask(&api, &s, mapping, err);
    if (s.socket >= 0)
        api.close(&s);
    return status;
}
