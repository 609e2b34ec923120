/* node/system/worker.h: a thread that waits for the disk, so that the loop and the trainer need
 * not. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct rumor_worker rumor_worker;

/* Runs `handle` on each posted item, in order. NULL if the thread cannot be made. */
rumor_worker *rumor_worker_new(size_t capacity, void (*handle)(void *context, void *item),
                               void *context);
/* Finishes what was posted first. Accepts NULL. */
void rumor_worker_free(rumor_worker *worker);

/* Any thread; never waits. False if `capacity` items are unfinished: the caller keeps this one. */
bool rumor_worker_post(rumor_worker *worker, void *item);
bool rumor_worker_is_idle(rumor_worker *worker);
void rumor_worker_wait(rumor_worker *worker); /* Until it is idle. */
