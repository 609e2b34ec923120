/* gossip/library/options.h: librumor's options, from their text to an open peer. */
#pragma once

#include "gossip/peer/peer.h"

typedef enum {
    RUMOR_OPTION_SEED,
    RUMOR_OPTION_KEY,
    RUMOR_OPTION_KEY_FILE,
    RUMOR_OPTION_INVITE,
    RUMOR_OPTION_INSECURE,
    RUMOR_OPTION_LISTEN,
    RUMOR_OPTION_ADVERTISE,
    RUMOR_OPTION_NO_LISTEN,
    RUMOR_OPTION_MAP_PORT,
    RUMOR_OPTION_NAME,
    RUMOR_OPTION_BANDWIDTH,
    RUMOR_OPTION_DEVICE,
    RUMOR_OPTION_WAIT_FOR,
    RUMOR_OPTION_TIMEOUT,
    RUMOR_OPTION_EXCHANGE_EVERY,
    RUMOR_OPTION_ROWS,
    RUMOR_OPTIONS,
} rumor_option;

/* All zeros is none. */
typedef struct {
    char *texts[RUMOR_OPTIONS];
} rumor_options;

rumor_status rumor_options_set(rumor_options *options, const char *name, const char *value,
                               rumor_error *err);
void rumor_options_clear(rumor_options *options);

/* What the options say beyond the peer. */
typedef struct {
    bool has_seeds;
    uint64_t wait_for, timeout_s, exchange_every, rows; /* 0 if not given. */
    char device[RUMOR_MAX_DEVICE + 1];
} rumor_terms;

/* Fills in what is not set from the environment, and checks it all. `config` brings the callbacks.
 */
rumor_status rumor_options_open_peer(rumor_options *options, rumor_peer_config config,
                                     rumor_terms *terms, rumor_peer **out, rumor_error *err);
