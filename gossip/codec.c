#include "gossip/codec.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/util.h"

/* On x86 the loader picks the widest build that the CPU can run. ThreadSanitizer cannot start with
 * such functions in the program. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif
#define INLINE static inline __attribute__((always_inline))

enum {
    BLOCK = RUMOR_CODEC_BLOCK,
    LANES = RUMOR_CODEC_LANES,
    ROWS = BLOCK / LANES,
    SCALES = 2 * LANES, /* Bytes. The stiffness follows them. */
    HEAD = SCALES + sizeof(float),
    WORD_BITS = 32,
};

#define LEAST_SCALE 0x1p-60f /* Its square is still a normal float. */

/* ---- A row: one value from each lane ---- */

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

INLINE floats load(const float *x, size_t row) {
    floats values;
    memcpy(&values, x + row * LANES, sizeof values);
    return values;
}

INLINE void store(floats values, float *x, size_t row) {
    memcpy(x + row * LANES, &values, sizeof values);
}

INLINE floats all(float value) {
    return (floats){0} + value;
}

INLINE floats magnitude(floats x) {
    return (floats)((ints)x & INT32_MAX);
}

/* Floats that are not negative order as their bits do, with NaN above all. */
INLINE floats larger(floats a, floats b) {
    ints x = (ints)a, y = (ints)b;
    for (size_t l = 0; l < LANES; l++)
        x[l] = x[l] > y[l] ? x[l] : y[l];
    return (floats)x;
}

INLINE floats smaller(floats a, floats b) {
    ints x = (ints)a, y = (ints)b;
    for (size_t l = 0; l < LANES; l++)
        x[l] = x[l] < y[l] ? x[l] : y[l];
    return (floats)x;
}

INLINE words whole(floats x) { /* Towards 0, and in two's complement. */
    return (words) __builtin_convertvector(x, ints);
}

INLINE float sum(floats x) {
    float total = 0;
    for (size_t l = 0; l < LANES; l++)
        total += x[l];
    return total;
}

INLINE bool within(floats x, float most) {
    bool is = true;
    for (size_t l = 0; l < LANES; l++)
        is &= x[l] <= most;
    return is;
}

/* ---- A block's bytes ---- */

/* A scale is the upper half of a float. Returns what is left of it. */
INLINE floats write_scales(floats scales, char *block) {
    words bits = (words)larger(scales, all(LEAST_SCALE)) >> 16;
    halves stored = __builtin_convertvector(bits, halves);
    memcpy(block, &stored, SCALES);
    return (floats)(bits << 16);
}

INLINE floats read_scales(const char *block) {
    halves stored;
    memcpy(&stored, block, SCALES);
    return (floats)(__builtin_convertvector(stored, words) << 16);
}

INLINE float read_stiffness(const char *block) {
    float stiffness;
    memcpy(&stiffness, block + SCALES, sizeof stiffness);
    return stiffness;
}

INLINE void write_stiffness(float stiffness, char *block) {
    memcpy(block + SCALES, &stiffness, sizeof stiffness);
}

/* A lane's codes are one string of bits, lowest first, and the lanes take turns by the word. */
typedef struct {
    words pending;
    unsigned count; /* Of its bits. */
    size_t at;
} bit_string;

INLINE void write_codes(bit_string *string, words codes, unsigned bits, char *block) {
    string->pending |= codes << string->count;
    string->count += bits;
    if (string->count >= WORD_BITS) {
        memcpy(block + string->at, &string->pending, sizeof(words));
        string->at += sizeof(words);
        string->count -= WORD_BITS;
        string->pending = codes >> (bits - string->count);
    }
}

INLINE floats read_codes(bit_string *string, unsigned bits, const char *block) {
    words codes = string->pending;
    if (string->count < bits) {
        memcpy(&string->pending, block + string->at, sizeof(words));
        string->at += sizeof(words);
        codes |= string->pending << string->count;
        string->pending >>= bits - string->count;
        string->count += WORD_BITS;
    } else {
        string->pending >>= bits;
    }
    string->count -= bits;
    return __builtin_convertvector((ints)(codes & ((1U << bits) - 1)), floats);
}

/* An offer's code for the cell that begins at 0. A delta's code for 0 is one less. */
INLINE float middle(unsigned bits) {
    return (float)(1U << bits) / 2;
}

