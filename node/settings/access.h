/* node/settings/access.h: which key or invitation a node uses, and keeping it in the state
 * directory. */
#pragma once

#include "gossip/net/key.h"
#include "node/settings/settings.h"
#include "node/system/files.h"
#include "node/system/log.h"

typedef struct {
    enum {
        RUMOR_KEY_NONE,
        RUMOR_KEY_GIVEN,
        RUMOR_KEY_STORED,
        RUMOR_KEY_NEW,
        RUMOR_KEY_INVITED,
    } origin;
    rumor_key key;      /* Unless it is invited. */
    rumor_keyring keys; /* From the one or the other. */
    rumor_path path;    /* Of the key, in the state directory. */
} rumor_access;

/* Adds --map-port and an invitation to the settings. That is --invite's, or the stored one of a
 * node that has no key. */
rumor_status rumor_access_read_flags(const rumor_flags *flags, rumor_settings *settings,
                                     rumor_error *err);
/* Takes that invitation, --key-file, RUMOR_KEY or the stored key, in that order. Makes a key for a
 * founder that needs one. Writes nothing. */
rumor_status rumor_access_find(const rumor_settings *settings, rumor_access *out, rumor_error *err);
/* The settings' configuration with these keys. It borrows from both. */
rumor_peer_config rumor_access_configure(const rumor_access *access,
                                         const rumor_settings *settings);
/* RUMOR_REFUSED if the directory knows that the settings' invitation is revoked. */
rumor_status rumor_access_check_standing(const rumor_settings *settings, rumor_error *err);
/* Call once a joiner is let in. What was stored for another cluster is kept under another name. */
rumor_status rumor_access_store(const rumor_access *access, const rumor_settings *settings,
                                rumor_log *log, rumor_error *err);
/* Stores an invitation for the founder itself, so that its key can be taken off the machine. */
rumor_status rumor_access_invite_self(const rumor_access *access, const char *dir, const char *name,
                                      rumor_error *err);

/* For `invite` and `revoke`: their NAME, their --dir and --seed, and the owner's key in that
 * directory. With `may_make`, one that has neither key nor invitation gets a new key. */
rumor_status rumor_access_as_owner(const rumor_flags *flags, bool may_make,
                                   rumor_settings *settings, rumor_access *out, rumor_error *err);

rumor_status rumor_key_write(const char *path, const rumor_key *key, rumor_error *err);
rumor_status rumor_invitation_write(const char *path, const rumor_invitation *invitation,
                                    rumor_error *err);
