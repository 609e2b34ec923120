/* base/random.h: a seeded generator (SplitMix64) that gives the same stream on every machine.
 * Not for keys. Any value is a valid state: `rumor_random rng = {seed};`. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} rumor_random;

/* A bijection that spreads every input bit over the whole output. */
uint64_t rumor_mix(uint64_t x);

uint64_t rumor_random_next(rumor_random *rng);
/* In [0, bound), or 0 if `bound` is 0. The bias is under bound / 2^64. */
uint64_t rumor_random_below(rumor_random *rng, uint64_t bound);
double rumor_random_uniform(rumor_random *rng); /* In [0, 1). */
double rumor_random_normal(rumor_random *rng);  /* Mean 0, variance 1. */
