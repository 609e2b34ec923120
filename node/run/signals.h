/* node/run/signals.h: Ctrl-C, SIGTERM and a hang-up make the process's peer leave. */
#pragma once

#include "gossip/peer/peer.h"

void rumor_signals_prepare(void);
/* It leaves at once if a signal has come already. Pass NULL before closing it. */
void rumor_signals_stop(rumor_peer *peer);
bool rumor_signals_have_come(void);
