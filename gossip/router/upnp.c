/* UPnP's Internet Gateway Device protocol through libminiupnpc, which looks for a router by
 * multicast on the local network. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "gossip/router/mapping.h"

enum {
    OLDEST_API = 16,
    NEWEST_API = 21,
    API_WITH_OUTSIDE_ADDRESS = 18, /* UPNP_GetValidIGD has two more arguments from then on. */
    SEARCH_MS = 2000,
    HOPS = 2,
    PORTS_TRIED = 8,
    PORT_TAKEN = 718,
    ONLY_PERMANENT = 725,
};

/* These two begin as UPNPUrls and IGDdatas do, and have room for the rest. */
typedef struct {
    char *control, *others[15];
} urls;

typedef struct {
    char names[3][128];
    int level;
    struct {
        char urls[3][128], type[128];
    } common, first, others[14];
} description;

typedef struct {
    void *(*discover)(int ms, const char *interface, const char *socket, int port, int ipv6,
                      unsigned char hops, int *error);
    void (*free_devices)(void *devices);
    int (*choose_old)(void *devices, urls *, description *, char *inside, int size);
    int (*choose)(void *devices, urls *, description *, char *inside, int, char *outside, int);
    void (*free_urls)(urls *);
    int (*get_address)(const char *url, const char *type, char *outside);
    int (*add)(const char *url, const char *type, const char *outside_port, const char *port,
               const char *inside, const char *label, const char *protocol, const char *remote,
               const char *lifetime);
    int (*remove)(const char *url, const char *type, const char *outside_port, const char *protocol,
                  const char *remote);
    int version;
} library;

typedef struct {
    urls urls;
    description about;
    char inside[64]; /* This machine's address. */
} router;

static bool load(library *api) {
    void *handle = NULL;
    for (int version = NEWEST_API; !handle && version >= OLDEST_API; version--) {
        char name[32];
        snprintf(name, sizeof name, "libminiupnpc.so.%d", api->version = version);
        handle = dlopen(name, RTLD_NOW);
    }
    return handle && (api->discover = dlsym(handle, "upnpDiscover")) &&
           (api->free_devices = dlsym(handle, "freeUPNPDevlist")) &&
           (api->choose_old = dlsym(handle, "UPNP_GetValidIGD")) &&
           (api->choose = dlsym(handle, "UPNP_GetValidIGD")) &&
           (api->free_urls = dlsym(handle, "FreeUPNPUrls")) &&
           (api->get_address = dlsym(handle, "UPNP_GetExternalIPAddress")) &&
           (api->add = dlsym(handle, "UPNP_AddPortMapping")) &&
           (api->remove = dlsym(handle, "UPNP_DeletePortMapping"));
}

static bool find_router(const library *api, router *r) {
    void *devices = api->discover(SEARCH_MS, NULL, NULL, 0, 0, HOPS, &(int){0});
    if (!devices)
        return false;
    char outside[64];
    int found = api->version < API_WITH_OUTSIDE_ADDRESS
                    ? api->choose_old(devices, &r->urls, &r->about, r->inside, sizeof r->inside)
                    : api->choose(devices, &r->urls, &r->about, r->inside, sizeof r->inside,
                                  outside, sizeof outside);
    api->free_devices(devices);
    return found > 0;
}

/* Returns UPnP's error code, or 0. */
static int request(const library *api, const router *r, const rumor_mapping *mapping) {
    char outside[12], inside[12], lifetime[12];
    snprintf(outside, sizeof outside, "%u", mapping->outside.port);
    snprintf(inside, sizeof inside, "%u", mapping->port);
    snprintf(lifetime, sizeof lifetime, "%u", mapping->lifetime_s);
    const char *url = r->urls.control, *type = r->about.first.type;
    if (!mapping->lifetime_s)
        return api->remove(url, type, outside, "TCP", NULL);
    int code = api->add(url, type, outside, inside, r->inside, "rumor", "TCP", NULL, lifetime);
    return code == ONLY_PERMANENT
               ? api->add(url, type, outside, inside, r->inside, "rumor", "TCP", NULL, "0")
               : code;
}

static rumor_status ask(const library *api, const router *r, rumor_mapping *mapping,
                        rumor_error *err) {
    rumor_address *outside = &mapping->outside;
    if (api->get_address(r->urls.control, r->about.first.type, outside->host) ||
        rumor_address_is_wildcard(outside) || rumor_address_is_ipv6(outside) ||
        !rumor_address_is_numeric(outside))
        return rumor_fail(err, RUMOR_FAILED, "the router has no public address");
    int code = request(api, r, mapping);
    for (size_t i = 1; code == PORT_TAKEN && i < PORTS_TRIED && outside->port < UINT16_MAX; i++) {
        outside->port++;
        code = request(api, r, mapping);
    }
    return code ? rumor_fail(err, RUMOR_FAILED, "the router refuses, with error %d", code)
                : RUMOR_OK;
}

rumor_status rumor_map_by_upnp(rumor_mapping *mapping, rumor_error *err) {
    library api;
    router r = {0};
    if (!load(&api))
        return rumor_fail(err, RUMOR_FAILED, "libminiupnpc is not installed");
    if (!find_router(&api, &r))
        return rumor_fail(err, RUMOR_FAILED, "no router answers");
    rumor_status status = ask(&api, &r, mapping, err);
    api.free_urls(&r.urls);
    return status;
}
