#include "gossip/averaging/codec.h"

#include <math.h>
#include <string.h>

#include "base/array.h"

enum {
    DENSE_BLOCK = 512,
    SPARSE_BLOCK = 4096,
    STEP_BITS = 16,  /* The top half of a float. */
    SHIFT_BITS = 5,  /* Rice's parameter. */
    COUNT_BITS = 13, /* Of the values in a block that are not zero. */
    WORD_BITS = 56,  /* That one read is sure to give. */
    /* Two lists of numbers, each with 31 low bits and on average fewer than 4 high ones. */
    MOST_BYTES_PER_VALUE = 9,
    LANES = 16,
};

static const float LEAST_STEP = 1e-30F, MOST_STEP = 1e25F;

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 0, -1, 1, -2, ... become 0, 1, 2, 3, ... */
static uint32_t zigzag(int32_t number) {
    return (uint32_t)number << 1 ^ (number < 0 ? UINT32_MAX : 0);
}

static int32_t unzigzag(uint32_t number) {
    return (int32_t)(number >> 1) ^ -(int32_t)(number & 1);
}

/* ---- Encoding ---- */

/* At most WORD_BITS. There is room for a whole word, so it is stored without a branch. */
static inline void put(rumor_encoder *out, uint64_t value, unsigned bits) {
    out->pending |= value << out->filled;
    out->filled += bits;
    memcpy(out->bytes + out->size, &out->pending, sizeof out->pending);
    out->size += out->filled / 8;
    out->pending >>= out->filled & ~7U;
    out->filled %= 8;
}

/* Rice's code, with all the low bits first and then all the high parts in unary. Apart, neither
 * makes the decoder wait for the number before. */
static void put_numbers(rumor_encoder *encoder, const uint32_t *numbers, size_t count) {
    rumor_encoder out = *encoder; /* So that it stays in registers. */
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += numbers[i];
    unsigned shift = 0;
    while (3 * (count << shift) < 2 * sum)
        shift++;
    put(&out, shift, SHIFT_BITS);
    uint32_t mask = (1U << shift) - 1;
    for (size_t i = 0; shift && i < count;) {
        uint64_t word = 0;
        unsigned used = 0;
        for (; i < count && used + shift <= WORD_BITS; used += shift)
            word |= (uint64_t)(numbers[i++] & mask) << used;
        put(&out, word, used);
    }
    uint64_t word = 0;
    uint32_t used = 0;
    for (size_t i = 0; i < count; i++) {
        for (used += numbers[i] >> shift; used >= WORD_BITS; used -= WORD_BITS, word = 0)
            put(&out, word, WORD_BITS);
        word |= UINT64_C(1) << used++;
    }
    put(&out, word, used);
    *encoder = out;
}

typedef struct {
    float step, threshold; /* Smaller values become 0. */
} quantiser;

/* The mean size of the values that are no smaller than `least`, or 0. */
static float mean_size(const float *x, size_t count, float least) {
    float sums[LANES] = {0}, sum = 0; /* The compiler may not reorder one sum. */
    size_t whole = count - count % LANES;
    uint32_t taken = 0;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t k = 0; k < LANES; k++)
            sums[k] += fabsf(x[i + k]) * (float)!(fabsf(x[i + k]) < least);
    for (size_t i = whole; i < count; i++)
        sum += fabsf(x[i]) * (float)!(fabsf(x[i]) < least);
    for (size_t k = 0; k < LANES; k++)
        sum += sums[k];
    for (size_t i = 0; i < count; i++)
        taken += fabsf(x[i]) < least ? 0U : 1U;
    return taken ? sum / (float)taken : 0;
}

