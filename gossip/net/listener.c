#include "gossip/net/listener.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum {
    ROUTING_ID = 5, /* The size of those that ZeroMQ makes up. */
    /* Connections that have not yet shown the key. Past this the oldest is cut, so strangers can
     * hold only so many descriptors and buffers. */
    MOST_STRANGERS = 128,
    WARN_EVERY_MS = 30000,
    /* A member that dies in a handshake looks like an idle stranger, so a few are not news. */
    NOTEWORTHY_DROPS = 32,
};

typedef struct {
    int descriptor;
    char host[64];
    uint64_t accepted_ms;
} stranger;

struct rumor_listener {
    rumor_transport *transport;
    rumor_channel *router, *monitor, *zap_handler;
    unsigned port;
    stranger strangers[MOST_STRANGERS]; /* The oldest is first. */
    size_t stranger_count;
    bool has_dropped_out; /* The next disconnection is of one that gave up in its handshake. */
    int64_t unspoken;     /* Strangers that have shown the key, and sent nothing yet. */
    uint64_t drops, drops_since_ms, warn_at_ms;
};

static stranger *find_stranger(rumor_listener *listener, int descriptor) {
    for (size_t i = 0; i < listener->stranger_count; i++)
        if (listener->strangers[i].descriptor == descriptor)
            return &listener->strangers[i];
    return NULL;
}

static void forget_stranger(rumor_listener *listener, stranger *entry) {
    if (!entry)
        return;
    stranger *end = listener->strangers + --listener->stranger_count;
    memmove(entry, entry + 1, (size_t)(end - entry) * sizeof *entry);
}

static void turned_away(rumor_listener *listener, const stranger *entry, bool failed_handshake) {
    uint64_t now_ms = uv_now(listener->transport->pump.loop);
    if (now_ms > listener->drops_since_ms + WARN_EVERY_MS) {
        listener->drops_since_ms = now_ms;
        listener->drops = 0;
    }
    if ((++listener->drops < NOTEWORTHY_DROPS && !failed_handshake) ||
        now_ms < listener->warn_at_ms)
        return;
    listener->warn_at_ms = now_ms + WARN_EVERY_MS;
    char text[256];
    snprintf(text, sizeof text,
             "turned away a connection from %s: %s (reported at most every %d s)", entry->host,
             failed_handshake ? "it has the wrong key, or is not a rumor node"
                              : "one of many that never completed a handshake",
             WARN_EVERY_MS / 1000);
    listener->transport->warn(listener->transport->context, text);
}

/* The descriptor is ZeroMQ's, and may have been closed and reused since we heard of it. So it is
 * only shut down, and only if it is still a connection to our port: at worst a member redials. */
static void cut(const rumor_listener *listener, int descriptor) {
    struct sockaddr_storage local, remote;
    if (!getsockname(descriptor, (struct sockaddr *)&local, &(socklen_t){sizeof local}) &&
        !getpeername(descriptor, (struct sockaddr *)&remote, &(socklen_t){sizeof remote}) &&
        rumor_address_of_socket((struct sockaddr *)&local).port == listener->port)
        shutdown(descriptor, SHUT_RDWR);
}

static void on_accepted(rumor_listener *listener, int descriptor) {
    if (listener->stranger_count == MOST_STRANGERS) {
        cut(listener, listener->strangers[0].descriptor);
        turned_away(listener, listener->strangers, false);
        forget_stranger(listener, listener->strangers);
    }
    stranger *entry = &listener->strangers[listener->stranger_count++];
    *entry = (stranger){descriptor, "an unknown host", uv_now(listener->transport->pump.loop)};
    struct sockaddr_storage remote;
    if (!getpeername(descriptor, (struct sockaddr *)&remote, &(socklen_t){sizeof remote})) {
        rumor_address address = rumor_address_of_socket((struct sockaddr *)&remote);
        rumor_span_copy(rumor_span_of(address.host), entry->host, sizeof entry->host);
    }
}

