/* base/util.h: the few helpers that every folder needs. */
#pragma once

#include <stdint.h>

#define RUMOR_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t rumor_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t rumor_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t rumor_clamp(uint64_t x, uint64_t low, uint64_t high) {
    return rumor_min(rumor_max(x, low), high);
}

/* a - b, or 0 if that would be negative. */
static inline uint64_t rumor_excess(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

static inline uint64_t rumor_divide_up(uint64_t a, uint64_t b) {
    return (a + b - 1) / b;
}

/* The least multiple of `unit` that is `count` or more. */
static inline uint64_t rumor_round_up(uint64_t count, uint64_t unit) {
    return rumor_divide_up(count, unit) * unit;
}
