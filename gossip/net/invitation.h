/* gossip/net/invitation.h: what admits one named member, and its text. Any thread. */
#pragma once

#include "gossip/net/keyring.h"

enum { RUMOR_INVITATION_SEEDS = 16, RUMOR_INVITATION_TEXT = 4608 };

#define RUMOR_INVITATION_MARK "rumor-invite-"

typedef struct {
    rumor_keyring keyring;
    char name[RUMOR_MAX_NAME + 1];
    char seeds[RUMOR_INVITATION_SEEDS * (RUMOR_MAX_ADDRESS + 1)]; /* Joined by commas; may be "". */
} rumor_invitation;

/* Fails unless `name` can be an invited member's. */
rumor_status rumor_invitation_check_name(const char *name, rumor_error *err);
/* With a new key pair, and no seeds yet. */
rumor_status rumor_invitation_issue(const rumor_key *owner, const char *name, rumor_invitation *out,
                                    rumor_error *err);
void rumor_invitation_format(const rumor_invitation *invitation, char out[RUMOR_INVITATION_TEXT]);
/* Accepts any text around it, and lines that mail has wrapped or quoted. The error never quotes
 * `text`. */
rumor_status rumor_invitation_parse(const char *text, rumor_invitation *out, rumor_error *err);