/* A failed handshake is told by what it is not. Reporting HANDSHAKE_FAILED_PROTOCOL can overwrite
 * errno in libzmq 4.3.4, which then takes a corrupt frame for a full queue, and leaves its
 * connection open and unread. */
static void on_monitor_event(void *context, zmq_msg_t *parts, size_t count) {
    (void)count;
    rumor_listener *listener = context;
    uint16_t event;
    int32_t value;
    memcpy(&event, zmq_msg_data(parts), sizeof event);
    memcpy(&value, (const char *)zmq_msg_data(parts) + sizeof event, sizeof value);
    if (event == ZMQ_EVENT_LISTENING) {
        listener->transport->pump.listening = fcntl(value, F_DUPFD_CLOEXEC, 0);
    } else if (event == ZMQ_EVENT_ACCEPTED) {
        on_accepted(listener, value);
    } else if (event == ZMQ_EVENT_DISCONNECTED) {
        stranger *entry = find_stranger(listener, value);
        if (entry && !listener->has_dropped_out && listener->unspoken > 0)
            listener->unspoken--;
        else if (entry)
            turned_away(listener, entry, !listener->has_dropped_out);
        forget_stranger(listener, entry);
        listener->has_dropped_out = false;
    } else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        listener->unspoken++;
    } else {
        listener->has_dropped_out = true;
    }
}

/* ZeroMQ's authentication protocol (ZAP). Without this, CURVE would admit anyone who knows the
 * public key, whatever secret they hold. */
static void on_admission_request(void *context, zmq_msg_t *parts, size_t count) {
    enum { REQUEST_ID = 1, CLIENT_KEY = 6 };
    rumor_listener *listener = context;
    const rumor_transport *transport = listener->transport;
    bool admitted =
        !transport->encrypted ||
        (count == CLIENT_KEY + 1 && zmq_msg_size(&parts[CLIENT_KEY]) == RUMOR_KEY_BYTES &&
         !sodium_memcmp(zmq_msg_data(&parts[CLIENT_KEY]), transport->keys.curve.public_key,
                        RUMOR_KEY_BYTES));
    rumor_span none = rumor_span_of("");
    rumor_span reply[] = {rumor_span_of("1.0"),
                          rumor_span_of_part(&parts[REQUEST_ID]),
                          rumor_span_of(admitted ? "200" : "400"),
                          none,
                          none,
                          none};
    rumor_channel_send(listener->zap_handler, reply, RUMOR_COUNT(reply));
}

static void name_caller(zmq_msg_t *payload, rumor_route *origin) {
    const char *host = zmq_msg_gets(payload, "Peer-Address");
    if (!host)
        host = "";
    else if (!strncmp(host, "::ffff:", 7))
        host += 7;
    snprintf(origin->address, sizeof origin->address, strchr(host, ':') ? "[%s]" : "%s", host);
}

static void on_message(void *context, zmq_msg_t *parts, size_t count) {
    rumor_listener *listener = context;
    if (count != 2 || zmq_msg_size(&parts[0]) != ROUTING_ID)
        return;
    rumor_route origin = {.caller = UINT64_C(1) << 8 * ROUTING_ID}; /* So that it is never 0. */
    memcpy(&origin.caller, zmq_msg_data(&parts[0]), ROUTING_ID);
    const rumor_transport *transport = listener->transport;
    stranger *entry = find_stranger(listener, zmq_msg_get(&parts[1], ZMQ_SRCFD));
    if (entry)
        origin.round_trip_ms =
            rumor_round_trip_of(transport, uv_now(transport->pump.loop) - entry->accepted_ms);
    listener->unspoken -= entry != NULL;
    forget_stranger(listener, entry);
    if (!zmq_msg_size(&parts[1])) { /* The dialer asks whether the connection still works. */
        rumor_listener_send(listener, origin.caller, rumor_span_of(""));
        return;
    }
    name_caller(&parts[1], &origin);
    transport->receive(transport->context, &origin, rumor_span_of_part(&parts[1]));
}

