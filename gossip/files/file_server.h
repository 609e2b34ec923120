/* gossip/files/file_server.h: the files that this node offers, and the readers that it serves. The
 * disk is read in libuv's pool, one chunk at a time. Loop thread only, except where noted. */
#pragma once

#include <uv.h>

#include "gossip/files/file.h"
#include "gossip/wire/route.h"

typedef struct rumor_shelf rumor_shelf;
typedef void rumor_shelf_sender(void *context, const rumor_route *route, rumor_span frame);

/* `id` is this node's. NULL without memory. */
rumor_shelf *rumor_shelf_new(uv_loop_t *loop, uint64_t id, rumor_shelf_sender *send, void *context);
void rumor_shelf_stop(rumor_shelf *shelf); /* Nothing more is sent. Accepts NULL. */
void rumor_shelf_free(rumor_shelf *shelf); /* Once the loop has ended. Accepts NULL. */

/* Any thread. The file stays open, so it may be renamed or replaced afterwards. */
rumor_status rumor_shelf_add(rumor_shelf *shelf, const char *path, const rumor_file_id *id,
                             rumor_error *err);
/* False if the frame is not a sound ASK_FILE, and so is someone else's business. */
bool rumor_shelf_take(rumor_shelf *shelf, const rumor_route *origin, rumor_span frame);
