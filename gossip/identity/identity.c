/* A credential is the member's public key, the owner's signature, and the name. */
#include "gossip/identity/identity.h"

#include <string.h>

#include "gossip/wire/digest.h"

enum {
    SIGNATURE_AT = RUMOR_SALT_BYTES + RUMOR_PUBLIC_BYTES,
    NAME_AT = SIGNATURE_AT + RUMOR_SIGNATURE_BYTES,
};

_Static_assert(NAME_AT + RUMOR_MAX_NAME == RUMOR_MAX_BADGE, "the wire's limit");
_Static_assert(RUMOR_MAX_REVOCATIONS * sizeof(rumor_revocation) <= RUMOR_MAX_PAYLOAD,
               "they all travel in one message");

typedef unsigned char statement_hash[crypto_generichash_BYTES];

static void hash_statement(const rumor_statement *statement, statement_hash hash) {
    rumor_digester state;
    rumor_digest_begin(&state);
    rumor_digest_add(&state, statement->purpose, strlen(statement->purpose) + 1);
    rumor_digest_add(&state, statement->numbers, sizeof statement->numbers);
    rumor_digest_add(&state, statement->bytes.data, statement->bytes.size);
    crypto_generichash_final(&state, hash, sizeof(statement_hash));
}

void rumor_sign(const rumor_identity *identity, const rumor_statement *statement,
                char signature[RUMOR_SIGNATURE_BYTES]) {
    statement_hash hash;
    hash_statement(statement, hash);
    crypto_sign_detached((unsigned char *)signature, NULL, hash, sizeof hash, identity->secret);
}

bool rumor_verify(const unsigned char key[RUMOR_PUBLIC_BYTES], const rumor_statement *statement,
                  rumor_span signature) {
    statement_hash hash;
    hash_statement(statement, hash);
    return signature.size == RUMOR_SIGNATURE_BYTES &&
           !crypto_sign_verify_detached((const unsigned char *)signature.data, hash, sizeof hash,
                                        key);
}

/* ---- Badges ---- */

static rumor_span from_offset(rumor_span badge, size_t offset) {
    return badge.size > offset ? (rumor_span){badge.data + offset, badge.size - offset}
                               : rumor_span_of("");
}

rumor_span rumor_badge_credential(rumor_span badge) {
    return from_offset(badge, RUMOR_SALT_BYTES);
}

rumor_span rumor_badge_name(rumor_span badge) {
    return from_offset(badge, NAME_AT);
}

const unsigned char *rumor_badge_key(const rumor_identity *own, rumor_span badge) {
    return badge.size > NAME_AT ? (const unsigned char *)badge.data + RUMOR_SALT_BYTES : own->owner;
}

typedef char credential_terms[RUMOR_PUBLIC_BYTES + RUMOR_MAX_NAME];

static rumor_statement credential_statement(rumor_span badge, credential_terms terms) {
    rumor_span name = rumor_badge_name(badge);
    memcpy(mempcpy(terms, badge.data + RUMOR_SALT_BYTES, RUMOR_PUBLIC_BYTES), name.data, name.size);
    return (rumor_statement){"rumor credential", .bytes = {terms, RUMOR_PUBLIC_BYTES + name.size}};
}

static bool has_sound_credential(const rumor_identity *own, rumor_span badge) {
    credential_terms terms;
    if (badge.size <= NAME_AT || badge.size > RUMOR_MAX_BADGE)
        return false;
    rumor_statement statement = credential_statement(badge, terms);
    return rumor_verify(own->owner, &statement,
                        (rumor_span){badge.data + SIGNATURE_AT, RUMOR_SIGNATURE_BYTES});
}

bool rumor_badge_is_sound(const rumor_identity *own, rumor_span badge, uint64_t id) {
    return badge.size >= RUMOR_SALT_BYTES && rumor_digest(badge.data, badge.size) == id &&
           (badge.size == RUMOR_SALT_BYTES || has_sound_credential(own, badge));
}

/* ---- Identities ---- */

rumor_identity rumor_identity_of_owner(const unsigned char seed[RUMOR_SEED_BYTES]) {
    rumor_identity identity = {.badge_size = RUMOR_SALT_BYTES};
    crypto_sign_seed_keypair(identity.owner, identity.secret, seed);
    return identity;
}

