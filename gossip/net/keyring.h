/* gossip/net/keyring.h: all the keys that one node uses. Any thread. */
#pragma once

#include "gossip/identity/identity.h"
#include "gossip/net/key.h"

typedef struct {
    rumor_key_pair curve; /* The same on every member. It keeps outsiders from connecting. */
    rumor_identity identity;
} rumor_keyring;

/* The cluster's key is the owner's: whoever holds it can invite and revoke. */
rumor_keyring rumor_keyring_of(const rumor_key *key);
