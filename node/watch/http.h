/* node/watch/http.h: a small read-only HTTP server on a thread of its own. It holds at most 64
 * connections, 16 from one other machine, and drops one that is idle for 10 seconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/error.h"

typedef struct rumor_http rumor_http;

typedef struct {
    const char *path, *content_type;
    bool (*write)(void *context, FILE *body); /* On the server's thread. False without memory. */
} rumor_http_route;

/* `where` is [HOST]:PORT or PORT, and means 127.0.0.1 without a host. Borrows `routes`, which end
 * with one that has no path. `*out` is NULL after a failure. */
rumor_status rumor_http_open(const char *where, const rumor_http_route *routes, void *context,
                             rumor_http **out, rumor_error *err);
void rumor_http_close(rumor_http *http); /* Accepts NULL. */

const char *rumor_http_address(const rumor_http *http); /* With the real port. */
