#include "node/settings/access.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "node/store/admissions.h"

static rumor_path key_path(const char *dir) {
    return rumor_path_in(dir, "cluster.key");
}

static rumor_path invitation_path(const char *dir) {
    return rumor_path_in(dir, "member.invite");
}

/* ---- Finding ---- */

rumor_status rumor_access_read_flags(const rumor_flags *flags, rumor_settings *settings,
                                     rumor_error *err) {
    static const rumor_flag rivals[] = {RUMOR_FLAG_INVITE, RUMOR_FLAG_KEY_FILE,
                                        RUMOR_FLAG_INSECURE};
    rumor_peer_options *peer = &settings->peer;
    rumor_flag chosen;
    peer->config.maps_port = flags->values[RUMOR_FLAG_MAP_PORT];
    RUMOR_TRY(rumor_flag_choose(flags, rivals, RUMOR_COUNT(rivals), &chosen, err));
    if (chosen == RUMOR_FLAG_INVITE) {
        settings->key_file = NULL;
        peer->config.insecure = false;
        return rumor_read_invite(flags->values[chosen], peer, err);
    }
    const char *variable = getenv("RUMOR_KEY");
    rumor_path stored = invitation_path(settings->dir);
    if (chosen != RUMOR_FLAG_COUNT || (variable && *variable) ||
        rumor_path_exists(key_path(settings->dir).text) || !rumor_path_exists(stored.text))
        return RUMOR_OK;
    return rumor_read_invite(stored.text, peer, err);
}

static rumor_status find_key(const rumor_settings *settings, rumor_access *out, rumor_error *err) {
    const char *variable = getenv("RUMOR_KEY");
    if (settings->peer.config.insecure)
        return RUMOR_OK;
    out->origin = RUMOR_KEY_GIVEN;
    if (settings->key_file && !strncmp(settings->key_file, "rumor-key-", strlen("rumor-key-")) &&
        !rumor_path_exists(settings->key_file)) /* The usual message would print it. */
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--key-file takes a path; put the key itself in RUMOR_KEY");
    if (settings->key_file)
        return rumor_read_key_file(settings->key_file, &out->key, err);
    if (variable && *variable)
        return rumor_key_parse(variable, &out->key, err) == RUMOR_OK ? RUMOR_OK
                                                                     : rumor_wrap(err, "RUMOR_KEY");
    out->origin = RUMOR_KEY_STORED;
    if (rumor_path_exists(out->path.text))
        return rumor_read_key_file(out->path.text, &out->key, err);
    out->origin = RUMOR_KEY_NONE;
    if (!settings->peer.listens_beyond_loopback && !settings->peer.dials_beyond_loopback)
        return RUMOR_OK;
    if (settings->peer.config.seed_count)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "this node %s beyond loopback, so it needs the cluster's key: give --invite with an "
            "invitation, or --key-file with a copy of the founder's cluster.key, or set RUMOR_KEY",
            settings->peer.dials_beyond_loopback ? "dials" : "listens");
    if (rumor_path_exists(rumor_admissions_path(settings->dir).text))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s is gone, and a new key would not fit the invitations made with it; "
                          "put it back, or give --invite",
                          out->path.text);
    out->origin = RUMOR_KEY_NEW;
    return rumor_key_generate(&out->key, err);
}

static bool has_stored_key(const rumor_access *access) {
    rumor_key stored;
    return rumor_read_key_file(access->path.text, &stored, &(rumor_error){0}) == RUMOR_OK &&
           !memcmp(rumor_keyring_of(&stored).identity.owner, access->keys.identity.owner,
                   RUMOR_PUBLIC_BYTES);
}

rumor_status rumor_access_find(const rumor_settings *settings, rumor_access *out,
                               rumor_error *err) {
    const rumor_invitation *invitation = settings->peer.config.invitation;
    *out = (rumor_access){.path = key_path(settings->dir)};
    if (invitation) {
        out->origin = RUMOR_KEY_INVITED;
        out->keys = invitation->keyring;
        if (rumor_path_exists(out->path.text) && !has_stored_key(out))
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "the invitation is to another cluster than %s; give another --dir, "
                              "or move that file away",
                              out->path.text);
        return RUMOR_OK;
    }
    RUMOR_TRY(find_key(settings, out, err));
    if (out->origin != RUMOR_KEY_NONE)
        out->keys = rumor_keyring_of(&out->key);
    return RUMOR_OK;
}

rumor_peer_config rumor_access_configure(const rumor_access *access,
                                         const rumor_settings *settings) {
    rumor_peer_config config = settings->peer.config;
    if (access->origin != RUMOR_KEY_NONE && access->origin != RUMOR_KEY_INVITED)
        config.key = &access->key;
    return config;
}

