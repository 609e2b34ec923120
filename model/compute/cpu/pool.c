/* Jobs last tens of microseconds, about as long as waking a thread takes, so threads spin briefly
 * before they sleep. Two rules keep that from collapsing when there are more threads than cores:
 *
 * - Tasks are claimed, not assigned. The owner never waits for a worker that has no core; it does
 *   that worker's share itself.
 * - An idle worker yields on every turn of its spin, so it gives way to any real work. */
#include "model/compute/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SPIN_NS = 200 * 1000 }; /* Longer than the gaps between the jobs of a step. */

typedef struct {
    rumor_pool *pool;
    unsigned number;
    pthread_t id;
} worker;

struct rumor_pool {
    /* Written before `unclaimed` is raised, and read only with a claimed task in hand. */
    rumor_pool_task *task;
    const void *context;

    atomic_size_t unclaimed, unfinished;
    atomic_bool closing;

    /* A sleeper counts itself before its last look at the counters, and a waker changes a counter
     * before it looks for sleepers. All of these are sequentially consistent, so at least one of
     * the two sees the other. */
    atomic_uint sleeping_workers;
    atomic_bool owner_sleeping;
    pthread_mutex_t lock;
    pthread_cond_t job_posted, job_finished;

    unsigned worker_count;
    worker workers[];
};

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Passing through the lock waits out a thread that is between its last look and its sleep. */
static void wake(rumor_pool *pool, pthread_cond_t *sleepers) {
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(sleepers);
}

static void run_unclaimed_tasks(rumor_pool *pool, unsigned thread) {
    for (size_t left; (left = atomic_load(&pool->unclaimed)) > 0;) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1))
            continue;
        pool->task(pool->context, left - 1, thread);
        if (atomic_fetch_sub(&pool->unfinished, 1) == 1 && atomic_load(&pool->owner_sleeping))
            wake(pool, &pool->job_finished);
    }
}

static bool needs_workers(rumor_pool *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->closing);
}

static void await_job(rumor_pool *pool) {
    for (uint64_t until = now_ns() + SPIN_NS; now_ns() < until; sched_yield())
        if (needs_workers(pool))
            return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleeping_workers, 1);
    /* No loop: even if the job that woke us is gone, another is about to follow. */
    if (!needs_workers(pool))
        pthread_cond_wait(&pool->job_posted, &pool->lock);
    atomic_fetch_sub(&pool->sleeping_workers, 1);
    pthread_mutex_unlock(&pool->lock);
}

/* The owner does not yield, which could cost it a whole time slice for a wait of microseconds. */
static void await_finish(rumor_pool *pool) {
    for (uint64_t until = now_ns() + SPIN_NS; now_ns() < until;)
        if (atomic_load(&pool->unfinished) == 0)
            return;
    pthread_mutex_lock(&pool->lock);
    atomic_store(&pool->owner_sleeping, true);
    while (atomic_load(&pool->unfinished) > 0)
        pthread_cond_wait(&pool->job_finished, &pool->lock);
    atomic_store(&pool->owner_sleeping, false);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    const worker *self = argument;
    while (!atomic_load(&self->pool->closing)) {
        run_unclaimed_tasks(self->pool, self->number);
        await_job(self->pool);
    }
    return NULL;
}

rumor_status rumor_pool_new(unsigned threads, rumor_pool **out, rumor_error *err) {
    *out = NULL;
    if (threads < 1 || threads > RUMOR_MAX_THREADS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%u threads, but the range is 1 to %d", threads,
                          RUMOR_MAX_THREADS);
    rumor_pool *pool = calloc(1, sizeof *pool + (threads - 1) * sizeof(worker));
    if (!pool)
        return rumor_out_of_memory(err);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->job_posted, NULL);
    pthread_cond_init(&pool->job_finished, NULL);
    for (; pool->worker_count < threads - 1; pool->worker_count++) {
        worker *next = &pool->workers[pool->worker_count];
        *next = (worker){.pool = pool, .number = pool->worker_count + 1};
        int cause = pthread_create(&next->id, NULL, work, next);
        if (cause != 0) {
            rumor_pool_free(pool);
            return rumor_fail(err, RUMOR_FAILED, "cannot start %u threads: %s", threads,
                              strerror(cause));
        }
    }
    *out = pool;
    return RUMOR_OK;
}

void rumor_pool_free(rumor_pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->closing, true);
    wake(pool, &pool->job_posted);
    for (unsigned i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i].id, NULL);
    pthread_cond_destroy(&pool->job_finished);
    pthread_cond_destroy(&pool->job_posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void rumor_pool_run(rumor_pool *pool, rumor_pool_task *task, const void *context, size_t count) {
    if (count == 1 || pool->worker_count == 0) {
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    atomic_store(&pool->unfinished, count);
    atomic_store(&pool->unclaimed, count);
    if (atomic_load(&pool->sleeping_workers) > 0)
        wake(pool, &pool->job_posted);
    run_unclaimed_tasks(pool, 0);
    await_finish(pool);
}
