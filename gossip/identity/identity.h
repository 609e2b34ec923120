/* gossip/identity/identity.h: who a node is, and what it signs, by libsodium's Ed25519.
 *
 * The owner's key signs a member's public key and name, which makes a credential. A process puts
 * random salt before its credential, which makes its badge, and its id is the badge's digest. So
 * nobody can take another's id. A holder of the owner's key signs with that, and its badge is salt
 * alone. Any thread. */
#pragma once

#include "gossip/wire/wire.h"

enum { RUMOR_SEED_BYTES = 32, RUMOR_PUBLIC_BYTES = 32, RUMOR_SALT_BYTES = 8 };

typedef struct {
    unsigned char owner[RUMOR_PUBLIC_BYTES];
    unsigned char secret[RUMOR_SEED_BYTES + RUMOR_PUBLIC_BYTES]; /* Its seed comes first. */
    char badge[RUMOR_MAX_BADGE];
    size_t badge_size;
} rumor_identity;

rumor_identity rumor_identity_of_owner(const unsigned char seed[RUMOR_SEED_BYTES]);
/* `name` has 1 to RUMOR_MAX_NAME bytes, and `seed` is random. */
rumor_identity rumor_identity_issue(const rumor_identity *owner, const char *name,
                                    const unsigned char seed[RUMOR_SEED_BYTES]);
/* False unless the owner has signed `credential`, and it is for `seed`. */
bool rumor_identity_restore(const unsigned char owner[RUMOR_PUBLIC_BYTES],
                            const unsigned char seed[RUMOR_SEED_BYTES], rumor_span credential,
                            rumor_identity *out);
/* Gives it a badge for one process or one visit, and returns the id. `salt` is random. */
uint64_t rumor_identity_begin(rumor_identity *identity, uint64_t salt);
rumor_span rumor_identity_badge(const rumor_identity *identity);

/* True if it is the badge of `id`, and of the same cluster as `own`. The rest assume so. */
bool rumor_badge_is_sound(const rumor_identity *own, rumor_span badge, uint64_t id);
rumor_span rumor_badge_credential(rumor_span badge); /* Empty for a holder of the owner's key, */
rumor_span rumor_badge_name(rumor_span badge);       /* and so is this. */
const unsigned char *rumor_badge_key(const rumor_identity *own, rumor_span badge);

/* What is signed. The purpose keeps a signature from serving for anything else. */
typedef struct {
    const char *purpose;
    uint64_t numbers[2];
    rumor_span bytes;
} rumor_statement;

void rumor_sign(const rumor_identity *identity, const rumor_statement *statement,
                char signature[RUMOR_SIGNATURE_BYTES]);
bool rumor_verify(const unsigned char key[RUMOR_PUBLIC_BYTES], const rumor_statement *statement,
                  rumor_span signature);

/* These cover all that only the member itself may change. */
void rumor_record_sign(const rumor_identity *identity, const rumor_record *record,
                       char signature[RUMOR_SIGNATURE_BYTES]);
bool rumor_record_is_genuine(const rumor_identity *own, const rumor_record *record);

/* The owner's word that a name is out for good. It travels, and is stored, as it is. */
typedef struct {
    char name[RUMOR_MAX_NAME + 1]; /* Filled with zeros. */
    char signature[RUMOR_SIGNATURE_BYTES];
} rumor_revocation;

enum { RUMOR_MAX_REVOCATIONS = 1024 };

rumor_revocation rumor_revocation_make(const rumor_identity *owner, const char *name);
bool rumor_revocation_is_genuine(const rumor_identity *own, const rumor_revocation *revocation);