void rumor_listener_send(rumor_listener *listener, uint64_t caller, rumor_span frame) {
    rumor_channel_send(listener->router, (rumor_span[]){{(const char *)&caller, ROUTING_ID}, frame},
                       2);
}

/* The ZAP handler comes first, or the port would be open to all for a moment. */
static bool open_sockets(rumor_listener *listener) {
    static const char monitor_endpoint[] = "inproc://listener-monitor";
    rumor_pump *pump = &listener->transport->pump;
    listener->zap_handler = rumor_channel_open(pump, ZMQ_REP, on_admission_request, listener);
    listener->monitor = rumor_channel_open(pump, ZMQ_PAIR, on_monitor_event, listener);
    listener->router =
        rumor_transport_socket(listener->transport, ZMQ_ROUTER, on_message, listener);
    if (!listener->zap_handler || !listener->monitor || !listener->router)
        return false;
    void *router = rumor_channel_socket(listener->router);
    return !zmq_bind(rumor_channel_socket(listener->zap_handler), "inproc://zeromq.zap.01") &&
           !zmq_setsockopt(router, ZMQ_ZAP_DOMAIN, "rumor", strlen("rumor")) &&
           !zmq_socket_monitor(router, monitor_endpoint,
                               ZMQ_EVENT_LISTENING | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED |
                                   ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
                                   ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL) &&
           !zmq_connect(rumor_channel_socket(listener->monitor), monitor_endpoint);
}

static rumor_status bind_port(rumor_listener *listener, rumor_address *address, rumor_error *err) {
    size_t count;
    rumor_address named = *address;
    if (*named.host)
        RUMOR_TRY(rumor_address_resolve(&named, address, 1, &count, err));
    char endpoint[256] = "tcp://", text[RUMOR_MAX_ADDRESS + 1];
    rumor_address_format(address, text);
    rumor_text_append(endpoint, sizeof endpoint, "%s%s", *address->host ? "" : "*", text);
    rumor_channel_set(listener->router, ZMQ_IPV6,
                      !*address->host || rumor_address_is_ipv6(address));
    void *router = rumor_channel_socket(listener->router);
    if (zmq_bind(router, endpoint)) {
        const char *cause = errno == EADDRINUSE ? "the port is in use; choose another with --listen"
                            : errno == EADDRNOTAVAIL || errno == ENODEV
                                ? "this machine has no such address"
                                : zmq_strerror(errno);
        return rumor_fail(err, rumor_address_failure(errno), "cannot listen on %s: %s", text,
                          cause);
    }
    zmq_getsockopt(router, ZMQ_LAST_ENDPOINT, endpoint, &(size_t){sizeof endpoint});
    address->port = listener->port = (unsigned)strtoul(strrchr(endpoint, ':') + 1, NULL, 10);
    return RUMOR_OK;
}

rumor_status rumor_listener_open(rumor_transport *transport, rumor_address *address,
                                 rumor_listener **out, rumor_error *err) {
    rumor_listener *listener = calloc(1, sizeof *listener);
    *out = NULL;
    if (!listener)
        return rumor_out_of_memory(err);
    listener->transport = transport;
    rumor_status status =
        open_sockets(listener)
            ? bind_port(listener, address, err)
            : rumor_fail(err, RUMOR_FAILED, "cannot make a socket: %s", zmq_strerror(errno));
    if (status == RUMOR_OK)
        *out = listener;
    else
        rumor_listener_close(listener);
    return status;
}

void rumor_listener_close(rumor_listener *listener) {
    if (!listener)
        return;
    if (listener->router) /* Unread events would block ZeroMQ's thread. */
        zmq_socket_monitor(rumor_channel_socket(listener->router), NULL, 0);
    rumor_channel_close(listener->router, RUMOR_GOODBYE_MS);
    rumor_channel_close(listener->monitor, 0);
    rumor_channel_close(listener->zap_handler, 0);
    free(listener);
}
