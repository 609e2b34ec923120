/* base/clock.h: monotonic time, for durations. Any thread. */
#pragma once

#include <time.h>

static inline double rumor_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
