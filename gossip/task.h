/* gossip/task.h: work on the weights. The core never touches them: it hands out tasks, the thread
 * that trains runs them in order between steps, and they go back to the core. A task holds room
 * for its output, so running one allocates nothing. */
#pragma once

#include "base/far_weights.h"
#include "gossip/wire/route.h"

enum { RUMOR_FRAGMENT = 32768 }; /* 128 KiB as floats, which leaves room in a frame. */

typedef enum {
    RUMOR_TASK_OFFER = RUMOR_TRADE_OFFER,
    RUMOR_TASK_ANSWER = RUMOR_TRADE_ANSWER,
    RUMOR_TASK_APPLY = RUMOR_TRADE_APPLY,
    RUMOR_TASK_READ,   /* payload = x */
    RUMOR_TASK_WRITE,  /* x = payload */
    RUMOR_TASK_DIGEST, /* digest = hash(x) */
    RUMOR_TASK_RETIRE, /* Nothing: the last chance to keep x before another lineage replaces it. */
} rumor_task_kind;

static inline bool rumor_task_is_trade(rumor_task_kind kind) {
    return kind <= RUMOR_TASK_APPLY;
}

typedef struct rumor_task {
    struct rumor_task *next; /* For whoever queues it. */
    rumor_task_kind kind;
    size_t offset, count; /* x is this part of the weights. */
    size_t fixed;         /* The last so many of x may hold any bits. */
    rumor_deal deal;

    uint64_t peer, serial, fragment, lineage, stamp_ms, came_ms, steps; /* The core's notes. */
    double gain, zeal;
    rumor_route reply;

    bool diverged;  /* x was not sound, so nothing was done. */
    double took_ms; /* Of the trainer's time, if whoever ran it knows. */
    uint64_t digest;
    size_t size;
    _Alignas(float) char payload[];
} rumor_task;

/* Sizes the payload for the kind and, in a trade, the bits. Release with `free`. NULL if memory is
 * short. */
rumor_task *rumor_task_new(rumor_task_kind kind, size_t offset, size_t count, rumor_deal deal);
/* Copies in a payload from a peer. False if it has the wrong size, impossible bits or unsound
 * values. */
bool rumor_task_load(rumor_task *task, rumor_span payload);
/* `arrays` may be NULL if nothing is steered. */
void rumor_task_run(rumor_task *task, float *weights, const rumor_steering_arrays *arrays);
/* The same on a device. The task is done once `far->finish` has returned. */
void rumor_task_start(rumor_task *task, const rumor_far_weights *far);

/* Copies a part of the weights into `values`, or from them. False if it could not. */
typedef bool rumor_task_access(void *context, size_t offset, size_t count, float *values,
                               bool writing);
/* The same for weights that are not one array. A failed access counts as divergence. */
void rumor_task_run_through(rumor_task *task, rumor_task_access *access, void *context,
                            float scratch[RUMOR_FRAGMENT]);

/* First in, first out. All zeros is empty. */
typedef struct {
    rumor_task *first, *last;
} rumor_task_queue;

void rumor_task_push(rumor_task_queue *queue, rumor_task *task);
rumor_task *rumor_task_pop(rumor_task_queue *queue); /* NULL if empty. */
void rumor_task_move_all(rumor_task_queue *from, rumor_task_queue *to);
void rumor_task_free_all(rumor_task_queue *queue);

/* The first 64 bits of BLAKE2b; never 0, which stands for "none". */
uint64_t rumor_digest(const void *bytes, size_t size);