/* The size of the `rank`th largest value, to within 3%. Sizes order as their bits do. */
static float size_at_rank(const float *x, size_t count, size_t rank) {
    enum { DROPPED_BITS = 18 };
    uint16_t histogram[1 << (31 - DROPPED_BITS)] = {0};
    uint32_t bin = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t own = bits_of(fabsf(x[i])) >> DROPPED_BITS;
        histogram[own]++;
        bin = own > bin ? own : bin;
    }
    for (size_t seen = histogram[bin]; seen < rank && bin; seen += histogram[bin])
        bin--;
    return float_of(bin << DROPPED_BITS);
}

static quantiser choose_quantiser(const float *x, size_t count, rumor_coding coding) {
    float least = LEAST_STEP, levels = ldexpf(0.75F, (int)coding.bits - 2);
    if (coding.density < 1) {
        least = fmaxf(least, size_at_rank(x, count, (size_t)ceil(coding.density * (double)count)));
        levels = 1;
    }
    float step = mean_size(x, count, least) / levels;
    if (step < LEAST_STEP)
        return (quantiser){0};
    step = float_of(bits_of(step) & ~(UINT32_MAX >> STEP_BITS));
    return (quantiser){step, least};
}

/* Where most are zero, the gaps between the others are cheaper. */
static void put_levels(rumor_encoder *out, const int32_t *levels, size_t count) {
    uint32_t numbers[SPARSE_BLOCK], gaps[SPARSE_BLOCK], nonzero = 0;
    for (size_t i = 0; i < count; i++) {
        numbers[i] = zigzag(levels[i]);
        nonzero += levels[i] != 0;
    }
    bool has_gaps = 2 * (size_t)nonzero < count;
    put(out, has_gaps, 1);
    if (has_gaps) {
        for (uint32_t i = 0, kept = 0, next = 0; i < count; i++) {
            gaps[kept] = i - next;
            numbers[kept] = numbers[i] - 1;
            next = levels[i] ? i + 1 : next;
            kept += levels[i] != 0;
        }
        put(out, nonzero, COUNT_BITS);
        put_numbers(out, gaps, nonzero);
    }
    put_numbers(out, numbers, has_gaps ? nonzero : count);
}

static void encode_block(rumor_encoder *out, float *x, size_t count, rumor_coding coding) {
    quantiser q = choose_quantiser(x, count, coding);
    if (!(q.step <= MOST_STEP)) {
        out->failed = true;
        return;
    }
    put(out, bits_of(q.step) >> (32 - STEP_BITS), STEP_BITS);
    if (q.step == 0)
        return;
    int32_t levels[SPARSE_BLOCK];
    float inverse = 1 / q.step;
    for (size_t i = 0; i < count; i++) {
        levels[i] = (int32_t)(x[i] * inverse + copysignf(0.5F, x[i]));
        levels[i] &= -(int32_t)(fabsf(x[i]) >= q.threshold);
        x[i] -= (float)levels[i] * q.step;
    }
    put_levels(out, levels, count);
}

static bool reserve(rumor_encoder *out, size_t count) {
    char *bytes = rumor_array_reserve(out->bytes, &out->capacity,
                                      out->size + MOST_BYTES_PER_VALUE * count + 32, 1);
    out->failed |= !bytes;
    if (bytes)
        out->bytes = bytes;
    return bytes;
}

void rumor_encode_exact(rumor_encoder *out, const float *values, size_t count) {
    if (!reserve(out, count))
        return;
    for (size_t i = 0; i < count; i++) {
        out->failed |= !(fabsf(values[i]) <= MOST_STEP);
        put(out, bits_of(values[i]), 32);
    }
}

void rumor_encode(rumor_encoder *out, float *values, size_t count, rumor_coding coding) {
    size_t block = coding.density < 1 ? SPARSE_BLOCK : DENSE_BLOCK;
    if (!reserve(out, count))
        return;
    put(out, block == SPARSE_BLOCK, 1);
    for (size_t at = 0; at < count && !out->failed; at += block)
        encode_block(out, values + at, rumor_min(block, count - at), coding);
}

