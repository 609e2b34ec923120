#include "gossip/net/seed_check.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "gossip/net/handshake.h"

enum {
    SLOW_SEED_MS = 5000, /* A seed that would let us in may just be loading its data. */
    ANSWERED_MS = 6000,  /* A seed that is still silent is reported to us more often than this. */
    SOONEST_REPEAT_MS = 10000,
    LATEST_REPEAT_MS = 600000,
};

static void probe(uv_work_t *work) {
    rumor_seed_check *check = work->data;
    const rumor_transport *transport = check->transport;
    check->finding.status = rumor_handshake_probe(
        check->current->address, transport->encrypted ? &transport->keys.curve : NULL, check->stop,
        &check->finding);
}

static void report(uv_work_t *work, int status) {
    (void)status;
    rumor_seed_check *check = work->data;
    struct rumor_seed_check_seed *seed = check->current;
    const rumor_error *finding = &check->finding;
    check->current = NULL;
    uint64_t now_ms = uv_now(work->loop);
    if (*check->stop ||
        (finding->status != RUMOR_REFUSED && now_ms > seed->last_silent_ms + ANSWERED_MS))
        return;
    /* On a slow link, the first answer takes twice as long as this probe did. */
    if (finding->status == RUMOR_OK &&
        check->silent_ms < SLOW_SEED_MS + 3 * (now_ms - check->began_ms)) {
        seed->again_at_ms = now_ms + SLOW_SEED_MS;
        return;
    }
    seed->again_at_ms = now_ms + rumor_clamp(check->silent_ms, SOONEST_REPEAT_MS, LATEST_REPEAT_MS);
    char text[sizeof finding->message + 512];
    bool is_private = finding->status != RUMOR_OK && rumor_text_is_private_address(seed->address);
    snprintf(text, sizeof text, "seed %s does not answer (%s); still trying%s", seed->address,
             finding->status == RUMOR_OK ? "it is running, but has no job yet" : finding->message,
             is_private ? ". That is a private address, which works only within its own network or "
                          "VPN; from elsewhere, the seed must be a relay or a forwarded port"
                        : "");
    bool refused = finding->status == RUMOR_REFUSED;
    check->notify(check->context,
                  &(rumor_notice){.kind = refused ? RUMOR_NOTICE_REFUSED : RUMOR_NOTICE_WARNING,
                                  .address = seed->address,
                                  .text = refused ? finding->message : text});
}

void rumor_seed_check_consider(rumor_seed_check *check, const rumor_notice *silence) {
    uv_loop_t *loop = check->transport->pump.loop;
    struct rumor_seed_check_seed *seed = check->seeds;
    while (seed < &check->seeds[RUMOR_MAX_SEEDS - 1] && *seed->address &&
           strcmp(seed->address, silence->address) != 0)
        seed++;
    seed->last_silent_ms = uv_now(loop);
    if (check->current || uv_now(loop) < seed->again_at_ms)
        return;
    snprintf(seed->address, sizeof seed->address, "%s", silence->address);
    check->current = seed;
    check->silent_ms = silence->silent_ms;
    check->began_ms = uv_now(loop);
    check->work.data = check;
    uv_queue_work(loop, &check->work, probe, report);
}