rumor_status rumor_access_check_standing(const rumor_settings *settings, rumor_error *err) {
    const rumor_invitation *invitation = settings->peer.config.invitation;
    rumor_admissions *admissions;
    if (!invitation)
        return RUMOR_OK;
    rumor_status status =
        rumor_admissions_read(settings->dir, &invitation->keyring.identity, NULL, &admissions, err);
    if (status == RUMOR_OK && rumor_admissions_revoke(admissions, invitation->name))
        status = rumor_fail(err, RUMOR_REFUSED,
                            "the owner has revoked the invitation of %s, which is this node's",
                            invitation->name);
    free(admissions);
    return status;
}

rumor_status rumor_access_as_owner(const rumor_flags *flags, bool may_make,
                                   rumor_settings *settings, rumor_access *out, rumor_error *err) {
    if (flags->word_count != 1)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "give the member's NAME: one word, or several in quotes");
    RUMOR_TRY(rumor_invitation_check_name(flags->words[0], err));
    RUMOR_TRY(rumor_settings_read(flags, settings, err));
    *out = (rumor_access){.origin = RUMOR_KEY_STORED, .path = key_path(settings->dir)};
    if (rumor_path_exists(out->path.text)) {
        RUMOR_TRY(rumor_read_key_file(out->path.text, &out->key, err));
    } else if (may_make && !rumor_path_exists(invitation_path(settings->dir).text) &&
               !rumor_path_exists(rumor_admissions_path(settings->dir).text)) {
        out->origin = RUMOR_KEY_NEW;
        RUMOR_TRY(rumor_key_generate(&out->key, err));
    } else {
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s lacks the owner's key, cluster.key; give --dir with the founder's "
                          "directory, or any that has a copy of that file",
                          settings->dir);
    }
    out->keys = rumor_keyring_of(&out->key);
    return RUMOR_OK;
}

/* ---- Storing ---- */

static rumor_status print_invitation(FILE *file, const void *invitation, rumor_error *err) {
    (void)err; /* The flush reports any failure. */
    char text[RUMOR_INVITATION_TEXT];
    rumor_invitation_format(invitation, text);
    fputs(text, file);
    return RUMOR_OK;
}

rumor_status rumor_invitation_write(const char *path, const rumor_invitation *invitation,
                                    rumor_error *err) {
    return rumor_file_replace(path, NULL, 0600, print_invitation, invitation, err);
}

static rumor_status print_key(FILE *file, const void *key, rumor_error *err) {
    (void)err; /* The flush reports any failure. */
    char text[RUMOR_KEY_TEXT];
    rumor_key_format(key, text);
    fprintf(file, "%s\n", text);
    return RUMOR_OK;
}

rumor_status rumor_key_write(const char *path, const rumor_key *key, rumor_error *err) {
    return rumor_file_replace(path, NULL, 0600, print_key, key, err);
}

static rumor_status store_key(const rumor_access *access, const char *dir, rumor_log *log,
                              rumor_error *err) {
    if (access->origin == RUMOR_KEY_INVITED || has_stored_key(access))
        return RUMOR_OK;
    rumor_path former = rumor_path_unused(dir, "former", ".key");
    if (rumor_path_exists(access->path.text))
        rumor_log_warn(log, "the key given is not the one stored, which is kept as %s",
                       former.text);
    return rumor_file_replace(access->path.text, former.text, 0600, print_key, &access->key, err);
}

static rumor_status store_invitation(const rumor_invitation *invitation, const char *dir,
                                     rumor_error *err) {
    rumor_invitation stored;
    rumor_path path = invitation_path(dir), former = rumor_path_unused(dir, "former", ".invite");
    if (rumor_read_invitation_file(path.text, &stored, &(rumor_error){0}) == RUMOR_OK &&
        !memcmp(stored.keyring.identity.secret, invitation->keyring.identity.secret,
                sizeof stored.keyring.identity.secret))
        return RUMOR_OK;
    return rumor_file_replace(path.text, former.text, 0600, print_invitation, invitation, err);
}

rumor_status rumor_access_store(const rumor_access *access, const rumor_settings *settings,
                                rumor_log *log, rumor_error *err) {
    const rumor_invitation *invitation = settings->peer.config.invitation;
    if (access->origin != RUMOR_KEY_NONE)
        RUMOR_TRY(store_key(access, settings->dir, log, err));
    return invitation ? store_invitation(invitation, settings->dir, err) : RUMOR_OK;
}

rumor_status rumor_access_invite_self(const rumor_access *access, const char *dir, const char *name,
                                      rumor_error *err) {
    rumor_invitation invitation;
    if ((access->origin != RUMOR_KEY_NEW && access->origin != RUMOR_KEY_STORED) ||
        rumor_invitation_check_name(name, &(rumor_error){0}) != RUMOR_OK)
        return RUMOR_OK;
    RUMOR_TRY(rumor_invitation_issue(&access->key, name, &invitation, err));
    return store_invitation(&invitation, dir, err);
}
