/* `rumor invite`: the file that admits one named member. It needs no running node. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "node/commands/commands.h"
#include "node/run/announce.h"
#include "node/settings/access.h"
#include "node/store/admissions.h"
#include "node/watch/whereabouts.h"

static void add_seed(rumor_invitation *invitation, const char *address) {
    char known[RUMOR_MAX_ADDRESS + 1];
    size_t count = 0;
    for (rumor_span list = rumor_span_of(invitation->seeds); rumor_next_address(&list, known);
         count++)
        if (!strcmp(known, address))
            return;
    if (*address && count < RUMOR_INVITATION_SEEDS)
        rumor_text_append(invitation->seeds, sizeof invitation->seeds, "%s%s", count ? "," : "",
                          address);
}

/* Those given; or else those of earlier invitations, and the directory's own node unless its
 * address would only cost the member a wait. */
static rumor_status choose_seeds(const rumor_settings *settings, const rumor_admissions *admissions,
                                 const rumor_whereabouts *node, rumor_invitation *invitation,
                                 rumor_error *err) {
    const rumor_peer_config *given = &settings->peer.config;
    if (given->seed_count > RUMOR_INVITATION_SEEDS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "--seed: an invitation holds at most %d",
                          RUMOR_INVITATION_SEEDS);
    for (size_t i = 0; i < given->seed_count; i++)
        add_seed(invitation, given->seeds[i]);
    for (size_t i = 0; !given->seed_count && i < admissions->seed_count; i++)
        add_seed(invitation, admissions->seeds[i]);
    if (!given->seed_count && !(*invitation->seeds && rumor_text_is_private_address(node->address)))
        add_seed(invitation, node->address);
    if (!*invitation->seeds)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "no node has listened in %s, so give --seed HOST:PORT: where the member "
                          "can reach a relay, or the founder",
                          settings->dir);
    return RUMOR_OK;
}

static void report(const rumor_invitation *invitation, const char *path) {
    char seed[RUMOR_MAX_ADDRESS + 1];
    bool are_all_private = true;
    for (rumor_span list = rumor_span_of(invitation->seeds); rumor_next_address(&list, seed);)
        are_all_private &= rumor_text_is_private_address(seed);
    fprintf(stderr, "wrote %s, with the seed%s %s; give it to %s alone, for --invite\n", path,
            strchr(invitation->seeds, ',') ? "s" : "", invitation->seeds, invitation->name);
    if (are_all_private)
        fprintf(stderr, "%s " RUMOR_PRIVATE_ADDRESS_ADVICE "\n", seed);
}

static rumor_status store(const rumor_settings *settings, const rumor_access *access,
                          const rumor_whereabouts *node, const char *name, rumor_error *err) {
    const char *dir = settings->dir;
    if (access->origin == RUMOR_KEY_NEW) {
        RUMOR_TRY(rumor_dir_make(dir, err));
        RUMOR_TRY(rumor_key_write(access->path.text, &access->key, err));
        fprintf(stderr, "made the owner's key, %s; %s\n", access->path.text,
                node->has_run ? "the node there has run without one, so start it again"
                              : "start the founder with the same --dir");
    }
    for (size_t i = 0; i < settings->peer.config.seed_count; i++)
        RUMOR_TRY(rumor_admissions_add_seed(dir, settings->peer.config.seeds[i], err));
    return rumor_admissions_add_name(dir, name, err);
}

static rumor_status invite(const rumor_settings *settings, const rumor_access *access,
                           const rumor_admissions *admissions, const char *name, const char *path,
                           rumor_error *err) {
    rumor_whereabouts node = {0};
    rumor_invitation invitation;
    rumor_path log = rumor_log_path(settings->dir);
    if (rumor_admissions_revoke(admissions, name))
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s is revoked for good; choose another name",
                          name);
    if (rumor_path_exists(log.text))
        RUMOR_TRY(rumor_whereabouts_read(log.text, &node, err));
    RUMOR_TRY(rumor_invitation_issue(&access->key, name, &invitation, err));
    RUMOR_TRY(choose_seeds(settings, admissions, &node, &invitation, err));
    RUMOR_TRY(store(settings, access, &node, name, err));
    if (rumor_invitation_write(path, &invitation, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    report(&invitation, path);
    if (admissions->has_invited_name)
        fprintf(stderr, "%s was invited before; both files work, and one revocation ends both\n",
                name);
    return RUMOR_OK;
}

rumor_status rumor_invite(const rumor_flags *flags, rumor_error *err) {
    const char *path = flags->values[RUMOR_FLAG_TO];
    rumor_settings settings;
    rumor_access access;
    RUMOR_TRY(rumor_access_as_owner(flags, true, &settings, &access, err));
    if (!path)
        return rumor_fail(err, RUMOR_BAD_INPUT, "invite needs --to FILE, the file to write");
    if (rumor_path_exists(path))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s exists already; remove it, or name another with --to", path);
    rumor_admissions *admissions;
    rumor_status status = rumor_admissions_read(settings.dir, &access.keys.identity,
                                                flags->words[0], &admissions, err);
    if (status == RUMOR_OK)
        status = invite(&settings, &access, admissions, flags->words[0], path, err);
    free(admissions);
    return status;
}
