/* gossip/net/key.h: the cluster's shared secret. Any thread. */
#pragma once

#include "base/error.h"

enum { RUMOR_KEY_BYTES = 32, RUMOR_KEY_TEXT = 80 };

typedef struct {
    unsigned char bytes[RUMOR_KEY_BYTES];
} rumor_key;

rumor_status rumor_key_generate(rumor_key *key, rumor_error *err);
/* "rumor-key-1-" and 64 hex digits. */
void rumor_key_format(const rumor_key *key, char out[RUMOR_KEY_TEXT]);
/* Accepts white space around it. The error never quotes `text`. */
rumor_status rumor_key_parse(const char *text, rumor_key *key, rumor_error *err);

/* Overwrites the digits of any key in `text`. */
void rumor_key_mask(char *text);

/* Every member has the same CURVE pair and uses it on both ends of a connection. So knowing
 * the public half proves nothing; the handshake proves that each end has the secret half. */
typedef struct {
    unsigned char public_key[RUMOR_KEY_BYTES], secret_key[RUMOR_KEY_BYTES];
} rumor_key_pair;

rumor_key_pair rumor_key_derive(const rumor_key *key);
