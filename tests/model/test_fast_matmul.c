/* Approximate matmuls, through the CPU's back end, against sums in doubles. */
#include <criterion/criterion.h>
#include <math.h>

#include "model/compute/cpu/matmul.h"
#include "tests/model/kernel_checks.h"

#if defined(__x86_64__)
#include "model/compute/cpu/x86.h"
#endif

TestSuite(fast_matmul, .timeout = 60);

extern const rumor_fast_matmul rumor_fast_strassen, emulated_bf16, emulated_amx;

typedef struct {
    size_t m, n, k;
    rumor_precision precision;
    bool a_transposed, b_transposed;
    rumor_activation_fn activation;
    bool is_gated; /* Else it has an addend and a bias. */
    bool adds_to_c;
} trial;

/* Between them: a full band, odd rows, a lone last row, two bands, two slices, and terms that are
 * left over. */
static const trial TRIALS[] = {
    {64, 192, 128, RUMOR_BF16, .b_transposed = true},
    {RUMOR_FAST_ROWS, 192, RUMOR_FAST_DEPTH, RUMOR_BF16, .adds_to_c = true},
    {64, 192, 128, RUMOR_BF16, .a_transposed = true},
    {73, 256, 800, RUMOR_BF16, .activation = RUMOR_GELU},
    {71, 192, 173, RUMOR_BF16, .b_transposed = true, .activation = RUMOR_GELU, .is_gated = true},
    {581, 192, 128, RUMOR_INT8, .b_transposed = true, .activation = RUMOR_RELU},
    {66, 192, 131, RUMOR_INT4, .activation = RUMOR_RELU, .is_gated = true},
    {111, 192, 163, RUMOR_FP32, .a_transposed = true},
    {70, 192, 160, RUMOR_FP32, .b_transposed = true, .activation = RUMOR_GELU},
};

static rumor_buffer drawn(size_t count, uint64_t seed) {
    return (rumor_buffer){.memory = random_floats(count, seed)};
}

/* Returns c, which the caller frees. */
static float *multiply(const rumor_fast_matmul *fast, unsigned threads, rumor_matmul op,
                       bool adds_to_c) {
    rumor_error err;
    rumor_device *device;
    cr_assert_eq(rumor_cpu_context_open(&(rumor_device_config){.threads = threads}, &device, &err),
                 RUMOR_OK);
    rumor_cpu_context *cpu = (rumor_cpu_context *)device;
    cr_assert_eq(rumor_cpu_context_use(cpu, fast, &err), RUMOR_OK);
    op.c = drawn(op.m * op.n, 1);
    if (adds_to_c && op.addend.memory)
        op.addend.memory = memcpy(op.c.memory, op.addend.memory, op.m * op.n * sizeof(float));
    rumor_cpu_matmul(cpu, &op);
    rumor_cpu_context_close(device);
    return op.c.memory;
}

/* Keeps eight bits of the terms that a fast matmul takes. */
static void round_terms(rumor_matrix matrix, size_t sums, size_t k) {
    for (size_t i = 0; i < sums; i++)
        for (size_t p = 0; p < k - k % RUMOR_BLOCK_VALUES; p++) {
            float *value =
                (float *)matrix.values + i * matrix.row_stride + p * matrix.column_stride;
            int exponent;
            float fraction = frexpf(*value, &exponent);
            *value = ldexpf(nearbyintf(256 * fraction), exponent - 8);
        }
}

static void check(const rumor_fast_matmul *fast, trial t) {
    size_t results = t.m * t.n, weights = t.k * t.n;
    float *b = random_floats(weights, 2);
    rumor_buffer none = {0}, extra = drawn(results, 3), bias = drawn(t.n, 4),
                 memo = drawn(results, 5);
    rumor_matmul op = {t.m,
                       t.n,
                       t.k,
                       drawn(t.m * t.k, 6),
                       drawn(weights, 7),
                       .a_transposed = t.a_transposed,
                       .b_transposed = t.b_transposed,
                       .addend = t.is_gated ? none : extra,
                       .bias = t.is_gated ? none : bias,
                       .activation = t.activation,
                       .memo = t.activation == RUMOR_GELU && !t.is_gated ? memo : none,
                       .gate = t.is_gated ? extra : none};
    op.b.precision = t.precision;
    rumor_quantize(t.precision, weights, b, op.b.memory);
    rumor_kernels_supported(0)->widen(op.b, weights, 0, b);

    float *exact = multiply(fast, 1, op, t.adds_to_c);
    op.approximate = true;
    float *alone = multiply(fast, 1, op, t.adds_to_c), *shared = multiply(fast, 3, op, t.adds_to_c);
    bool applies = !fast->in_bf16 || (t.precision != RUMOR_FP32 && !t.a_transposed);
    cr_expect_eq(memcmp(exact, alone, results * sizeof *alone) != 0, applies);
    cr_expect_arr_eq(alone, shared, results * sizeof *alone);

    rumor_matmul_block wanted = {.k = t.k,
                                 .a = rumor_matrix_dense(op.a.memory, t.m, t.k, t.a_transposed),
                                 .b = rumor_matrix_dense(b, t.k, t.n, t.b_transposed),
                                 .c = shared,
                                 .c_stride = t.n,
                                 .addend = op.addend.memory,
                                 .bias = op.bias.memory,
                                 .activation = t.activation,
                                 .memo = op.memo.memory,
                                 .gate = op.gate.memory};
    if (fast->in_bf16 && applies) {
        round_terms(wanted.a, t.m, t.k);
        round_terms(rumor_matrix_dense(b, t.n, t.k, !t.b_transposed), t.n, t.k);
    }
    bool ok = true;
    for (size_t at = 0; at < results; at += 7) /* Prime, so it meets every row and column. */
        ok = ok && matmul_holds_at(&wanted, at / t.n, at % t.n);
    cr_expect(ok, "%s, %zu x %zu x %zu", fast->name, t.m, t.n, t.k);
    void *all[] = {b,           extra.memory, bias.memory, memo.memory, op.a.memory,
                   op.b.memory, exact,        alone,       shared};
    for (size_t i = 0; i < RUMOR_COUNT(all); i++)
        free(all[i]);
}

static void check_all(const rumor_fast_matmul *fast) {
    for (size_t i = 0; i < RUMOR_COUNT(TRIALS); i++)
        check(fast, TRIALS[i]);
}

#if defined(__x86_64__)
Test(fast_matmul, strassens_products_match_the_formula_on_any_number_of_threads) {
    if (!rumor_x86_identify().avx2)
        cr_skip_test("this CPU has no AVX2");
    check_all(&rumor_fast_strassen);
}
#endif

Test(fast_matmul, emulated_bf16_vectors_multiply_the_rounded_operands) {
    check_all(&emulated_bf16);
}

Test(fast_matmul, emulated_tiles_multiply_the_rounded_operands) {
    check_all(&emulated_amx);
}

Test(fast_matmul, this_cpus_bf16_instructions_multiply_the_rounded_operands) {
    const rumor_fast_matmul *fast = rumor_fast_matmul_supported();
    if (!fast || !fast->in_bf16)
        cr_skip_test("this CPU has none");
    check_all(fast);
}
