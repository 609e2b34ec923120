#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "gossip/averaging/codec.h"

TestSuite(codec, .timeout = 600);

enum { COUNT = 20000 };

static float given[COUNT], left[COUNT], got[COUNT];

/* Blocks of very different sizes, with heavy tails and stretches of zeros, as gradients have. */
static void draw(uint64_t seed, size_t count) {
    rumor_random rng = {seed};
    for (size_t i = 0; i < count; i++) {
        double normal = rumor_random_normal(&rng);
        double size = pow(10, (double)(rumor_mix(seed + i / 4096) % 12) - 8);
        given[i] = rumor_mix(seed + i / 300) % 5 ? (float)(size * normal * fabs(normal)) : 0;
    }
}

static rumor_encoder encode(size_t count, rumor_coding coding) {
    rumor_encoder out = {0};
    memcpy(left, given, sizeof given);
    rumor_encode(&out, left, count, coding);
    rumor_encode_end(&out);
    return out;
}

static bool decode(const char *bytes, size_t size, size_t count) {
    rumor_decoder in = {.input = {bytes, size}};
    memset(got, 0, sizeof got);
    rumor_decode_add(&in, got, count, 1);
    return !in.failed;
}

/* ---- A reader written from docs/protocol.md, one bit at a time ---- */

typedef struct {
    const char *bytes;
    size_t at;
} bits;

static uint32_t take(bits *in, unsigned count) {
    uint32_t value = 0;
    for (unsigned i = 0; i < count; i++, in->at++)
        value |= (uint32_t)(in->bytes[in->at / 8] >> in->at % 8 & 1) << i;
    return value;
}

static void take_list(bits *in, uint32_t *numbers, size_t count) {
    unsigned shift = take(in, 5);
    for (size_t i = 0; i < count; i++)
        numbers[i] = take(in, shift);
    for (size_t i = 0; i < count; i++)
        while (!take(in, 1))
            numbers[i] += 1U << shift;
}

static float level(uint32_t number) {
    uint32_t size = (number + 1) / 2;
    return number % 2 ? -(float)size : (float)size;
}

static void read_as_documented(bits *in, float *values, size_t count) {
    static uint32_t numbers[4096], gaps[4096];
    size_t block = take(in, 1) ? 4096 : 512;
    for (size_t at = 0; at < count; at += block) {
        size_t size = count - at < block ? count - at : block;
        uint32_t step_bits = take(in, 16) << 16;
        float step;
        memcpy(&step, &step_bits, sizeof step);
        if (step_bits && take(in, 1)) {
            size_t nonzero = take(in, 13);
            take_list(in, gaps, nonzero);
            take_list(in, numbers, nonzero);
            for (size_t i = 0, place = at; i < nonzero; i++, place++)
                values[place += gaps[i]] = step * level(numbers[i] + 1);
        } else if (step_bits) {
            take_list(in, numbers, size);
            for (size_t i = 0; i < size; i++)
                values[at + i] = step * level(numbers[i]);
        }
    }
}

Test(codec, what_is_sent_reads_as_documented_and_adds_up_with_what_is_left) {
    static float expected[COUNT];
    for (unsigned seed = 1; seed <= 200; seed++) {
        size_t count = seed <= 20 ? seed : rumor_mix(seed) % COUNT + 1;
        rumor_coding coding = {2 + seed % 15, seed % 3 ? 1 : 1.0 / (1 + seed)};
        draw(seed, count);
        rumor_encoder out = encode(count, coding);
        bits in = {out.bytes, 0};
        memset(expected, 0, sizeof expected);
        read_as_documented(&in, expected, count);
        cr_assert_eq((in.at + 7) / 8, out.size, "seed %u", seed);
        cr_assert(!out.failed && decode(out.bytes, out.size, count), "seed %u", seed);
        size_t wrong = 0;
        for (size_t i = 0; i < count; i++)
            wrong += got[i] != expected[i] ||
                     fabsf(got[i] + left[i] - given[i]) > 1e-6F * fabsf(given[i]);
        cr_assert_eq(wrong, 0, "seed %u", seed);
        free(out.bytes);
    }
}

