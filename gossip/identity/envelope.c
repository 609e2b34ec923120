#include "gossip/identity/envelope.h"

#include <sodium.h>
#include <string.h>

_Static_assert(sizeof(uint64_t[3]) == crypto_box_NONCEBYTES, "from, to and serial");

bool rumor_box_key_make(rumor_box_key *key, const rumor_identity *own, rumor_span badge) {
    unsigned char theirs[crypto_box_PUBLICKEYBYTES], ours[crypto_box_SECRETKEYBYTES];
    if (key->is_made)
        return true;
    key->is_made = !crypto_sign_ed25519_pk_to_curve25519(theirs, rumor_badge_key(own, badge)) &&
                   !crypto_sign_ed25519_sk_to_curve25519(ours, own->secret) &&
                   !crypto_box_beforenm(key->bytes, theirs, ours);
    sodium_memzero(ours, sizeof ours);
    return key->is_made;
}

static rumor_statement statement_of(const rumor_message *envelope, rumor_span contents) {
    return (rumor_statement){"rumor message", {envelope->from, envelope->to}, contents};
}

size_t rumor_envelope_close(const rumor_identity *own, rumor_sealing sealing, rumor_message message,
                            char frame[RUMOR_MAX_FRAME]) {
    char contents[RUMOR_MAX_FRAME], proof[RUMOR_SIGNATURE_BYTES];
    rumor_message envelope = {.type = rumor_wire_is_bulk(message.type) ? RUMOR_MSG_BULK_ENVELOPE
                                                                       : RUMOR_MSG_ENVELOPE,
                              .from = message.from,
                              .to = message.to};
    message.from = message.to = 0; /* The proof covers the envelope's. */
    size_t size = rumor_wire_encode(&message, contents, sizeof contents);
    if (!size)
        return 0;
    envelope.envelope.contents = (rumor_span){contents, size};
    if (sealing.shows_badge || !sealing.key)
        envelope.envelope.badge = rumor_identity_badge(own);
    if (sealing.key) {
        uint64_t nonce[] = {envelope.from, envelope.to, sealing.serial};
        crypto_box_detached_afternm((unsigned char *)contents, (unsigned char *)proof,
                                    (unsigned char *)contents, size, (unsigned char *)nonce,
                                    sealing.key->bytes);
        envelope.envelope.serial = sealing.serial;
    } else {
        rumor_statement statement = statement_of(&envelope, envelope.envelope.contents);
        rumor_sign(own, &statement, proof);
    }
    envelope.envelope.proof = (rumor_span){proof, sealing.key ? crypto_box_MACBYTES : sizeof proof};
    return rumor_wire_encode(&envelope, frame, RUMOR_MAX_FRAME);
}

bool rumor_envelope_open(const rumor_identity *own, rumor_span badge, rumor_box_key *key,
                         rumor_message *message, char buffer[RUMOR_MAX_FRAME],
                         rumor_record records[RUMOR_MAX_RECORDS]) {
    const rumor_message outer = *message;
    rumor_span contents = outer.envelope.contents, proof = outer.envelope.proof;
    if (outer.envelope.serial) {
        uint64_t nonce[] = {outer.from, outer.to, outer.envelope.serial};
        if (proof.size != crypto_box_MACBYTES || !rumor_box_key_make(key, own, badge) ||
            crypto_box_open_detached_afternm((unsigned char *)buffer,
                                             (const unsigned char *)contents.data,
                                             (const unsigned char *)proof.data, contents.size,
                                             (unsigned char *)nonce, key->bytes))
            return false;
        contents.data = buffer;
    } else {
        rumor_statement statement = statement_of(&outer, contents);
        if (!rumor_verify(rumor_badge_key(own, badge), &statement, proof))
            return false;
    }
    rumor_message inner;
    if (!rumor_wire_decode_enclosed(contents, &inner, records) || rumor_is_envelope(&inner))
        return false;
    inner.from = outer.from;
    inner.to = outer.to;
    inner.relayed = outer.relayed;
    *message = inner;
    return true;
}
