/* gossip/wire/digest.h: the hash that names jobs, sites and weights. */
#pragma once

#include <sodium.h>
#include <stdint.h>

/* The first 64 bits of BLAKE2b; never 0, which stands for "none". */
uint64_t rumor_digest(const void *bytes, size_t size);

/* The same for bytes that come in parts. */
typedef crypto_generichash_state rumor_digester;

void rumor_digest_begin(rumor_digester *state);
void rumor_digest_add(rumor_digester *state, const void *bytes, size_t size);
uint64_t rumor_digest_end(rumor_digester *state);
