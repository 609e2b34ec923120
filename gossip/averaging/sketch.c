#include "gossip/averaging/sketch.h"

#include <math.h>

#include "base/random.h"
#include "base/util.h"

static float sign_of(size_t block) {
    return rumor_mix(block + 1) & 1 ? 1 : -1;
}

/* Values that share a bucket come from different blocks, so one random sign for each block is
 * enough. Turning each block keeps a matrix's columns from always meeting. */
void rumor_sketch_add(rumor_sketch *sketch, const float *x, size_t offset, size_t count) {
    for (size_t at = 0; at < count; at += RUMOR_SKETCH) {
        size_t block = (offset + at) / RUMOR_SKETCH, size = rumor_min(RUMOR_SKETCH, count - at);
        size_t turn = rumor_mix(~block) % RUMOR_SKETCH,
               first = rumor_min(size, RUMOR_SKETCH - turn);
        float sign = sign_of(block);
        for (size_t i = 0; i < first; i++)
            sketch->values[turn + i] += sign * x[at + i];
        for (size_t i = first; i < size; i++)
            sketch->values[i - first] += sign * x[at + i];
    }
}

double rumor_sketch_dot(const rumor_sketch *a, const rumor_sketch *b) {
    double sum = 0;
    for (size_t i = 0; i < RUMOR_SKETCH; i++)
        sum += (double)a->values[i] * b->values[i];
    return sum;
}

rumor_fingerprint rumor_fingerprint_of(const rumor_sketch *sketch) {
    rumor_fingerprint out = {0};
    for (size_t i = 0; i < RUMOR_SKETCH; i++)
        out.values[i % RUMOR_FINGERPRINT] += sign_of(i) * sketch->values[i];
    return out;
}

double rumor_fingerprint_distance(const rumor_fingerprint *a, const rumor_fingerprint *b) {
    double sum = 0;
    for (size_t i = 0; i < RUMOR_FINGERPRINT; i++) {
        double difference = (double)a->values[i] - b->values[i];
        sum += difference * difference;
    }
    return sqrt(sum);
}

double rumor_fingerprint_norm(const rumor_fingerprint *a) {
    return rumor_fingerprint_distance(a, &(rumor_fingerprint){0});
}
