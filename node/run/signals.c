#include "node/run/signals.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_bool stop_requested;
static rumor_peer *_Atomic peer_to_stop;

static void on_signal(int number) {
    (void)number;
    stop_requested = true;
    rumor_peer *peer = peer_to_stop;
    if (peer)
        rumor_peer_leave(peer);
}

void rumor_signals_prepare(void) {
    struct sigaction stop = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* As it is under nohup. */
        sigaction(SIGHUP, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* A file-size limit is then an error like a full disk. */
}

void rumor_signals_stop(rumor_peer *peer) {
    peer_to_stop = peer;
    if (peer && stop_requested)
        rumor_peer_leave(peer);
}

bool rumor_signals_have_come(void) {
    return stop_requested;
}
