#include "gossip/net/key.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

static const char prefix[] = "rumor-key-1-";
enum { PREFIX = sizeof prefix - 1 };

rumor_status rumor_key_generate(rumor_key *key, rumor_error *err) {
    if (sodium_init() < 0)
        return rumor_fail(err, RUMOR_FAILED, "the system gives no random numbers");
    randombytes_buf(key->bytes, sizeof key->bytes);
    return RUMOR_OK;
}

void rumor_key_format(const rumor_key *key, char out[RUMOR_KEY_TEXT]) {
    memcpy(out, prefix, PREFIX);
    sodium_bin2hex(out + PREFIX, RUMOR_KEY_TEXT - PREFIX, key->bytes, sizeof key->bytes);
}

rumor_status rumor_key_parse(const char *text, rumor_key *key, rumor_error *err) {
    static const char space[] = " \t\r\n";

    text += strspn(text, space);
    size_t size = 0;
    const char *end;
    if (strstr(text, "rumor-invite-"))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "this is an invitation and not a key; give it with --invite");
    if (strncmp(text, prefix, PREFIX) != 0 ||
        sodium_hex2bin(key->bytes, sizeof key->bytes, text + PREFIX, strlen(text + PREFIX), NULL,
                       &size, &end) ||
        size != sizeof key->bytes || end[strspn(end, space)])
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "not a rumor key, which is '%s' and 64 hex digits; 'rumor keygen' makes one", prefix);
    return RUMOR_OK;
}

void rumor_key_mask(char *text) {
    while ((text = strcasestr(text, prefix))) {
        text += PREFIX;
        memset(text, '*', strspn(text, "0123456789abcdefABCDEF"));
    }
}

rumor_key_pair rumor_key_derive(const rumor_key *key) {
    unsigned char seed[crypto_box_SEEDBYTES];
    crypto_kdf_derive_from_key(seed, sizeof seed, 1, "rumorzmq", key->bytes);
    rumor_key_pair pair;
    crypto_box_seed_keypair(pair.public_key, pair.secret_key, seed);
    sodium_memzero(seed, sizeof seed);
    return pair;
}