rumor_identity rumor_identity_issue(const rumor_identity *owner, const char *name,
                                    const unsigned char seed[RUMOR_SEED_BYTES]) {
    size_t length = strnlen(name, RUMOR_MAX_NAME);
    rumor_identity member = {.badge_size = NAME_AT + length};
    memcpy(member.owner, owner->owner, sizeof member.owner);
    crypto_sign_seed_keypair((unsigned char *)member.badge + RUMOR_SALT_BYTES, member.secret, seed);
    memcpy(member.badge + NAME_AT, name, length);
    credential_terms terms;
    rumor_statement statement = credential_statement(rumor_identity_badge(&member), terms);
    rumor_sign(owner, &statement, member.badge + SIGNATURE_AT);
    return member;
}

bool rumor_identity_restore(const unsigned char owner[RUMOR_PUBLIC_BYTES],
                            const unsigned char seed[RUMOR_SEED_BYTES], rumor_span credential,
                            rumor_identity *out) {
    unsigned char key[RUMOR_PUBLIC_BYTES];
    *out = (rumor_identity){.badge_size = RUMOR_SALT_BYTES + credential.size};
    if (out->badge_size <= NAME_AT || out->badge_size > RUMOR_MAX_BADGE)
        return false;
    memcpy(out->owner, owner, sizeof out->owner);
    memcpy(out->badge + RUMOR_SALT_BYTES, credential.data, credential.size);
    crypto_sign_seed_keypair(key, out->secret, seed);
    return !memcmp(key, credential.data, sizeof key) &&
           has_sound_credential(out, rumor_identity_badge(out));
}

uint64_t rumor_identity_begin(rumor_identity *identity, uint64_t salt) {
    memcpy(identity->badge, &salt, RUMOR_SALT_BYTES);
    return rumor_digest(identity->badge, identity->badge_size);
}

rumor_span rumor_identity_badge(const rumor_identity *identity) {
    return (rumor_span){identity->badge, identity->badge_size};
}

/* ---- Records and revocations ---- */

static rumor_statement record_statement(const rumor_record *record,
                                        char buffer[RUMOR_MAX_RECORD_BYTES]) {
    return (rumor_statement){"rumor record", .bytes = rumor_wire_signed_part(record, buffer)};
}

void rumor_record_sign(const rumor_identity *identity, const rumor_record *record,
                       char signature[RUMOR_SIGNATURE_BYTES]) {
    char buffer[RUMOR_MAX_RECORD_BYTES];
    rumor_statement statement = record_statement(record, buffer);
    rumor_sign(identity, &statement, signature);
}

bool rumor_record_is_genuine(const rumor_identity *own, const rumor_record *record) {
    char buffer[RUMOR_MAX_RECORD_BYTES];
    rumor_statement statement = record_statement(record, buffer);
    rumor_span name = rumor_badge_name(record->badge);
    return (!name.size || rumor_span_equal(name, record->name)) &&
           rumor_badge_is_sound(own, record->badge, record->id) &&
           rumor_verify(rumor_badge_key(own, record->badge), &statement, record->signature);
}

static rumor_statement revocation_statement(const rumor_revocation *revocation) {
    return (rumor_statement){"rumor revocation",
                             .bytes = {revocation->name, sizeof revocation->name}};
}

rumor_revocation rumor_revocation_make(const rumor_identity *owner, const char *name) {
    rumor_revocation revocation = {0};
    rumor_span_copy(rumor_span_of(name), revocation.name, sizeof revocation.name);
    rumor_statement statement = revocation_statement(&revocation);
    rumor_sign(owner, &statement, revocation.signature);
    return revocation;
}

bool rumor_revocation_is_genuine(const rumor_identity *own, const rumor_revocation *revocation) {
    rumor_statement statement = revocation_statement(revocation);
    return *revocation->name && !revocation->name[RUMOR_MAX_NAME] &&
           rumor_verify(own->owner, &statement,
                        (rumor_span){revocation->signature, RUMOR_SIGNATURE_BYTES});
}
