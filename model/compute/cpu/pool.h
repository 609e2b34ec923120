/* model/compute/cpu/pool.h: threads that share the tasks of one job at a time. One thread owns a
 * pool, and works as its thread 0. The others inherit its affinity and floating-point mode. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum { RUMOR_MAX_THREADS = 256 };

typedef struct rumor_pool rumor_pool;

/* No two tasks run at once with the same `thread`, so it can index scratch space. */
typedef void rumor_pool_task(const void *context, size_t index, unsigned thread);

/* `threads` counts the caller. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_pool_new(unsigned threads, rumor_pool **out, rumor_error *err);
void rumor_pool_free(rumor_pool *pool); /* Accepts NULL. */

/* Runs `task` once for each index below `count`, and returns when all have ended. */
void rumor_pool_run(rumor_pool *pool, rumor_pool_task *task, const void *context, size_t count);
