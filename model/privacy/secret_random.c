#include "model/privacy/secret_random.h"

#include <math.h>
#include <sodium.h>

#include "base/util.h"

/* A new key from the system for each block, stretched by ChaCha20, is several times as fast as
 * asking the system for every byte. */
static void refill(rumor_secret_random *rng) {
    unsigned char key[randombytes_SEEDBYTES];
    randombytes_buf(key, sizeof key);
    randombytes_buf_deterministic(rng->words, sizeof rng->words, key);
    sodium_memzero(key, sizeof key);
    rng->left = RUMOR_COUNT(rng->words);
}

uint64_t rumor_secret_word(rumor_secret_random *rng) {
    if (!rng->left)
        refill(rng);
    return rng->words[--rng->left];
}

double rumor_secret_uniform(rumor_secret_random *rng) {
    return ((double)(int64_t)(rumor_secret_word(rng) >> 12) + 0.5) * 0x1p-52;
}

uint64_t rumor_secret_geometric(rumor_secret_random *rng, double chance) {
    if (chance >= 1)
        return 0;
    return (uint64_t)fmin(log(rumor_secret_uniform(rng)) / log1p(-chance), 0x1p53);
}

int64_t rumor_secret_laplace(rumor_secret_random *rng, double epsilon) {
    double chance = -expm1(-epsilon);
    int64_t gain = (int64_t)rumor_secret_geometric(rng, chance);
    return gain - (int64_t)rumor_secret_geometric(rng, chance);
}

/* Marsaglia's polar method. The gaps between the doubles that a sampler can give may betray what
 * they were added to, so each sum is made in double and only then rounded to a far coarser float.
 */
void rumor_secret_add_noise(rumor_secret_random *rng, float *values, size_t count, double deviation,
                            double scale) {
    for (size_t i = 0; i < count;) {
        double x = 2 * rumor_secret_uniform(rng) - 1, y = 2 * rumor_secret_uniform(rng) - 1;
        double square = x * x + y * y;
        if (square >= 1)
            continue;
        double stretch = deviation * sqrt(-2 * log(square) / square);
        values[i] = (float)((values[i] + stretch * x) * scale);
        if (i + 1 < count)
            values[i + 1] = (float)((values[i + 1] + stretch * y) * scale);
        i += 2;
    }
}
