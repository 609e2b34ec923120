/* node/settings/access.h: which key a node uses, and keeping it in the state directory. */
#pragma once

#include "gossip/net/key.h"
#include "node/settings/settings.h"
#include "node/system/files.h"
#include "node/system/log.h"

typedef struct {
    enum { RUMOR_KEY_NONE, RUMOR_KEY_GIVEN, RUMOR_KEY_STORED, RUMOR_KEY_NEW } origin;
    rumor_key key;
    rumor_path path; /* In the state directory. */
} rumor_access;

/* Takes --key-file, RUMOR_KEY or the stored key, in that order. Makes one for a founder that needs
 * one. Writes nothing. */
rumor_status rumor_access_find(const rumor_settings *settings, rumor_access *out, rumor_error *err);
/* Call once a joiner is let in. A different stored key is kept under another name. */
rumor_status rumor_access_store(const rumor_access *access, const char *dir, rumor_log *log,
                                rumor_error *err);

rumor_status rumor_key_write(const char *path, const rumor_key *key, rumor_error *err);
