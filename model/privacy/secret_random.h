/* model/privacy/secret_random.h: random numbers that nobody can predict or replay, from libsodium.
 * One thread uses a generator at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zeros is ready. Call sodium_init first, as opening a peer does. */
typedef struct {
    size_t left;
    uint64_t words[1024];
} rumor_secret_random;

uint64_t rumor_secret_word(rumor_secret_random *rng);
double rumor_secret_uniform(rumor_secret_random *rng); /* In (0, 1). */
/* The failures before the first success, in trials that each succeed with `chance`, which is in
 * (0, 1]. At most 2^53. */
uint64_t rumor_secret_geometric(rumor_secret_random *rng, double chance);
/* k, with a chance in proportion to exp(-epsilon |k|). Added to a count, it gives epsilon-DP. */
int64_t rumor_secret_laplace(rumor_secret_random *rng, double epsilon);
/* values = (values + Gaussian noise of `deviation`) * scale */
void rumor_secret_add_noise(rumor_secret_random *rng, float *values, size_t count, double deviation,
                            double scale);
