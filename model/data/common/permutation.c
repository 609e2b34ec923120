#include "model/data/common/permutation.h"

#include <assert.h>

#include "base/random.h"

enum { ROUNDS = 6, FEWEST_HALF_BITS = 3 }; /* Narrower halves favour some orders of a tiny set. */

/* A Feistel network is a bijection on numbers of 2 * half_bits bits, whatever its rounds do. */
static uint64_t feistel(uint64_t key, unsigned half_bits, uint64_t x) {
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    uint64_t left = x >> half_bits, right = x & mask;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t mixed = left ^ (rumor_mix(key ^ (round << 32 | right)) & mask);
        left = right;
        right = mixed;
    }
    return left << half_bits | right;
}

uint64_t rumor_permute(uint64_t key, uint64_t count, uint64_t index) {
    assert(index < count && count <= UINT64_C(1) << 62);
    unsigned half_bits = FEWEST_HALF_BITS;
    while (UINT64_C(1) << 2 * half_bits < count)
        half_bits++;
    key = rumor_mix(key); /* Or keys a bit apart would share their rounds. */
    /* Following the cycle until it is back in range keeps the map a bijection. */
    do
        index = feistel(key, half_bits, index);
    while (index >= count);
    return index;
}
