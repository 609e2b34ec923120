/* Each warp runs as far as it can before the next starts, which is the order that a missing barrier
 * survives least. */
#include "tests/model/gpu/standin/threads.h"

#include <setjmp.h>
#include <ucontext.h>

#include "model/compute/gpu/kernels/shapes.h"
#include "tests/model/gpu/standin/standin.h"

enum { STACK_BYTES = 64 << 10 };

typedef enum { FINISHED, AT_WARP, AT_GROUP } stop;

standin_index threadIdx, blockIdx;

static struct {
    jmp_buf place;
    stop stopped;
    char stack[STACK_BYTES];
} threads[RUMOR_GROUP];
static jmp_buf scheduler;
static bool in_coroutine;
static void *running;
static const uint64_t *a;

/* Every argument is a 64-bit word, and a kernel ignores those that it does not have. */
static void call(void) {
    typedef uint64_t w;
    ((void (*)(w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w))running)(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
        a[14], a[15], a[16], a[17]);
}

static void yield(stop why) {
    EXPECT(in_coroutine);
    threads[threadIdx.x].stopped = why;
    if (!_setjmp(threads[threadIdx.x].place))
        _longjmp(scheduler, 1);
}

void standin_sync_warp(void) {
    yield(AT_WARP);
}

void standin_sync_group(void) {
    yield(AT_GROUP);
}

static void live(void) {
    for (;;) {
        yield(FINISHED);
        call();
    }
}

static void create(unsigned thread) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = threads[thread].stack, .ss_size = STACK_BYTES};
    makecontext(&context, live, 0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler))
        setcontext(&context);
}

static stop resume(unsigned thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler))
        _longjmp(threads[threadIdx.x].place, 1);
    return threads[threadIdx.x].stopped;
}

/* Its first thread has already come to `where`. */
static stop run_warp(unsigned first, stop where) {
    for (;; where = resume(first)) {
        for (unsigned lane = 1; lane < RUMOR_TEAM; lane++)
            EXPECT(resume(first + lane) == where);
        if (where != AT_WARP)
            return where;
    }
}

static void run_group(void) {
    in_coroutine = true;
    stop where = resume(0);
    if (where == FINISHED) { /* It has no barriers, so plain calls will do. */
        in_coroutine = false;
        for (threadIdx.x = 1; threadIdx.x < RUMOR_GROUP; threadIdx.x++)
            call();
        return;
    }
    for (;; where = resume(0)) {
        where = run_warp(0, where);
        for (unsigned first = RUMOR_TEAM; first < RUMOR_GROUP; first += RUMOR_TEAM)
            EXPECT(run_warp(first, resume(first)) == where);
        if (where == FINISHED)
            return;
    }
}

void standin_launch(void *kernel, unsigned groups, const uint64_t *arguments) {
    in_coroutine = true;
    for (unsigned thread = 0; !running && thread < RUMOR_GROUP; thread++)
        create(thread);
    running = kernel;
    a = arguments;
    for (unsigned group = groups; group-- > 0;) { /* Backwards, since no order is promised. */
        blockIdx.x = group;
        run_group();
    }
}
