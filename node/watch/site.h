/* node/watch/site.h: what --http serves. */
#pragma once

#include "gossip/peer.h"
#include "node/watch/diagnosis.h"

typedef struct rumor_site rumor_site;

/* Borrows `peer`. `*out` is NULL after a failure. */
rumor_status rumor_site_open(const char *where, rumor_peer *peer, rumor_site **out,
                             rumor_error *err);
void rumor_site_close(rumor_site *site); /* Accepts NULL. */
const char *rumor_site_address(const rumor_site *site);

/* Adds a moment to the page's curves. Any thread; it may wait while a page's data is gathered. */
void rumor_site_record(rumor_site *site, const rumor_picture *picture, const char *job,
                       const rumor_verdict verdicts[RUMOR_AILMENT_COUNT]);
