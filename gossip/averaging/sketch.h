/* gossip/averaging/sketch.h: a few numbers that stand in for a long vector (a count sketch). Sums,
 * angles and distances of sketches are about those of their vectors. */
#pragma once

#include <stddef.h>

enum { RUMOR_SKETCH = 256, RUMOR_FINGERPRINT = 16 };

/* All zeros is the zero vector's. */
typedef struct {
    float values[RUMOR_SKETCH];
} rumor_sketch;

/* A coarser one, small enough to send. */
typedef struct {
    float values[RUMOR_FINGERPRINT];
} rumor_fingerprint;

/* Adds the part of a vector that starts at `offset`, a multiple of RUMOR_SKETCH. */
void rumor_sketch_add(rumor_sketch *sketch, const float *x, size_t offset, size_t count);
double rumor_sketch_dot(const rumor_sketch *a, const rumor_sketch *b);

rumor_fingerprint rumor_fingerprint_of(const rumor_sketch *sketch);
double rumor_fingerprint_norm(const rumor_fingerprint *a);
double rumor_fingerprint_distance(const rumor_fingerprint *a, const rumor_fingerprint *b);
