#include "gossip/net/seed_check.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "gossip/net/handshake.h"

enum {
    SLOW_SEED_MS = 5000, /* A seed that would let us in may just be loading its data. */
    SOONEST_REPEAT_MS = 10000,
    LATEST_REPEAT_MS = 600000,
};

static void knock(uv_work_t *work) {
    rumor_inquiry *inquiry = work->data;
    const rumor_transport *transport = inquiry->transport;
    inquiry->finding.status =
        rumor_knock(inquiry->current->address, transport->encrypted ? &transport->keys : NULL,
                    &inquiry->finding);
}

static void report(uv_work_t *work, int status) {
    (void)status;
    rumor_inquiry *inquiry = work->data;
    struct rumor_inquiry_seed *seed = inquiry->current;
    const rumor_error *finding = &inquiry->finding;
    inquiry->current = NULL;
    uint64_t now_ms = uv_now(work->loop);
    if (finding->status == RUMOR_OK && inquiry->silent_ms < SLOW_SEED_MS) {
        seed->again_at_ms = now_ms + SLOW_SEED_MS;
        return;
    }
    seed->again_at_ms =
        now_ms + rumor_clamp(inquiry->silent_ms, SOONEST_REPEAT_MS, LATEST_REPEAT_MS);
    char text[sizeof finding->message + 256];
    snprintf(text, sizeof text, "seed %s does not answer (%s); still trying", seed->address,
             finding->status == RUMOR_OK ? "it is running, but has no job yet" : finding->message);
    bool refused = finding->status == RUMOR_REFUSED;
    inquiry->notify(inquiry->context,
                    &(rumor_notice){.kind = refused ? RUMOR_NOTICE_REFUSED : RUMOR_NOTICE_WARNING,
                                    .address = seed->address,
                                    .text = refused ? finding->message : text});
}

void rumor_inquiry_consider(rumor_inquiry *inquiry, const rumor_notice *silence) {
    uv_loop_t *loop = inquiry->transport->pump.loop;
    struct rumor_inquiry_seed *seed = inquiry->seeds;
    while (seed < &inquiry->seeds[RUMOR_MAX_SEEDS - 1] && *seed->address &&
           strcmp(seed->address, silence->address) != 0)
        seed++;
    if (inquiry->current || uv_now(loop) < seed->again_at_ms)
        return;
    snprintf(seed->address, sizeof seed->address, "%s", silence->address);
    inquiry->current = seed;
    inquiry->silent_ms = silence->silent_ms;
    inquiry->work.data = inquiry;
    uv_queue_work(loop, &inquiry->work, knock, report);
}
