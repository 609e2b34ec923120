#include "gossip/router/port_mapper.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/router/mapping.h"

enum {
    /* Short, so that the port of a node that was killed soon closes, and that a router which has
     * restarted is soon asked again. */
    LIFETIME_S = 120,
    SOONEST_RENEWAL_S = 5,
    TEXT = 512,
};

static const struct method {
    const char *name;
    rumor_mapping_method *ask;
} methods[] = {{"NAT-PMP", rumor_map_by_nat_pmp}, {"UPnP", rumor_map_by_upnp}};

struct rumor_port_mapper {
    rumor_mapping_report *report;
    void *context;
    uv_thread_t thread;
    uv_sem_t has_reported;
    uv_mutex_t lock; /* For `is_closing`. */
    uv_cond_t closed;
    bool is_closing;

    /* The thread's. */
    rumor_mapping mapping;
    const struct method *granted_by; /* Or NULL. */
    char said[TEXT];
};

static void say(rumor_port_mapper *mapper, const char *address, const char text[TEXT]) {
    if (strcmp(text, mapper->said) != 0)
        mapper->report(mapper->context, address, text);
    memcpy(mapper->said, text, TEXT);
}

static void announce(rumor_port_mapper *mapper) {
    char address[RUMOR_MAX_ADDRESS + 1], text[TEXT] = "";
    bool is_private = rumor_address_is_private(&mapper->mapping.outside);
    rumor_address_format(&mapper->mapping.outside, address);
    rumor_text_append(text, TEXT, "the router forwards %s to this node, by %s%s", address,
                      mapper->granted_by->name,
                      is_private ? ", but that address is private too, so another router stands "
                                   "before it; use a relay"
                                 : "");
    say(mapper, is_private ? NULL : address, text);
}

/* Returns the seconds until the next time. */
static uint64_t renew(rumor_port_mapper *mapper) {
    char text[TEXT] = "the router forwards no port to this node (";
    size_t first = mapper->granted_by ? (size_t)(mapper->granted_by - methods) : 0;
    for (size_t i = 0; i < RUMOR_COUNT(methods); i++) {
        const struct method *method = &methods[(first + i) % RUMOR_COUNT(methods)];
        rumor_mapping mapping = mapper->mapping;
        rumor_error err;
        mapping.lifetime_s = LIFETIME_S;
        if (method->ask(&mapping, &err) == RUMOR_OK) {
            mapper->mapping = mapping;
            mapper->granted_by = method;
            announce(mapper);
            return rumor_clamp(mapping.lifetime_s / 2, SOONEST_RENEWAL_S, LIFETIME_S / 2);
        }
        rumor_text_append(text, TEXT, "%s%s: %s", i ? "; " : "", method->name, err.message);
    }
    rumor_text_append(text, TEXT,
                      "); turn on UPnP in its settings, forward the port by hand, or use a relay");
    say(mapper, NULL, text);
    return LIFETIME_S / 2;
}

/* False once the mapper is closed. */
static bool rest(rumor_port_mapper *mapper, uint64_t seconds) {
    uv_mutex_lock(&mapper->lock);
    if (!mapper->is_closing)
        uv_cond_timedwait(&mapper->closed, &mapper->lock, seconds * 1000000000);
    bool goes_on = !mapper->is_closing;
    uv_mutex_unlock(&mapper->lock);
    return goes_on;
}

static void run(void *context) {
    rumor_port_mapper *mapper = context;
    sigset_t all; /* A router that hangs up would raise SIGPIPE. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    uint64_t rest_s = renew(mapper);
    uv_sem_post(&mapper->has_reported);
    while (rest(mapper, rest_s))
        rest_s = renew(mapper);
    mapper->mapping.lifetime_s = 0;
    if (mapper->granted_by) /* If this fails, the lease runs out. */
        mapper->granted_by->ask(&mapper->mapping, &(rumor_error){0});
}

static void release(rumor_port_mapper *mapper) {
    uv_cond_destroy(&mapper->closed);
    uv_mutex_destroy(&mapper->lock);
    uv_sem_destroy(&mapper->has_reported);
    free(mapper);
}

rumor_port_mapper *rumor_port_mapper_open(unsigned port, rumor_mapping_report *report,
                                          void *context) {
    rumor_port_mapper *mapper = malloc(sizeof *mapper);
    if (!mapper)
        return NULL;
    *mapper = (rumor_port_mapper){
        .report = report, .context = context, .mapping = {.port = port, .outside.port = port}};
    uv_sem_init(&mapper->has_reported, 0);
    uv_mutex_init(&mapper->lock);
    uv_cond_init(&mapper->closed);
    if (uv_thread_create(&mapper->thread, run, mapper)) {
        release(mapper);
        return NULL;
    }
    uv_sem_wait(&mapper->has_reported);
    return mapper;
}

void rumor_port_mapper_close(rumor_port_mapper *mapper) {
    if (!mapper)
        return;
    uv_mutex_lock(&mapper->lock);
    mapper->is_closing = true;
    uv_cond_signal(&mapper->closed);
    uv_mutex_unlock(&mapper->lock);
    uv_thread_join(&mapper->thread);
    release(mapper);
}
