#include "node/watch/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "gossip/net/address.h"

enum { MOST_CONNECTIONS = 64, MOST_FROM_ONE_HOST = 16, IDLE_S = 10, REQUEST_BYTES = 32 * 1024 };

struct rumor_http {
    struct MHD_Daemon *daemon;
    const rumor_http_route *routes;
    void *context;
    bool is_on_loopback;
    char address[RUMOR_MAX_ADDRESS + 1];
};

static const char plain_text[] = "text/plain; charset=utf-8";

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned code,
                               const char *content_type, const char *body, size_t size) {
    const char *const headers[][2] = {
        {"Content-Type", content_type},
        {"Allow", "GET, HEAD"},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", "default-src 'none'; connect-src 'self'; img-src data:; "
                                    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"},
    };
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < RUMOR_COUNT(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned code, const char *why) {
    return respond(connection, code, plain_text, why, strlen(why));
}

/* Any web site can point its own name at 127.0.0.1, and so read a loopback server through a
 * visitor's browser. The browser then sends that name, which gives the trick away. */
static bool names_loopback(struct MHD_Connection *connection) {
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    rumor_address address;
    rumor_error ignored;
    return !host || (rumor_address_parse(host, &address, &ignored) == RUMOR_OK &&
                     rumor_address_is_loopback(&address));
}

static enum MHD_Result serve(const rumor_http *http, const rumor_http_route *route,
                             struct MHD_Connection *connection) {
    char *body = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&body, &size);
    bool is_whole = stream && route->write(http->context, stream) && !ferror(stream);
    is_whole &= stream && fclose(stream) == 0;
    enum MHD_Result result =
        is_whole ? respond(connection, MHD_HTTP_OK, route->content_type, body, size)
                 : refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory\n");
    free(body);
    return result;
}

/* Answering at the first call, before any body is read, also ends the connection after it. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state) {
    (void)version, (void)upload, (void)upload_size, (void)state;
    const rumor_http *http = context;
    if (http->is_on_loopback && !names_loopback(connection))
        return refuse(connection, MHD_HTTP_FORBIDDEN,
                      "this server is on loopback, so ask for it as localhost or 127.0.0.1\n");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only\n");
    for (const rumor_http_route *route = http->routes; route->path; route++)
        if (!strcmp(path, route->path))
            return serve(http, route, connection);
    return refuse(connection, MHD_HTTP_NOT_FOUND, "try /, /status, /metrics or /healthz\n");
}

static rumor_status read_address(const char *where, rumor_address *out, rumor_error *err) {
    rumor_address given;
    RUMOR_TRY(rumor_address_parse_or_port(where, &given, err));
    if (*given.host && (!strchr(where, ':') || where[strlen(where) - 1] == ']')) /* No port. */
        return rumor_fail(err, RUMOR_BAD_INPUT, "expected [HOST]:PORT, such as :7680");
    if (!*given.host)
        snprintf(given.host, sizeof given.host, "127.0.0.1");
    size_t count;
    return rumor_address_resolve(&given, out, 1, &count, err);
}

/* The library could do this, but would not say why it failed. */
static rumor_status listen_on(rumor_address *address, int *out, rumor_error *err) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    char port[8];
    snprintf(port, sizeof port, "%hu", (unsigned short)address->port);
    int failure = getaddrinfo(address->host, port, &hints, &found);
    if (failure)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s", gai_strerror(failure));
    struct sockaddr_storage bound;
    *out = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*out < 0 || setsockopt(*out, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(*out, found->ai_addr, found->ai_addrlen) || listen(*out, MOST_CONNECTIONS) ||
        getsockname(*out, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}))
        failure = errno;
    freeaddrinfo(found);
    if (!failure) {
        *address = rumor_address_of_socket((struct sockaddr *)&bound);
        return RUMOR_OK;
    }
    if (*out >= 0)
        close(*out);
    return rumor_fail(err, rumor_address_failure(failure), "cannot listen there: %s",
                      strerror(failure));
}

static rumor_status start(rumor_http *http, const char *where, rumor_error *err) {
    rumor_address address;
    int listener;
    RUMOR_TRY(read_address(where, &address, err));
    RUMOR_TRY(listen_on(&address, &listener, err));
    rumor_address_format(&address, http->address);
    http->is_on_loopback = rumor_address_is_loopback(&address);
    // clang-format off
    http->daemon = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, http,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, http->is_on_loopback ? 0U : MOST_FROM_ONE_HOST,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_S,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES,
        MHD_OPTION_END);
    // clang-format on
    return http->daemon ? RUMOR_OK : rumor_fail(err, RUMOR_FAILED, "cannot start the HTTP server");
}

rumor_status rumor_http_open(const char *where, const rumor_http_route *routes, void *context,
                             rumor_http **out, rumor_error *err) {
    *out = malloc(sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    **out = (rumor_http){.routes = routes, .context = context};
    rumor_status status = start(*out, where, err);
    if (status != RUMOR_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

void rumor_http_close(rumor_http *http) {
    if (http)
        MHD_stop_daemon(http->daemon); /* It closes the listener too. */
    free(http);
}

const char *rumor_http_address(const rumor_http *http) {
    return http->address;
}
