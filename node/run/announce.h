/* node/run/announce.h: what a node tells its user in words, as it starts and as it meets others. */
#pragma once

#include "node/run/launch.h"

/* The job, the data, any warnings about them, and the command that joins this node. */
void rumor_announce_start(const rumor_launch *l, uint64_t wait_for);
/* The same in two parts, for a founder that gathers the sites before its job is settled. The second
 * repeats the `start` event if the model no longer has so many `parameters`. */
void rumor_announce_gathering(const rumor_launch *l, uint64_t wait_for);
void rumor_announce_gathered(const rumor_launch *l, size_t parameters);
/* The peer's `notify`, so it runs on the loop thread. `context` is the node. */
void rumor_announce_notice(void *context, const rumor_notice *notice);
void rumor_announce_relay(rumor_log *log, const rumor_peer *peer, const rumor_settings *settings);

/* It follows the address. */
#define RUMOR_PRIVATE_ADDRESS_ADVICE                                                               \
    "is a private address, which works only within its own network or VPN; for members "           \
    "elsewhere, start the founder with --map-port, or forward its port and give --advertise, or "  \
    "run 'rumor relay' on a public machine"
