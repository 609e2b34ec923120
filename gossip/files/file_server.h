/* gossip/files/file_server.h: the files that this node offers, and the readers that it serves. The
 * disk is read in libuv's pool, one chunk at a time. Loop thread only, except where noted. */
#pragma once

#include <uv.h>

#include "gossip/files/file.h"
#include "gossip/wire/route.h"

typedef struct rumor_file_server rumor_file_server;
typedef void rumor_file_server_sender(void *context, const rumor_route *route,
                                      const rumor_message *reply);

/* NULL without memory. */
rumor_file_server *rumor_file_server_new(uv_loop_t *loop, rumor_file_server_sender *send,
                                         void *context);
void rumor_file_server_stop(rumor_file_server *server); /* Nothing more is sent. Accepts NULL. */
void rumor_file_server_free(rumor_file_server *server); /* Once the loop has ended. Accepts NULL. */

/* Any thread. The file stays open, so it may be renamed or replaced afterwards. */
rumor_status rumor_file_server_add(rumor_file_server *server, const char *path,
                                   const rumor_file_id *id, rumor_error *err);

typedef struct {
    rumor_route route;
    uint64_t reader, offset;
    unsigned char hash[RUMOR_FILE_HASH_BYTES];
} rumor_file_request;

void rumor_file_server_take(rumor_file_server *server, const rumor_file_request *wanted);