/* ---- A block's arithmetic ---- */

INLINE bool offer_block(const float *x, unsigned bits, char *out, floats *norm2) {
    floats top = {0};
    for (size_t i = 0; i < ROWS; i += 2) { /* In pairs, as each sum waits for the last. */
        floats a = load(x, i), b = load(x, i + 1);
        top = larger(top, larger(magnitude(a), magnitude(b)));
        *norm2 += a * a + b * b;
    }
    if (!within(top, RUMOR_MAX_WEIGHT))
        return false;
    /* Wide enough, however the scale is cut short, that no code is out of range. */
    floats inverse = 1 / write_scales(top * (1.008f / middle(bits)), out);
    write_stiffness(0, out);
    bit_string string = {.at = HEAD};
    for (size_t i = 0; i < ROWS; i++)
        write_codes(&string, whole(load(x, i) * inverse + middle(bits)), bits, out);
    return true;
}

INLINE bool answer_block(const float *x, const rumor_deal *deal, const char *offer, char *out,
                         floats *distance2, floats *norm2) {
    unsigned offer_bits = deal->offer_bits, bits = deal->delta_bits;
    floats step = read_scales(offer), gaps[ROWS];
    floats first = (0.5f - middle(offer_bits)) * step, edge = 0.5f * step;
    floats top = {0}, total = {0}, squares = {0}, own = {0};
    bit_string string = {.at = HEAD};
    for (size_t i = 0; i < ROWS; i++) {
        floats gap = read_codes(&string, offer_bits, offer) * step + first - load(x, i);
        gaps[i] = (floats)((ints)gap & (magnitude(gap) > edge)); /* 0 if x is in the cell. */
        top = larger(top, magnitude(gaps[i]));
        total += magnitude(gaps[i]);
        squares += gaps[i] * gaps[i];
        own += load(x, i) * load(x, i);
    }
    *distance2 += squares;
    *norm2 += own;
    if (!within(own, ROWS * RUMOR_MAX_WEIGHT * RUMOR_MAX_WEIGHT))
        return false;

    /* With few levels, those that reach the largest gap would miss all the others. The second
     * choice is near the best for normal gaps on three levels, and exact for sparse ones. */
    float most = middle(bits) - 1;
    floats scale = deal->part * smaller(top / most, squares / larger(total, all(LEAST_SCALE)));
    float stiffness = read_stiffness(offer);
    floats inverse = 1 / write_scales(scale, out), aim = deal->part * inverse;
    write_stiffness(stiffness, out);
    string = (bit_string){.at = HEAD};
    for (size_t i = 0; i < ROWS; i++) {
        floats gap = magnitude(gaps[i]), room = larger(gap - edge, all(0)) * inverse;
        floats level = smaller(smaller(gap * aim + 0.5f, room), all(most));
        level = (floats)((ints)level | ((ints)gaps[i] & INT32_MIN));
        write_codes(&string, whole(level) + (uint32_t)most, bits, out);
    }
    return true;
}

INLINE void add_block(const char *delta, unsigned bits, float factor, float *x) {
    floats scale = factor * read_scales(delta);
    bit_string string = {.at = HEAD};
    for (size_t i = 0; i < ROWS; i++)
        store(load(x, i) + (read_codes(&string, bits, delta) - (middle(bits) - 1)) * scale, x, i);
}

/* The first `steered` of the `count` moves are. Returns the square of their pull, as it was. */
INLINE float steer_block(const float *moves, size_t steered, size_t count, float stretch,
                         float gain, float *x, float *lagging, float *pull) {
    floats pull2 = {0};
    size_t rows = steered / LANES;
    for (size_t i = 0; i < rows; i++) {
        floats move = stretch * load(moves, i), old = load(pull, i);
        pull2 += old * old;
        store(load(x, i) + move, x, i);
        store(load(lagging, i) + move, lagging, i);
        store(old + gain * move, pull, i);
    }
    for (size_t i = rows * LANES; i < steered; i++) {
        float move = stretch * moves[i];
        pull2[0] += pull[i] * pull[i];
        x[i] += move;
        lagging[i] += move;
        pull[i] += gain * move;
    }
    for (size_t i = steered; i < count; i++)
        x[i] += moves[i];
    return sum(pull2);
}

/* ---- Whole payloads ---- */

