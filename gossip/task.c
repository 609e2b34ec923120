#include "gossip/task.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "gossip/codec.h"

static uint64_t end_digest(crypto_generichash_state *state) {
    unsigned char hash[crypto_generichash_BYTES];
    crypto_generichash_final(state, hash, sizeof hash);
    uint64_t digest;
    memcpy(&digest, hash, sizeof digest);
    return digest ? digest : 1;
}

uint64_t rumor_digest(const void *bytes, size_t size) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES);
    crypto_generichash_update(&state, bytes, size);
    return end_digest(&state);
}

static size_t payload_size(rumor_task_kind kind, size_t count, const rumor_deal *deal) {
    if (rumor_task_is_trade(kind))
        return rumor_max(rumor_trade_size_in((rumor_trade_kind)kind, count, deal),
                         rumor_trade_size_out((rumor_trade_kind)kind, count, deal));
    return kind == RUMOR_TASK_READ || kind == RUMOR_TASK_WRITE ? count * sizeof(float) : 0;
}

rumor_task *rumor_task_new(rumor_task_kind kind, size_t offset, size_t count, rumor_deal deal) {
    size_t size = payload_size(kind, count, &deal);
    rumor_task *task = malloc(sizeof *task + size);
    if (task)
        *task = (rumor_task){
            .kind = kind, .offset = offset, .count = count, .deal = deal, .size = size};
    return task;
}

bool rumor_task_load(rumor_task *task, rumor_span payload) {
    if (payload.size != task->size)
        return false;
    memcpy(task->payload, payload.data, payload.size);
    if (task->kind == RUMOR_TASK_WRITE)
        return rumor_weights_sound((const float *)task->payload, task->count - task->fixed);
    const rumor_deal *deal = &task->deal;
    unsigned bits = task->kind == RUMOR_TASK_APPLY ? deal->delta_bits : deal->offer_bits;
    task->size = rumor_codec_size(task->count, deal->delta_bits); /* As an answer will leave it. */
    return deal->delta_bits >= RUMOR_FEWEST_BITS && deal->delta_bits <= bits &&
           rumor_codec_valid(task->payload, task->count, bits);
}

/* Both sides move by the decoded delta, so their sum survives the rounding. */
static void move(rumor_task *task, float sign, float *x, const rumor_steering_arrays *arrays) {
    if (task->deal.share > 0)
        rumor_codec_add(task->payload, task->count, &task->deal, sign * task->deal.share, x,
                        arrays);
}

static void run(rumor_task *task, float *x, const rumor_steering_arrays *arrays) {
    switch (task->kind) {
    case RUMOR_TASK_OFFER:
        task->diverged = !rumor_codec_offer(x, task->count, &task->deal, task->payload);
        rumor_codec_stiffen(arrays, &task->deal, task->payload);
        break;
    case RUMOR_TASK_ANSWER:
        task->diverged = !rumor_codec_answer(x, task->count, &task->deal, task->payload);
        task->deal.share = task->diverged ? 0 : rumor_deal_share(&task->deal);
        move(task, +1, x, arrays);
        break;
    case RUMOR_TASK_APPLY:
        move(task, -1, x, arrays);
        break;
    case RUMOR_TASK_READ:
        task->diverged = !rumor_weights_sound(x, task->count - task->fixed);
        memcpy(task->payload, x, task->size);
        break;
    case RUMOR_TASK_WRITE:
        memcpy(x, task->payload, task->size);
        break;
    case RUMOR_TASK_DIGEST:
        task->diverged = !rumor_weights_sound(x, task->count - task->fixed);
        task->digest = rumor_digest(x, task->count * sizeof *x);
        break;
    case RUMOR_TASK_RETIRE:
        break;
    }
}

void rumor_task_run(rumor_task *task, float *weights, const rumor_steering_arrays *arrays) {
    size_t at = task->offset;
    rumor_steering_arrays part = {0};
    if (task->deal.steered)
        part = (rumor_steering_arrays){arrays->lagging + at, arrays->pull + at,
                                       arrays->squares ? arrays->squares + at : NULL,
                                       arrays->stiffness};
    run(task, weights + at, &part);
}

void rumor_task_start(rumor_task *task, const rumor_far_weights *far) {
    rumor_task_kind kind = task->kind;
    if (rumor_task_is_trade(kind))
        far->start(far->context, &(rumor_trade){.kind = (rumor_trade_kind)kind,
                                                .offset = task->offset,
                                                .count = task->count,
                                                .payload = task->payload,
                                                .diverged = &task->diverged,
                                                .deal = &task->deal});
    else if (kind != RUMOR_TASK_RETIRE)
        run(task, far->map(far->context, task->offset, task->count, kind == RUMOR_TASK_WRITE),
            NULL);
}

static bool digest_through(rumor_task *task, rumor_task_access *access, void *context,
                           float *scratch) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES);
    for (size_t start = 0; start < task->count; start += RUMOR_FRAGMENT) {
        size_t n = rumor_min(RUMOR_FRAGMENT, task->count - start);
        if (!access(context, task->offset + start, n, scratch, false) ||
            !rumor_weights_sound(scratch,
                                 rumor_min(n, rumor_excess(task->count - task->fixed, start))))
            return false;
        crypto_generichash_update(&state, (const unsigned char *)scratch, n * sizeof *scratch);
    }
    task->digest = end_digest(&state);
    return true;
}

static bool run_through(rumor_task *task, rumor_task_access *access, void *context,
                        float *scratch) {
    rumor_task_kind kind = task->kind;
    if (kind != RUMOR_TASK_WRITE && !access(context, task->offset, task->count, scratch, false))
        return false;
    run(task, scratch, NULL);
    bool only_reads = kind == RUMOR_TASK_OFFER || kind == RUMOR_TASK_READ;
    return !task->diverged &&
           (only_reads || access(context, task->offset, task->count, scratch, true));
}

void rumor_task_run_through(rumor_task *task, rumor_task_access *access, void *context,
                            float scratch[RUMOR_FRAGMENT]) {
    if (task->kind == RUMOR_TASK_DIGEST)
        task->diverged = !digest_through(task, access, context, scratch);
    else if (task->kind != RUMOR_TASK_RETIRE)
        task->diverged = !run_through(task, access, context, scratch);
}

void rumor_task_push(rumor_task_queue *queue, rumor_task *task) {
    task->next = NULL;
    rumor_task_move_all(&(rumor_task_queue){task, task}, queue);
}

rumor_task *rumor_task_pop(rumor_task_queue *queue) {
    rumor_task *task = queue->first;
    if (task)
        queue->first = task->next;
    return task;
}

void rumor_task_move_all(rumor_task_queue *from, rumor_task_queue *to) {
    if (!from->first)
        return;
    if (to->first)
        to->last->next = from->first;
    else
        to->first = from->first;
    to->last = from->last;
    *from = (rumor_task_queue){0};
}

void rumor_task_free_all(rumor_task_queue *queue) {
    for (rumor_task *task; (task = rumor_task_pop(queue));)
        free(task);
}
