/* node/run/registrar.h: keeps a running node and its directory's `admissions` in step, from a
 * thread of its own. The peer hears what `rumor invite` and `rumor revoke` add to the file, and the
 * file gets the revocations that the peer hears of. */
#pragma once

#include "gossip/peer/peer.h"
#include "node/settings/access.h"

typedef struct rumor_registrar rumor_registrar;

/* Call before the peer's loop runs. Borrows all three. `*out` is NULL without a key, or after a
 * failure. */
rumor_status rumor_registrar_open(const char *dir, const rumor_access *access, rumor_peer *peer,
                                  rumor_log *log, rumor_registrar **out, rumor_error *err);
void rumor_registrar_close(rumor_registrar *registrar); /* Before the peer. Accepts NULL. */