void rumor_encode_end(rumor_encoder *out) {
    out->size += out->filled > 0;
    out->pending = out->filled = 0;
}

/* ---- Decoding ---- */

/* WORD_BITS from there on, with zeros past the end. */
static inline uint64_t peek(rumor_span input, size_t position) {
    uint64_t word = 0;
    size_t byte = position / 8;
    if (byte + sizeof word <= input.size)
        memcpy(&word, input.data + byte, sizeof word);
    else if (byte < input.size)
        memcpy(&word, input.data + byte, input.size - byte);
    return word >> position % 8 & ((UINT64_C(1) << WORD_BITS) - 1);
}

static uint32_t get(rumor_decoder *in, unsigned bits) {
    uint64_t word = peek(in->input, in->position);
    in->position += bits;
    in->failed |= in->position > 8 * in->input.size;
    return (uint32_t)(word & ((UINT64_C(1) << bits) - 1));
}

static void get_numbers(rumor_decoder *in, uint32_t *numbers, size_t count) {
    unsigned shift = get(in, SHIFT_BITS);
    rumor_span input = in->input;
    size_t low = in->position, next = low + shift * count, done = 0;
    for (size_t base = next; done < count; base += WORD_BITS) {
        if (base >= 8 * input.size) {
            in->failed = true;
            return;
        }
        for (uint64_t word = peek(input, base); word && done < count; word &= word - 1) {
            size_t one = base + (size_t)__builtin_ctzll(word);
            numbers[done++] = (uint32_t)(one - next) << shift;
            next = one + 1;
        }
    }
    in->position = next;
    uint32_t mask = (1U << shift) - 1;
    for (size_t i = 0; shift && i < count;) {
        uint64_t word = peek(input, low + i * shift);
        for (size_t end = rumor_min(count, i + WORD_BITS / shift); i < end; word >>= shift)
            numbers[i++] |= (uint32_t)word & mask;
    }
}

static void decode_gaps(rumor_decoder *in, float *sum, size_t count, float step) {
    uint32_t numbers[SPARSE_BLOCK], gaps[SPARSE_BLOCK];
    size_t nonzero = get(in, COUNT_BITS);
    in->failed |= nonzero > count;
    if (in->failed)
        return;
    get_numbers(in, gaps, nonzero);
    if (in->failed)
        return;
    get_numbers(in, numbers, nonzero);
    for (size_t i = 0, at = 0; i < nonzero && !in->failed; i++, at++) {
        at += gaps[i];
        in->failed = at >= count;
        if (!in->failed)
            sum[at] += step * (float)unzigzag(numbers[i] + 1);
    }
}

static void decode_block(rumor_decoder *in, float *sum, size_t count, float weight) {
    float step = float_of(get(in, STEP_BITS) << (32 - STEP_BITS));
    in->failed |= !(step >= 0 && step <= MOST_STEP);
    if (in->failed || step == 0)
        return;
    step *= weight;
    if (get(in, 1)) {
        decode_gaps(in, sum, count, step);
        return;
    }
    uint32_t numbers[SPARSE_BLOCK];
    get_numbers(in, numbers, count);
    if (in->failed)
        return;
    for (size_t i = 0; i < count; i++)
        sum[i] += step * (float)unzigzag(numbers[i]);
}

void rumor_decode_add(rumor_decoder *in, float *sum, size_t count, float weight) {
    size_t block = get(in, 1) ? SPARSE_BLOCK : DENSE_BLOCK;
    for (size_t at = 0; at < count && !in->failed; at += block)
        decode_block(in, sum + at, rumor_min(block, count - at), weight);
}

void rumor_decode_add_exact(rumor_decoder *in, float *sum, size_t count, float weight) {
    for (size_t i = 0; i < count && !in->failed; i++) {
        float value = float_of(get(in, 32));
        in->failed |= !(fabsf(value) <= MOST_STEP);
        if (!in->failed)
            sum[i] += weight * value;
    }
}
