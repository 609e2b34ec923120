/* node/watch/dashboard.h: what --http serves. */
#pragma once

#include "gossip/peer/peer.h"
#include "node/watch/diagnosis.h"

typedef struct rumor_dashboard rumor_dashboard;

/* Borrows `peer`. `*out` is NULL after a failure. */
rumor_status rumor_dashboard_open(const char *where, rumor_peer *peer, rumor_dashboard **out,
                                  rumor_error *err);
void rumor_dashboard_close(rumor_dashboard *dashboard); /* Accepts NULL. */
const char *rumor_dashboard_address(const rumor_dashboard *dashboard);

/* Adds a moment to the page's curves. Any thread; it may wait while a page's data is gathered. */
void rumor_dashboard_record(rumor_dashboard *dashboard, const rumor_cluster_snapshot *snapshot,
                            const char *job, const rumor_alert alerts[RUMOR_ALERT_KINDS]);
