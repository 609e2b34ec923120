#include "node/settings/access.h"

#include <stdlib.h>
#include <string.h>

rumor_status rumor_access_find(const rumor_settings *settings, rumor_access *out,
                               rumor_error *err) {
    *out = (rumor_access){.path = rumor_path_in(settings->dir, "cluster.key")};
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
            "this node %s beyond loopback, so it needs the cluster's key: give --key-file with "
            "a copy of the founder's cluster.key, or set RUMOR_KEY",
            settings->peer.dials_beyond_loopback ? "dials" : "listens");
    out->origin = RUMOR_KEY_NEW;
    return rumor_key_generate(&out->key, err);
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

rumor_status rumor_access_store(const rumor_access *access, const char *dir, rumor_log *log,
                                rumor_error *err) {
    rumor_key stored;
    rumor_error ignored;
    if (access->origin == RUMOR_KEY_NONE ||
        (rumor_read_key_file(access->path.text, &stored, &ignored) == RUMOR_OK &&
         !memcmp(&stored, &access->key, sizeof stored)))
        return RUMOR_OK;
    rumor_path former = rumor_path_unused(dir, "former", ".key");
    if (rumor_path_exists(access->path.text))
        rumor_log_warn(log, "the key given is not the one stored, which is kept as %s",
                       former.text);
    return rumor_file_replace(access->path.text, former.text, 0600, print_key, &access->key, err);
}
