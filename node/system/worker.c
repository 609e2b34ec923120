#include "node/system/worker.h"

#include <stdlib.h>
#include <uv.h>

struct rumor_worker {
    void (*handle)(void *context, void *item);
    void *context;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t posted, emptied;
    bool closing;
    size_t capacity, first, count;
    void *items[]; /* A ring. An item stays in it until it has been handled. */
};

static void work(void *context) {
    rumor_worker *worker = context;
    uv_mutex_lock(&worker->lock);
    while (worker->count || !worker->closing) {
        if (!worker->count) {
            uv_cond_wait(&worker->posted, &worker->lock);
            continue;
        }
        void *item = worker->items[worker->first];
        uv_mutex_unlock(&worker->lock);
        worker->handle(worker->context, item);
        uv_mutex_lock(&worker->lock);
        worker->first = (worker->first + 1) % worker->capacity;
        if (--worker->count == 0)
            uv_cond_broadcast(&worker->emptied);
    }
    uv_mutex_unlock(&worker->lock);
}

static void release(rumor_worker *worker) {
    uv_cond_destroy(&worker->posted);
    uv_cond_destroy(&worker->emptied);
    uv_mutex_destroy(&worker->lock);
    free(worker);
}

rumor_worker *rumor_worker_new(size_t capacity, void (*handle)(void *context, void *item),
                               void *context) {
    rumor_worker *worker = malloc(sizeof *worker + capacity * sizeof(void *));
    if (!worker)
        return NULL;
    *worker = (rumor_worker){.handle = handle, .context = context, .capacity = capacity};
    uv_mutex_init(&worker->lock);
    uv_cond_init(&worker->posted);
    uv_cond_init(&worker->emptied);
    if (uv_thread_create(&worker->thread, work, worker) == 0)
        return worker;
    release(worker);
    return NULL;
}

void rumor_worker_free(rumor_worker *worker) {
    if (!worker)
        return;
    uv_mutex_lock(&worker->lock);
    worker->closing = true;
    uv_mutex_unlock(&worker->lock);
    uv_cond_signal(&worker->posted);
    uv_thread_join(&worker->thread);
    release(worker);
}

bool rumor_worker_post(rumor_worker *worker, void *item) {
    uv_mutex_lock(&worker->lock);
    bool has_room = worker->count < worker->capacity;
    if (has_room)
        worker->items[(worker->first + worker->count++) % worker->capacity] = item;
    uv_mutex_unlock(&worker->lock);
    uv_cond_signal(&worker->posted);
    return has_room;
}

bool rumor_worker_is_idle(rumor_worker *worker) {
    uv_mutex_lock(&worker->lock);
    bool idle = worker->count == 0;
    uv_mutex_unlock(&worker->lock);
    return idle;
}

void rumor_worker_wait(rumor_worker *worker) {
    uv_mutex_lock(&worker->lock);
    while (worker->count)
        uv_cond_wait(&worker->emptied, &worker->lock);
    uv_mutex_unlock(&worker->lock);
}
