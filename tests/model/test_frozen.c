/* Matmuls on narrow weights, against sums in doubles over the values that precision.h defines. */
#include <criterion/criterion.h>
#include <math.h>

#include "base/random.h"
#include "base/util.h"
#include "model/compute/cpu/kernels.h"

TestSuite(frozen, .timeout = 60);

extern const rumor_kernels rumor_kernels_emulated512;

enum { MOST = 640 * 320, BLOCK = RUMOR_BLOCK_VALUES };

static float a[MOST], weights[MOST], c[MOST];
static _Alignas(64) float held[MOST], pack[RUMOR_PACK_FLOATS];

static float value_at(rumor_precision precision, size_t i) {
    const rumor_int8_block *bytes = (const rumor_int8_block *)held + i / BLOCK;
    const rumor_int4_block *nibbles = (const rumor_int4_block *)held + i / BLOCK;
    if (precision == RUMOR_BF16)
        return rumor_from_bf16(((const uint16_t *)held)[i]);
    if (precision == RUMOR_INT8)
        return bytes->scale * (float)bytes->codes[i % BLOCK];
    int code = nibbles->codes[i % 16] >> (i % BLOCK < 16 ? 0 : 4) & 15;
    return rumor_from_bf16(nibbles->least) + rumor_from_bf16(nibbles->scale) * (float)code;
}

static void draw(rumor_precision precision) {
    rumor_random rng = {1};
    for (size_t i = 0; i < MOST; i++) {
        a[i] = (float)rumor_random_normal(&rng);
        weights[i] = i < BLOCK ? 0 : (float)rumor_random_normal(&rng);
    }
    rumor_quantize(precision, MOST, weights, held);
}

Test(frozen, rounding_errors_are_those_of_each_width) {
    /* A grid from each block's least value to its largest would give int4 0.078. */
    static const double most[] = {[RUMOR_BF16] = 0.002, [RUMOR_INT8] = 0.006, [RUMOR_INT4] = 0.075};
    for (rumor_precision precision = RUMOR_BF16; precision < RUMOR_PRECISIONS; precision++) {
        draw(precision);
        double squares = 0;
        for (size_t i = 0; i < MOST; i++)
            squares += pow(value_at(precision, i) - weights[i], 2);
        cr_assert_lt(sqrt(squares / MOST), most[precision], "%g", sqrt(squares / MOST));
    }
}

static void check(const rumor_kernels *kernels, rumor_precision precision, size_t m, size_t n,
                  size_t k, bool transposed) {
    rumor_matmul_block op = {m,
                             n,
                             k,
                             rumor_matrix_dense(a, m, k, false),
                             rumor_matrix_dense(NULL, k, n, transposed),
                             .narrow_b = {held, 0, precision},
                             .c = c,
                             .c_stride = n,
                             .thin = m <= 2};
    kernels->matmul(&op, pack);
    bool is_in_integers = op.thin && transposed && precision != RUMOR_BF16;
    double tolerance = is_in_integers ? 1.2e-4 * sqrt((double)k) : 2e-4;
    for (size_t i = 0; i < m * n; i++) {
        double sum = 0;
        for (size_t p = 0; p < k; p++)
            sum += (double)a[i / n * k + p] *
                   value_at(precision, transposed ? i % n * k + p : p * n + i % n);
        cr_assert_float_eq(c[i], sum, tolerance, "%s, %s, %zu x %zu x %zu", kernels->name,
                           rumor_precision_name(precision), m, n, k);
    }
}

Test(frozen, every_instruction_set_multiplies_by_the_rounded_weights) {
    for (rumor_precision precision = RUMOR_BF16; precision < RUMOR_PRECISIONS; precision++) {
        size_t rank = 0, row = precision == RUMOR_BF16 ? 299 : 288;
        draw(precision);
        for (const rumor_kernels *kernels = &rumor_kernels_emulated512; kernels;
             kernels = rumor_kernels_supported(rank++))
            for (size_t m = 1; m < 8; m += 6) {
                check(kernels, precision, m, 261, row, true);
                check(kernels, precision, m, row, 261, false);
            }
    }
}

Test(frozen, a_long_row_is_summed_whole_and_keeps_a_nan) {
    enum { N = 5, K = 8192 + 3 * BLOCK };
    for (rumor_precision precision = RUMOR_INT8; precision < RUMOR_PRECISIONS; precision++) {
        draw(precision);
        memset(a + BLOCK, 0, BLOCK * sizeof *a);
        check(rumor_kernels_supported(0), precision, 1, N, K, true);
        a[K - 2] = NAN;
        rumor_kernels_supported(0)->add_dots((rumor_buffer){held, 0, precision}, N, K, a, c);
        cr_assert(isnan(c[N - 1]));
    }
}
