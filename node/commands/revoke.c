/* `rumor revoke`: signs a revocation, stores it, and gives it to one member, which tells the rest.
 */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "gossip/net/visit.h"
#include "node/commands/commands.h"
#include "node/settings/access.h"
#include "node/store/admissions.h"
#include "node/watch/whereabouts.h"

typedef struct {
    const char *name;
    rumor_settings settings;
    rumor_access access;
    rumor_admissions *admissions;
    rumor_whereabouts node;

    const char *contact;            /* A member that answers, or NULL. */
    bool is_invitee, is_key_holder; /* What it knows of that name. */
    rumor_error silence;
} revoking;

/* True once a member is found that has others to tell, and is not the one to be revoked. */
static bool try_contact(revoking *r, const char *address) {
    rumor_cluster_snapshot *snapshot;
    if (!*address ||
        rumor_ask_for_snapshot_with(address, &r->access.keys, &snapshot, &r->silence) != RUMOR_OK)
        return false;
    bool has_company = false;
    for (size_t i = 0; i < snapshot->count; i++) {
        const rumor_member_snapshot *node = &snapshot->nodes[i];
        has_company |= i && node->state == RUMOR_ALIVE;
        if (!strcmp(node->name, r->name) && (node->is_invited || node->state <= RUMOR_SUSPECT))
            *(node->is_invited ? &r->is_invitee : &r->is_key_holder) = true;
    }
    bool is_other = strcmp(snapshot->nodes[0].name, r->name) != 0;
    free(snapshot);
    if (is_other && (has_company || !r->contact))
        r->contact = address;
    return is_other && has_company;
}

static void find_contact(revoking *r) {
    const rumor_peer_config *given = &r->settings.peer.config;
    bool is_found = false;
    for (size_t i = 0; !is_found && i < given->seed_count; i++)
        is_found = try_contact(r, given->seeds[i]);
    is_found = is_found || try_contact(r, r->node.here);
    for (size_t i = 0; !is_found && i < r->admissions->seed_count; i++)
        is_found = try_contact(r, r->admissions->seeds[i]);
    for (size_t i = 0; !is_found && i < RUMOR_RECALLED_MEMBERS; i++)
        is_found = try_contact(r, r->node.members[i]);
}

/* A slip in the name must not pass for a revocation. */
static rumor_status check_name(const revoking *r, rumor_error *err) {
    const rumor_admissions *admissions = r->admissions;
    if (r->is_key_holder)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s%s holds the cluster's key, and so cannot be revoked singly; start "
                          "the others again under a new key",
                          admissions->has_invited_name ? "the invitation is revoked, but " : "",
                          r->name);
    if (admissions->has_invited_name || r->is_invitee ||
        rumor_admissions_revoke(admissions, r->name))
        return RUMOR_OK;
    if (admissions->has_invited_any)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "no member of the name %s is running or was invited from %s; %s lists "
                          "those that were",
                          r->name, r->settings.dir, rumor_admissions_path(r->settings.dir).text);
    fprintf(stderr, "warning: no member of the name %s is known here, so check its spelling\n",
            r->name);
    return RUMOR_OK;
}

static rumor_status revoke_name(revoking *r, rumor_error *err) {
    const char *dir = r->settings.dir;
    const rumor_identity *owner = &r->access.keys.identity;
    RUMOR_TRY(rumor_admissions_read(dir, owner, r->name, &r->admissions, err));
    if (rumor_path_exists(rumor_log_path(dir).text))
        RUMOR_TRY(rumor_whereabouts_read(rumor_log_path(dir).text, &r->node, err));
    bool is_new = !rumor_admissions_revoke(r->admissions, r->name);
    if (is_new && r->admissions->revocation_count == RUMOR_MAX_REVOCATIONS)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%d names are revoked, which is the limit; the cluster needs a new key",
                          RUMOR_MAX_REVOCATIONS);
    rumor_revocation revocation = rumor_revocation_make(owner, r->name);
    /* A node that runs here then spreads it while addresses that do not answer are tried. */
    bool is_stored_early = is_new && r->admissions->has_invited_name;
    if (is_stored_early)
        RUMOR_TRY(rumor_admissions_add_revocation(dir, &revocation, err));
    find_contact(r);
    RUMOR_TRY(check_name(r, err));
    if (is_new && !is_stored_early)
        RUMOR_TRY(rumor_admissions_add_revocation(dir, &revocation, err));

    if (r->contact &&
        rumor_deliver_revocation(r->contact, &r->access.keys, &revocation, &r->silence) == RUMOR_OK)
        fprintf(stderr, "%s is revoked; the member at %s has it, and tells the rest\n", r->name,
                r->contact);
    else if (r->node.has_run)
        fprintf(stderr,
                "%s is revoked, but no member answers here; the node of %s tells the rest "
                "whenever it runs, or give --seed with a member that does\n",
                r->name, dir);
    else
        return rumor_fail(err, RUMOR_FAILED,
                          "the revocation of %s is stored, but no member has heard of it%s%s; run "
                          "this again with --seed and a running member's HOST:PORT",
                          r->name, *r->silence.message ? ": " : "", r->silence.message);
    return RUMOR_OK;
}

rumor_status rumor_revoke(const rumor_flags *flags, rumor_error *err) {
    revoking r = {.name = flags->words[0]};
    RUMOR_TRY(rumor_access_as_owner(flags, false, &r.settings, &r.access, err));
    rumor_status status = revoke_name(&r, err);
    free(r.admissions);
    return status;
}
