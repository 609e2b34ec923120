#include "base/random.h"

#include <math.h>

uint64_t rumor_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

uint64_t rumor_random_next(rumor_random *rng) {
    rng->state += 0x9e3779b97f4a7c15U;
    return rumor_mix(rng->state);
}

uint64_t rumor_random_below(rumor_random *rng, uint64_t bound) {
    return bound ? rumor_random_next(rng) % bound : 0;
}

double rumor_random_uniform(rumor_random *rng) {
    return (double)(rumor_random_next(rng) >> 11) * 0x1p-53;
}

double rumor_random_normal(rumor_random *rng) {
    double radius = sqrt(-2 * log(1 - rumor_random_uniform(rng)));
    return radius * cos(2 * M_PI * rumor_random_uniform(rng));
}