/* The block from `start` on, in `spare` if it needs filling up. */
INLINE float *whole_block(const float *x, size_t start, size_t count, float spare[BLOCK]) {
    if (count - start >= BLOCK)
        return (float *)x + start;
    memset(spare, 0, BLOCK * sizeof *spare);
    return memcpy(spare, x + start, (count - start) * sizeof *x);
}

VECTORISED bool rumor_codec_offer(const float *x, size_t count, rumor_deal *deal, char *payload) {
    float spare[BLOCK];
    floats norm2 = {0};
    for (size_t start = 0; start < count; start += BLOCK)
        if (!offer_block(whole_block(x, start, count, spare), deal->offer_bits,
                         payload + rumor_codec_size(start, deal->offer_bits), &norm2))
            return false;
    deal->norm2 = sum(norm2);
    return true;
}

/* A block of the delta is no longer than one of the offer, so it overwrites only what was read. */
VECTORISED bool rumor_codec_answer(const float *x, size_t count, rumor_deal *deal, char *payload) {
    float spare[BLOCK];
    floats distance2 = {0}, norm2 = {0};
    for (size_t start = 0; start < count; start += BLOCK)
        if (!answer_block(whole_block(x, start, count, spare), deal,
                          payload + rumor_codec_size(start, deal->offer_bits),
                          payload + rumor_codec_size(start, deal->delta_bits), &distance2, &norm2))
            return false;
    deal->distance2 = sum(distance2);
    deal->norm2 = sum(norm2);
    return true;
}

VECTORISED void rumor_codec_add(const char *delta, size_t count, rumor_deal *deal, float factor,
                                float *x, const rumor_steering_arrays *arrays) {
    for (size_t start = 0; start < count; start += BLOCK) {
        const char *block = delta + rumor_codec_size(start, deal->delta_bits);
        size_t size = rumor_min(BLOCK, count - start);
        size_t steered = rumor_min(size, rumor_excess(deal->steered, start));
        if (!steered && size == BLOCK) {
            add_block(block, deal->delta_bits, factor, x + start);
            continue;
        }
        float moves[BLOCK] = {0}, stiffness = read_stiffness(block);
        add_block(block, deal->delta_bits, factor, moves);
        deal->stiffness2 += (float)steered * stiffness * stiffness;
        deal->pull2 += steer_block(moves, steered, size, deal->stretch, deal->gain * stiffness,
                                   x + start, steered ? arrays->lagging + start : NULL,
                                   steered ? arrays->pull + start : NULL);
    }
}

void rumor_codec_stiffen(const rumor_steering_arrays *arrays, const rumor_deal *deal, char *offer) {
    for (size_t start = 0; start < deal->steered; start += BLOCK) {
        float roots = 0, count = 0;
        for (size_t i = start; arrays->squares && i < rumor_min(start + BLOCK, deal->steered);
             i += RUMOR_STIFFNESS_STRIDE) {
            roots += sqrtf(arrays->squares[i]);
            count++;
        }
        float stiffness = arrays->stiffness + (count > 0 ? roots / count : 0);
        write_stiffness(stiffness <= RUMOR_MAX_WEIGHT ? stiffness : 0,
                        offer + rumor_codec_size(start, deal->offer_bits));
    }
}

VECTORISED bool rumor_codec_valid(const char *bytes, size_t count, unsigned bits) {
    size_t size = rumor_codec_size(count, bits);
    floats top = {0};
    for (size_t at = 0; at < size; at += rumor_codec_size(BLOCK, bits)) {
        if (!(fabsf(read_stiffness(bytes + at)) <= RUMOR_MAX_WEIGHT))
            return false;
        ints scales = (ints)read_scales(bytes + at);
        top = larger(top, magnitude((floats)(scales | (scales < 0)))); /* NaN if negative. */
    }
    /* An answer accepts weights up to 8 times the limit, so a delta can be that large too. */
    return within(top, 16 * RUMOR_MAX_WEIGHT / middle(bits));
}

VECTORISED bool rumor_weights_sound(const float *x, size_t count) {
    float spare[BLOCK];
    floats top = {0};
    for (size_t start = 0; start < count; start += BLOCK) {
        const float *block = whole_block(x, start, count, spare);
        for (size_t i = 0; i < ROWS; i++)
            top = larger(top, magnitude(load(block, i)));
    }
    return within(top, RUMOR_MAX_WEIGHT);
}
