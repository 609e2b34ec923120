#include "gossip/codec.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/util.h"

/* These plain loops vectorise; on x86 the loader picks the widest build that the CPU can run.
 * ThreadSanitizer cannot start with such functions in the program. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

enum { BLOCK = RUMOR_CODEC_BLOCK, SCALE = sizeof(float), LEVELS = 127 };

size_t rumor_codec_size(size_t count) {
    return count + SCALE * ((count + BLOCK - 1) / BLOCK);
}

/* Magnitudes order as their bit patterns do, with NaN above all, and an integer maximum vectorises
 * where a float one may not. */
static inline float largest_magnitude(const void *floats, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, (const char *)floats + i * sizeof bits, sizeof bits);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}

VECTORISED bool rumor_weights_sound(const void *floats, size_t count) {
    return largest_magnitude(floats, count) <= RUMOR_MAX_WEIGHT;
}

VECTORISED bool rumor_codec_encode(const float *restrict x, size_t count, char *restrict out) {
    for (size_t start = 0; start < count; start += BLOCK) {
        size_t n = rumor_min(BLOCK, count - start);
        float largest = largest_magnitude(x + start, n);
        if (!(largest <= RUMOR_MAX_WEIGHT))
            return false;
        float scale = largest / LEVELS;
        float inverse = largest > 1e-30f ? LEVELS / largest : 0;
        memcpy(out, &scale, SCALE);
        int8_t *levels = (int8_t *)out + SCALE;
        for (size_t i = 0; i < n; i++)
            levels[i] = (int8_t)(int32_t)(x[start + i] * inverse + copysignf(0.5f, x[start + i]));
        out += SCALE + n;
    }
    return true;
}

bool rumor_codec_valid(const char *bytes, size_t size, size_t count) {
    if (size != rumor_codec_size(count))
        return false;
    for (size_t offset = 0; offset < size; offset += SCALE + BLOCK)
        if (!(largest_magnitude(bytes + offset, 1) <= RUMOR_MAX_WEIGHT / LEVELS))
            return false;
    return true;
}

VECTORISED void rumor_codec_add(const char *restrict bytes, size_t count, float factor,
                                float *restrict x) {
    for (size_t start = 0; start < count; start += BLOCK) {
        size_t n = rumor_min(BLOCK, count - start);
        float scale;
        memcpy(&scale, bytes, SCALE);
        scale *= factor;
        const int8_t *levels = (const int8_t *)bytes + SCALE;
        for (size_t i = 0; i < n; i++)
            x[start + i] += scale * (float)levels[i];
        bytes += SCALE + n;
    }
}

/* The compiler may not reorder one float sum, so keep many that it can hold in vector registers. */
VECTORISED float rumor_sum_of_squares(const float *x, size_t count) {
    enum { LANES = 32 };
    float lanes[LANES] = {0};
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t k = 0; k < LANES; k++)
            lanes[k] += x[i + k] * x[i + k];
    float sum = 0;
    for (size_t i = whole; i < count; i++)
        sum += x[i] * x[i];
    for (size_t k = 0; k < LANES; k++)
        sum += lanes[k];
    return sum;
}
