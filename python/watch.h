/* python/watch.h: the warnings and the live page of `rumor run`, for a loop. No Python is here. */
#pragma once

#include "gossip/library/extras.h"
#include "node/watch/dashboard.h"

/* All zeros is closed. */
typedef struct {
    rumor_peer *peer;
    rumor_dashboard *dashboard; /* Or NULL. */
    rumor_diagnosis diagnosis;
    rumor_alert alerts[RUMOR_ALERT_KINDS]; /* The diagnosis's, with advice that suits a loop. */
} rumor_loop_watch;

/* Borrows `peer`. `http` is where to serve the page, or NULL. */
rumor_status rumor_loop_watch_open(rumor_loop_watch *watch, rumor_peer *peer, const char *http,
                                   rumor_error *err);
void rumor_loop_watch_close(rumor_loop_watch *watch);

/* Brings `alerts` and the page up to date. Returns the summary's `agreement`. */
uint64_t rumor_loop_watch_read(rumor_loop_watch *watch, const rumor_loop_reading *reading);
