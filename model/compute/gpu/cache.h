/* model/compute/gpu/cache.h: compiled kernels, kept in $XDG_CACHE_HOME/rumor/kernels or under
 * ~/.cache. A cache that is missing, damaged or unwritable only costs a compilation. Processes may
 * share it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Folds bytes into a key, which starts at 0. Quick, and not proof against design. */
uint64_t rumor_cache_key(uint64_t key, const void *bytes, size_t size);
uint64_t rumor_cache_key_text(uint64_t key, const char *text);

/* The caller frees the result. NULL if there is no sound entry. */
void *rumor_cache_read(uint64_t key, size_t *size);
void rumor_cache_write(uint64_t key, const void *bytes, size_t size);
