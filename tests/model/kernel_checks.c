#include "tests/model/kernel_checks.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/util.h"

static const size_t LENGTHS[] = {1, 3, 8, 15, 16, 17, 67, 1001};

float *random_floats(size_t count, uint64_t seed) {
    float *values = malloc(count * sizeof *values);
    if (!values)
        abort();
    rumor_random rng = {seed};
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(2 * rumor_random_uniform(&rng) - 1);
    return values;
}

bool flushes_to_zero(void) {
    volatile float smallest = FLT_MIN;
    volatile float half = smallest / 2;
    return half == 0;
}

static bool near(const char *what, size_t index, double got, double wanted, double tolerance) {
    bool close = fabs(got - wanted) <= tolerance;
    if (!close)
        fprintf(stderr, "%s[%zu] is %.9g, not %.9g\n", what, index, got, wanted);
    return close;
}

static double element(rumor_matrix matrix, size_t i, size_t j) {
    return matrix.values[i * matrix.row_stride + j * matrix.column_stride];
}

static double gelu(double x) {
    return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
}

bool matmul_holds_at(const rumor_matmul_block *matmul, size_t i, size_t j) {
    size_t at = i * matmul->c_stride + j;
    double sum = (matmul->bias ? matmul->bias[j] : 0) + (matmul->addend ? matmul->addend[at] : 0);
    double tolerance = 1e-6 + 5e-7 * (double)matmul->k;
    for (size_t p = 0; p < matmul->k; p++)
        sum += element(matmul->a, i, p) * element(matmul->b, p, j);
    if (matmul->memo && !near("memo", at, matmul->memo[at],
                              (gelu(sum + 1e-6) - gelu(sum - 1e-6)) / 2e-6, 2 * tolerance))
        return false;
    if (matmul->activation == RUMOR_RELU)
        sum = (matmul->gate ? matmul->gate[at] : sum) > 0 ? sum : 0;
    if (matmul->activation == RUMOR_GELU)
        sum = matmul->gate ? sum * matmul->gate[at] : gelu(sum);
    return near("c", at, matmul->c[at], sum, tolerance);
}

enum { A_TRANSPOSED = 1, B_TRANSPOSED = 2, LAYOUTS = 4, VARIANTS = 5 * LAYOUTS };
enum { PLAIN, BIAS_AND_RELU, ADDEND_AND_GELU, RELU_GATE, GELU_GATE };

static bool check_matmul(const rumor_kernels *kernels, size_t m, size_t n, size_t k,
                         unsigned variant) {
    static _Alignas(64) float pack[RUMOR_PACK_FLOATS];
    static const rumor_activation_fn activations[] = {RUMOR_IDENTITY, RUMOR_RELU, RUMOR_GELU,
                                                      RUMOR_RELU, RUMOR_GELU};
    size_t stride = n + 1, ending = variant / LAYOUTS; /* The spare column must stay as it was. */
    float *a = random_floats(m * k, 1), *b = random_floats(k * n, 2), *bias = random_floats(n, 3);
    float *c = random_floats(m * stride, 4), *gate = random_floats(m * stride, 5);
    float *memo = random_floats(m * stride, 6);
    for (size_t i = 0; i < m * stride; i++)
        c[i] = NAN;
    rumor_matmul_block matmul = {.m = m,
                                 .n = n,
                                 .k = k,
                                 .a = rumor_matrix_dense(a, m, k, variant & A_TRANSPOSED),
                                 .b = rumor_matrix_dense(b, k, n, variant & B_TRANSPOSED),
                                 .c = c,
                                 .c_stride = stride,
                                 .addend = ending == ADDEND_AND_GELU ? gate : NULL,
                                 .bias = ending == BIAS_AND_RELU ? bias : NULL,
                                 .activation = activations[ending],
                                 .memo = ending == ADDEND_AND_GELU ? memo : NULL,
                                 .gate = ending >= RELU_GATE ? gate : NULL,
                                 .thin = m <= 2 && !(variant & A_TRANSPOSED)};
    kernels->matmul(&matmul, pack);

    bool ok = true;
    for (size_t i = 0; i < m; i++) {
        for (size_t j = 0; j < n; j++)
            ok = ok && matmul_holds_at(&matmul, i, j);
        ok = ok && isnan(c[i * stride + n]);
    }
    if (!ok)
        fprintf(stderr, "in m %zu, n %zu, k %zu, variant %u\n", m, n, k, variant);
    free(a), free(b), free(bias), free(c), free(gate), free(memo);
    return ok;
}

bool check_matmuls(const rumor_kernels *kernels) {
    static const size_t shapes[][3] = {
        {1, 1, 1},     {2, 7, 3},   {3, 17, 129},  {4, 64, 128}, {5, 65, 2},   {6, 16, 9},
        {13, 10, 300}, {7, 257, 5}, {8, 333, 131}, {2, 37, 70},  {53, 135, 7},
    };
    for (size_t i = 0; i < RUMOR_COUNT(shapes); i++)
        for (unsigned variant = 0; variant < VARIANTS; variant++)
            if (!check_matmul(kernels, shapes[i][0], shapes[i][1], shapes[i][2], variant))
                return false;
    return true;
}

