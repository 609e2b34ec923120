#include "gossip/net/keyring.h"

#include <sodium.h>

rumor_keyring rumor_keyring_of(const rumor_key *key) {
    unsigned char seed[RUMOR_SEED_BYTES];
    crypto_kdf_derive_from_key(seed, sizeof seed, 1, "rumorown", key->bytes);
    rumor_keyring keyring = {rumor_key_derive(key), rumor_identity_of_owner(seed)};
    sodium_memzero(seed, sizeof seed);
    return keyring;
}