Test(codec, exact_values_of_any_size_come_back_unchanged_and_infinite_ones_are_refused) {
    float values[] = {3e-9F, 0.005F, -28.7F, 4e6F}, sum[4] = {0};
    rumor_encoder out = {0};
    rumor_encode_exact(&out, values, 4);
    rumor_encode_end(&out);
    rumor_decoder in = {.input = {out.bytes, out.size}};
    rumor_decode_add_exact(&in, sum, 4, 1);
    cr_assert(!out.failed && !in.failed);
    cr_assert_arr_eq(sum, values, sizeof values);

    rumor_encode_exact(&out, &(float){INFINITY}, 1);
    in.input = (rumor_span){out.bytes, out.size};
    rumor_decode_add_exact(&in, sum, 1, 1);
    cr_assert(out.failed && in.failed && sum[0] == values[0]);
    free(out.bytes);
}

Test(codec, normal_values_take_their_bits_and_each_more_bit_halves_the_error) {
    rumor_random rng = {1};
    for (size_t i = 0; i < COUNT; i++)
        given[i] = (float)rumor_random_normal(&rng);
    for (unsigned wanted = 3; wanted <= 12; wanted++) {
        rumor_encoder out = encode(COUNT, (rumor_coding){wanted, 1});
        double squares = 0, step = sqrt(2 / M_PI) / (0.75 * pow(2, wanted - 2));
        for (size_t i = 0; i < COUNT; i++)
            squares += (double)left[i] * left[i];
        cr_assert_float_eq(8 * (double)out.size / COUNT, wanted, 0.35, "%g bits for %u",
                           8 * (double)out.size / COUNT, wanted);
        cr_assert_float_eq(sqrt(squares / COUNT) / (step / sqrt(12)), 1, 0.05, "%u bits", wanted);
        free(out.bytes);
    }
}

Test(codec, a_sparse_delta_holds_the_largest_values_in_about_ten_bits_each) {
    enum { BLOCK = 4096 };
    rumor_random rng = {1};
    for (size_t i = 0; i < COUNT; i++)
        given[i] = (float)rumor_random_normal(&rng);
    rumor_encoder out = encode(BLOCK, (rumor_coding){4, 1.0 / 64});
    cr_assert(decode(out.bytes, out.size, BLOCK));
    float least_sent = INFINITY, most_kept = 0;
    size_t sent = 0;
    for (size_t i = 0; i < BLOCK; i++) {
        sent += got[i] != 0;
        least_sent = got[i] != 0 ? fminf(least_sent, fabsf(given[i])) : least_sent;
        most_kept = got[i] == 0 ? fmaxf(most_kept, fabsf(given[i])) : most_kept;
    }
    cr_assert(sent >= 64 && sent < 80 && least_sent > most_kept, "%zu sent", sent);
    cr_assert_lt(8 * out.size, 10 * sent);
    free(out.bytes);
}

Test(codec, values_that_are_not_finite_are_never_sent) {
    static const float bad[] = {NAN, INFINITY, -INFINITY, 3e38F};
    for (size_t i = 0; i < 8; i++) {
        draw(1, COUNT);
        given[1234] = bad[i % 4];
        rumor_encoder out = encode(COUNT, (rumor_coding){4, i < 4 ? 1 : 0.01});
        cr_assert(out.failed, "case %zu", i);
        free(out.bytes);
    }
}

Test(codec, cut_or_damaged_bytes_give_finite_values_and_a_cut_is_noticed) {
    for (unsigned seed = 1; seed <= 500; seed++) {
        rumor_random rng = {seed};
        draw(seed, 5000);
        rumor_encoder out = encode(5000, (rumor_coding){4, seed % 2 ? 1 : 0.05});
        cr_assert_not(decode(out.bytes, rumor_random_below(&rng, out.size), 5000), "seed %u", seed);
        for (int i = 0; i < 3; i++)
            out.bytes[rumor_random_below(&rng, out.size)] = (char)rumor_random_next(&rng);
        decode(out.bytes, out.size, 5000);
        size_t finite = 0;
        for (size_t i = 0; i < COUNT; i++)
            finite += i < 5000 ? isfinite(got[i]) != 0 : got[i] == 0;
        cr_assert_eq(finite, COUNT, "seed %u", seed);
        free(out.bytes);
    }
}