/* x x', with each stage in two parts. */
static bool check_symmetric_matmul(const rumor_kernels *kernels, size_t n, size_t k,
                                   bool transposed) {
    static _Alignas(64) float pack[RUMOR_PACK_FLOATS];
    float *x = random_floats(n * k, 1), *c = random_floats(n * n, 2);
    rumor_matmul_block whole = {.m = n,
                                .n = n,
                                .k = k,
                                .a = rumor_matrix_dense(x, n, k, transposed),
                                .b = rumor_matrix_dense(x, k, n, !transposed),
                                .c = c,
                                .c_stride = n,
                                .lower = true};
    const size_t cuts[] = {0, n / 3, n};
    for (size_t i = 0; i < 2; i++) {
        rumor_matmul_block rows =
            rumor_matmul_sub_block(&whole, cuts[i], cuts[i + 1] - cuts[i], 0, n);
        kernels->matmul(&rows, pack);
    }
    for (size_t i = 0; i < 2; i++)
        kernels->mirror(&(rumor_matmul){.n = n, .c = {.memory = c}},
                        (rumor_part){.first = cuts[i], .end = cuts[i + 1]});
    bool ok = true;
    for (size_t i = 0; i < n * n; i++)
        ok = ok && matmul_holds_at(&whole, i / n, i % n);
    free(x), free(c);
    return ok;
}

bool check_symmetric_matmuls(const rumor_kernels *kernels) {
    static const size_t shapes[][2] = {{1, 4}, {5, 3}, {64, 9}, {67, 261}, {323, 5}};
    for (size_t i = 0; i < 2 * RUMOR_COUNT(shapes); i++)
        if (!check_symmetric_matmul(kernels, shapes[i / 2][0], shapes[i / 2][1], i % 2))
            return false;
    return true;
}

bool check_load_pixels(const rumor_kernels *kernels) {
    static uint8_t bytes[4096];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * 7);
    const uint8_t *rows[] = {bytes + 2001, bytes, bytes + 3, bytes + 1500};
    bool ok = true;
    for (const size_t *n = LENGTHS; n < LENGTHS + RUMOR_COUNT(LENGTHS); n++) {
        float *out = random_floats(RUMOR_COUNT(rows) * *n, 1);
        kernels->load_pixels(RUMOR_COUNT(rows), *n, rows, out);
        for (size_t i = 0; i < RUMOR_COUNT(rows); i++)
            for (size_t j = 0; j < *n; j++)
                ok = ok && near("pixel", j, out[i * *n + j], (float)(rows[i][j] / 255.0), 0);
        free(out);
    }
    return ok;
}

bool check_sum_rows(const rumor_kernels *kernels) {
    enum { ROWS = 5 };
    bool ok = true;
    for (const size_t *n = LENGTHS; n < LENGTHS + RUMOR_COUNT(LENGTHS); n++) {
        float *x = random_floats(ROWS * *n, 1), *out = random_floats(*n, 2),
              *before = random_floats(*n, 2);
        kernels->sum_rows(&(rumor_row_sum){.columns = *n, .x = {.memory = x}},
                          (rumor_part){.end = ROWS, .sums = out});
        for (size_t j = 0; j < *n; j++) {
            double sum = before[j];
            for (size_t i = 0; i < ROWS; i++)
                sum += x[i * *n + j];
            ok = ok && near("sum", j, out[j], sum, 1e-6);
        }
        free(x), free(out), free(before);
    }
    return ok;
}

bool check_adamw(const rumor_kernels *kernels) {
    rumor_adamw rule = {
        .beta1 = 0.9F, .beta2 = 0.95F, .keep = 0.9F, .step = 0.1F, .epsilon = 0.01F};
    bool ok = true;
    for (const size_t *n = LENGTHS; n < LENGTHS + RUMOR_COUNT(LENGTHS); n++) {
        float *w = random_floats(*n, 1), *m = random_floats(*n, 2), *v = random_floats(*n, 3);
        float *w0 = random_floats(*n, 1), *m0 = random_floats(*n, 2), *v0 = random_floats(*n, 3);
        float *g = random_floats(*n, 4);
        for (size_t i = 0; i < *n; i++)
            v[i] = fabsf(v[i]);
        rule.w.memory = w, rule.g.memory = g, rule.m.memory = m, rule.v.memory = v;
        kernels->adamw(&rule, (rumor_part){.end = *n});
        for (size_t i = 0; i < *n; i++) {
            double m1 = 0.9 * m0[i] + 0.1 * g[i], v1 = 0.95 * fabsf(v0[i]) + 0.05 * g[i] * g[i];
            ok = ok && near("m", i, m[i], m1, 1e-6) && near("v", i, v[i], v1, 1e-6) &&
                 near("w", i, w[i], 0.9 * w0[i] - 0.1 * m1 / (sqrt(v1) + 0.01), 1e-6);
        }
        free(w), free(m), free(v), free(w0), free(m0), free(v0), free(g);
    }
    return ok;
}
