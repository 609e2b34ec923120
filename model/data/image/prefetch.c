#include "model/data/image/prefetch.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "model/compute/cpu/limits.h"

enum {
    MOST_THREADS = 8, /* Each holds a whole decoded file. */
    LEAST_AHEAD = 2 * MOST_THREADS,
};

typedef struct {
    enum { QUEUED, DECODING, READY } state;
    size_t sample;
    uint64_t fetch; /* The last that asked for it. */
    rumor_decoded decoded;
} slot;

struct rumor_prefetch {
    rumor_image_source source;
    pthread_t threads[MOST_THREADS];
    size_t thread_count;

    /* Only the caller's thread changes these. */
    slot **slot_of; /* [source.count], or NULL for a sample that has none. */
    slot **slots;
    size_t slot_count, slot_capacity;
    uint64_t fetches;

    pthread_mutex_t lock; /* For the rest, and for each slot's state. */
    pthread_cond_t queued, decoded;
    slot **queue; /* What the last fetch asked for, in its order. */
    size_t queue_next, queue_count, queue_capacity;
    bool stopping;
};

static void *work(void *argument) {
    rumor_prefetch *p = argument;
    const rumor_image_source *source = &p->source;
    pthread_mutex_lock(&p->lock);
    while (!p->stopping) {
        if (p->queue_next == p->queue_count) {
            pthread_cond_wait(&p->queued, &p->lock);
            continue;
        }
        slot *s = p->queue[p->queue_next++];
        if (s->state != QUEUED)
            continue;
        s->state = DECODING;
        pthread_mutex_unlock(&p->lock);
        rumor_decoded *d = &s->decoded;
        d->error.status = rumor_image_read(source->files[source->rows[s->sample]], &source->layout,
                                           &source->resizing, d->pixels, &d->facts, &d->error);
        pthread_mutex_lock(&p->lock);
        s->state = READY;
        pthread_cond_signal(&p->decoded);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static rumor_status start_threads(rumor_prefetch *p, rumor_error *err) {
    size_t wanted = rumor_clamp(rumor_usable_cpus(), 1, MOST_THREADS);
    sigset_t all, before; /* Signals are for the program's own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (p->thread_count < wanted && !failure) {
        failure = pthread_create(&p->threads[p->thread_count], NULL, work, p);
        p->thread_count += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (p->thread_count > 0)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_FAILED, "cannot start a thread: %s", strerror(failure));
}

rumor_status rumor_prefetch_new(const rumor_image_source *source, rumor_prefetch **out,
                                rumor_error *err) {
    rumor_prefetch *p = *out = malloc(sizeof *p);
    if (!p)
        return rumor_out_of_memory(err);
    *p = (rumor_prefetch){.source = *source,
                          .slot_of = calloc(source->count, sizeof(slot *)),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .queued = PTHREAD_COND_INITIALIZER,
                          .decoded = PTHREAD_COND_INITIALIZER};
    return p->slot_of ? start_threads(p, err) : rumor_out_of_memory(err);
}

void rumor_prefetch_free(rumor_prefetch *prefetch) {
    if (!prefetch)
        return;
    pthread_mutex_lock(&prefetch->lock);
    prefetch->stopping = true;
    pthread_cond_broadcast(&prefetch->queued);
    pthread_mutex_unlock(&prefetch->lock);
    for (size_t i = 0; i < prefetch->thread_count; i++)
        pthread_join(prefetch->threads[i], NULL);
    for (size_t i = 0; i < prefetch->slot_count; i++)
        free(prefetch->slots[i]);
    free(prefetch->slots);
    free(prefetch->slot_of);
    free(prefetch->queue);
    free(prefetch);
}

/* A slot that this fetch does not want, from `*cursor` on, or else a new one. NULL without memory.
 */
static slot *vacate(rumor_prefetch *p, size_t *cursor) {
    while (*cursor < p->slot_count) {
        slot *s = p->slots[(*cursor)++];
        if (s->fetch != p->fetches && s->state != DECODING) {
            p->slot_of[s->sample] = NULL;
            return s;
        }
    }
    slot **slots =
        rumor_array_reserve(p->slots, &p->slot_capacity, p->slot_count + 1, sizeof(slot *));
    if (!slots)
        return NULL;
    p->slots = slots;
    const rumor_layout *layout = &p->source.layout;
    slot *s = malloc(sizeof *s + layout->channels * layout->height * layout->width);
    if (s) {
        *s = (slot){.decoded.pixels = (uint8_t *)(s + 1)};
        slots[p->slot_count++] = s;
    }
    return s;
}

/* Needs the lock. False without memory. */
static bool enqueue(rumor_prefetch *p, const rumor_fetch *fetch, size_t count) {
    p->queue_next = p->queue_count = 0;
    slot **queue = rumor_array_reserve(p->queue, &p->queue_capacity, count + 1, sizeof(slot *));
    if (!queue)
        return false;
    p->queue = queue;
    p->fetches++;
    for (size_t i = 0; i < count; i++) { /* First, so that none of these loses its slot. */
        slot *s = p->slot_of[fetch->sample(fetch->context, i)];
        if (s)
            s->fetch = p->fetches;
    }
    for (size_t i = 0, cursor = 0; i < count; i++) {
        size_t sample = fetch->sample(fetch->context, i);
        slot *s = p->slot_of[sample];
        if (!s) {
            if (!(s = vacate(p, &cursor)))
                return false;
            s->state = QUEUED;
            s->sample = sample;
            s->fetch = p->fetches;
            p->slot_of[sample] = s;
        }
        queue[p->queue_count++] = s;
    }
    return true;
}

rumor_status rumor_prefetch_fetch(rumor_prefetch *prefetch, const rumor_fetch *fetch,
                                  rumor_error *err) {
    size_t ahead = rumor_min(rumor_max(fetch->count, LEAST_AHEAD), fetch->remaining);
    pthread_mutex_lock(&prefetch->lock);
    bool whole = enqueue(prefetch, fetch, fetch->count + ahead);
    pthread_cond_broadcast(&prefetch->queued);
    for (size_t i = 0; whole && i < fetch->count; i++)
        while (prefetch->queue[i]->state != READY)
            pthread_cond_wait(&prefetch->decoded, &prefetch->lock);
    pthread_mutex_unlock(&prefetch->lock);
    return whole ? RUMOR_OK : rumor_out_of_memory(err);
}

const rumor_decoded *rumor_prefetch_get(const rumor_prefetch *prefetch, size_t sample) {
    return &prefetch->slot_of[sample]->decoded;
}
