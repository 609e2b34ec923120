/* gossip/peer/options.h: the options that `rumor run` and librumor share, from text to a peer's
 * configuration. Each has its own sources of that text. Any thread, and any locale. */
#pragma once

#include "gossip/net/address.h"
#include "gossip/peer/peer.h"

/* All zeros has none. It points into itself, so do not copy it. */
typedef struct {
    rumor_peer_config config; /* All but the key and the callbacks. */
    bool listens_beyond_loopback, dials_beyond_loopback;
    rumor_address first_seed;
    rumor_invitation invitation;

    const char *seeds[RUMOR_MAX_SEEDS];
    char seed_texts[RUMOR_MAX_SEEDS][RUMOR_MAX_ADDRESS + 1];
    char listen[RUMOR_MAX_ADDRESS + 1], advertise[RUMOR_MAX_ADDRESS + 1], name[RUMOR_MAX_NAME + 1];
} rumor_peer_options;

/* The error names the fault, and the caller adds the option. */
typedef rumor_status rumor_option_reader(const char *text, rumor_peer_options *out,
                                         rumor_error *err);

rumor_option_reader rumor_read_seeds; /* Joined by commas or spaces. */
rumor_option_reader rumor_read_listen, rumor_read_advertise, rumor_read_name, rumor_read_bandwidth;
rumor_option_reader rumor_read_map_port; /* A switch. */
/* A path. Its seeds come after those read so far. It holds a secret, so wipe `out` after use. */
rumor_option_reader rumor_read_invite;

rumor_status rumor_read_key_file(const char *path, rumor_key *key, rumor_error *err);
rumor_status rumor_read_invitation_file(const char *path, rumor_invitation *out, rumor_error *err);

/* 1, true, yes or on, and their opposites. */
rumor_status rumor_read_switch(const char *text, bool *on, rumor_error *err);

typedef struct {
    char text[40];
} rumor_variable;

rumor_variable rumor_option_variable(const char *option); /* "key-file" gives RUMOR_KEY_FILE. */
