/* node/store/admissions.h: the file `admissions` in a state directory: whom its owner has invited
 * and with which seeds, and the revocations that its node knows. Lines are only ever appended, so a
 * command and a running node may both write. Any thread. */
#pragma once

#include "gossip/net/invitation.h"
#include "node/system/files.h"

typedef struct {
    char seeds[RUMOR_INVITATION_SEEDS][RUMOR_MAX_ADDRESS + 1]; /* The latest, oldest first. */
    size_t seed_count;
    rumor_revocation revocations[RUMOR_MAX_REVOCATIONS]; /* Genuine ones, each once. */
    size_t revocation_count;
    bool has_invited_any, has_invited_name;
    size_t bad_line; /* The number of the first that is damaged, or 0. */
} rumor_admissions;

rumor_path rumor_admissions_path(const char *dir);
/* The caller frees `*out`, even after a failure. No file is an empty one. `name` may be NULL. */
rumor_status rumor_admissions_read(const char *dir, const rumor_identity *own, const char *name,
                                   rumor_admissions **out, rumor_error *err);
bool rumor_admissions_revoke(const rumor_admissions *admissions, const char *name);

/* Each returns once its line is on the disk. */
rumor_status rumor_admissions_add_seed(const char *dir, const char *address, rumor_error *err);
rumor_status rumor_admissions_add_name(const char *dir, const char *name, rumor_error *err);
rumor_status rumor_admissions_add_revocation(const char *dir, const rumor_revocation *revocation,
                                             rumor_error *err);
