/* node/system/clock.h: monotonic time, for durations. */
#pragma once

#include <uv.h>

static inline double rumor_seconds(void) {
    return (double)uv_hrtime() / 1e9;
}
