/* The pool, and a learner on top of it, with more threads than most machines have cores. Meant to
 * run under ThreadSanitizer, so tasks write plain memory on purpose. */
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "model/compute/cpu/float_mode.h"
#include "model/compute/cpu/pool.h"
#include "tests/model/fixtures.h"
#include "tests/model/kernel_checks.h"

enum { THREADS = 5, MOST_TASKS = 23, LONGER_THAN_A_SPIN_US = 2000 };

static int runs[MOST_TASKS];
static size_t runs_by_thread[THREADS];
static atomic_int arrived;

static void count_run(const void *context, size_t index, unsigned thread) {
    runs[index] += *(const int *)context;
    runs_by_thread[thread]++;
}

static void every_task_runs_once(rumor_pool *pool) {
    size_t total = 0;
    for (int job = 1; job <= 3000; job++) {
        size_t count = (size_t)job % (MOST_TASKS + 1);
        rumor_pool_run(pool, count_run, &job, count);
        for (size_t i = 0; i < MOST_TASKS; i++) {
            REQUIRE(runs[i] == (i < count ? job : 0));
            runs[i] = 0;
        }
        total += count;
    }
    for (size_t thread = 0; thread < THREADS; thread++)
        total -= runs_by_thread[thread];
    REQUIRE(total == 0);
}

/* Ends only if every thread takes one. The workers then linger, until the owner sleeps too. */
static void meet(const void *context, size_t index, unsigned thread) {
    (void)context, (void)index;
    REQUIRE(flushes_to_zero());
    atomic_fetch_add(&arrived, 1);
    while (atomic_load(&arrived) < THREADS)
        sched_yield();
    if (thread > 0)
        usleep(LONGER_THAN_A_SPIN_US);
}

static void sleeping_threads_wake_and_flush_to_zero(rumor_pool *pool) {
    for (int job = 0; job < 20; job++) {
        usleep(LONGER_THAN_A_SPIN_US);
        atomic_store(&arrived, 0);
        rumor_pool_run(pool, meet, NULL, THREADS);
        REQUIRE(atomic_load(&arrived) == THREADS);
    }
}

static void the_thread_count_does_not_change_the_weights(const char *path, const char *model,
                                                         size_t batch) {
    rumor_data *data = open_data((rumor_data_config){.path = path});
    rumor_learner_config config = {.model = model, .optimizer = "adamw", .batch = batch};
    rumor_learner *learners[2];
    for (int i = 0; i < 2; i++) {
        config.threads = i ? THREADS : 1;
        learners[i] = new_learner(data, config);
        train(learners[i], data, &(rumor_cursor){0}, 2, config.batch);
    }
    REQUIRE(same_weights(learners[0], learners[1]));
    rumor_learner_free(learners[1]);
    rumor_learner_free(learners[0]);
    rumor_data_close(data);
}

int main(void) {
    rumor_set_float_mode(rumor_float_mode() | RUMOR_FLUSH_TO_ZERO);
    rumor_error err;
    rumor_pool *pool;
    REQUIRE(rumor_pool_new(THREADS, &pool, &err) == RUMOR_OK);
    every_task_runs_once(pool);
    sleeping_threads_wake_and_flush_to_zero(pool);
    rumor_pool_free(pool);
    enter_scratch();
    write_folder("d", 200, 0, 3);
    write_verse("v.md");
    the_thread_count_does_not_change_the_weights("d", "mlp:333,301", 37);
    the_thread_count_does_not_change_the_weights("d", "cnn:32,96", 37);
    the_thread_count_does_not_change_the_weights("d", "resnet:8", 211);
    the_thread_count_does_not_change_the_weights("v.md", "gpt:layers=1,dim=128", 11);
    the_thread_count_does_not_change_the_weights("v.md", "llama:layers=1,dim=96", 11);
    leave_scratch();
    return 0;
}
