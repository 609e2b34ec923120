#include "gossip/wire/digest.h"

#include <string.h>

void rumor_digest_begin(rumor_digester *state) {
    crypto_generichash_init(state, NULL, 0, crypto_generichash_BYTES);
}

void rumor_digest_add(rumor_digester *state, const void *bytes, size_t size) {
    crypto_generichash_update(state, bytes, size);
}

uint64_t rumor_digest_end(rumor_digester *state) {
    unsigned char hash[crypto_generichash_BYTES];
    uint64_t digest;
    crypto_generichash_final(state, hash, sizeof hash);
    memcpy(&digest, hash, sizeof digest);
    return digest ? digest : 1;
}

uint64_t rumor_digest(const void *bytes, size_t size) {
    rumor_digester state;
    rumor_digest_begin(&state);
    rumor_digest_add(&state, bytes, size);
    return rumor_digest_end(&state);
}
