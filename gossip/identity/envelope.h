/* gossip/identity/envelope.h: a message that proves its sender from end to end, whichever
 * connections and members carry it.
 *
 * It is sealed with libsodium's crypto_box, so that only its recipient can read it. A first request
 * to an address cannot be, since nobody knows who listens there, and is signed instead. Any thread.
 */
#pragma once

#include "gossip/identity/identity.h"

/* What two parties work out from one's secret key and the other's public key. */
typedef struct {
    unsigned char bytes[32];
    bool is_made;
} rumor_box_key;

/* Does nothing if it is made already. False if the badge's key is unusable. */
bool rumor_box_key_make(rumor_box_key *key, const rumor_identity *own, rumor_span badge);

typedef struct {
    const rumor_box_key *key; /* NULL to sign. */
    uint64_t serial;          /* Above 0, and never used twice under one `from`: it is the nonce. */
    bool shows_badge;         /* The recipient may not know the sender. */
} rumor_sealing;

/* Returns the size of the frame, or 0 if the message does not fit. */
size_t rumor_envelope_close(const rumor_identity *own, rumor_sealing sealing, rumor_message message,
                            char frame[RUMOR_MAX_FRAME]);

static inline bool rumor_is_envelope(const rumor_message *message) {
    return message->type == RUMOR_MSG_ENVELOPE || message->type == RUMOR_MSG_BULK_ENVELOPE;
}

/* Replaces an envelope with what it holds, which borrows from its frame, `buffer` and `records`.
 * `badge` is that of its `from`, and `key` is made if need be. False if it is not from there. */
bool rumor_envelope_open(const rumor_identity *own, rumor_span badge, rumor_box_key *key,
                         rumor_message *message, char buffer[RUMOR_MAX_FRAME],
                         rumor_record records[RUMOR_MAX_RECORDS]);
