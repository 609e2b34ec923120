/* model/data/common/permutation.h: a shuffle that is computed, not stored. Any thread. */
#pragma once

#include <stdint.h>

/* Where `index` goes in the shuffle of [0, count) that `key` names, the same on every machine.
 * Needs index < count <= 2^62. */
uint64_t rumor_permute(uint64_t key, uint64_t count, uint64_t index);
