/* Times our matmul kernel beside BLIS, shape by shape. The table is what the choice between them
 * in model/compute/cpu/backend.c rests on. Run it with `bench/speed/run --matmuls`. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "model/compute/cpu/blis_matmul.h"

enum { LONGEST_SIDE = 2048, ROUNDS = 7, FLOPS_PER_TIMING = 200 * 1000 * 1000 };

typedef struct {
    size_t batch, inputs, outputs;
} layer;

static const layer LAYERS[] = {
    {1, 784, 256},   {8, 784, 256},    {64, 128, 10},      {64, 256, 128},
    {64, 784, 256},  {64, 2048, 2048}, {256, 784, 256},    {256, 1024, 1024},
    {512, 512, 512}, {1024, 784, 256}, {1024, 1024, 1024}, {2048, 2048, 2048},
};

static _Alignas(64) float a[LONGEST_SIDE * LONGEST_SIDE], b[LONGEST_SIDE * LONGEST_SIDE],
    c[LONGEST_SIDE * LONGEST_SIDE], pack[RUMOR_PACK_FLOATS];

/* `kernels` is NULL for BLIS. */
static double gflops(const rumor_kernels *kernels, const rumor_matmul_block *matmul) {
    size_t flops = 2 * matmul->m * matmul->n * matmul->k, done = 0;
    double start = rumor_seconds();
    for (; done < FLOPS_PER_TIMING; done += flops) {
        if (kernels)
            kernels->matmul(matmul, pack);
        else
            rumor_blis_matmul(matmul);
    }
    return (double)done / (rumor_seconds() - start) / 1e9;
}

static void compare(size_t m, size_t n, size_t k, bool a_transposed, bool b_transposed) {
    rumor_matmul_block matmul = {.m = m,
                                 .n = n,
                                 .k = k,
                                 .a = rumor_matrix_dense(a, m, k, a_transposed),
                                 .b = rumor_matrix_dense(b, k, n, b_transposed),
                                 .c = c,
                                 .c_stride = n};
    double own = 0, blis = 0;
    for (int round = 0; round < ROUNDS; round++) {
        own = fmax(own, gflops(rumor_kernels_supported(0), &matmul));
        blis = fmax(blis, gflops(NULL, &matmul));
    }
    printf("  %6.1f %6.1f", own, blis);
}

int main(void) {
    rumor_random rng = {1};
    for (size_t i = 0; i < RUMOR_COUNT(a); i++) {
        a[i] = (float)rumor_random_uniform(&rng);
        b[i] = (float)rumor_random_uniform(&rng);
    }
    printf("GFLOP/s, best of %d, of our %s kernel and BLIS %s\n", ROUNDS,
           rumor_kernels_supported(0)->name, rumor_blis_start());
    printf("%20s  %13s  %13s  %13s\n", "", "forward", "d_weight", "d_x");
    printf("batch inputs outputs    ours   BLIS    ours   BLIS    ours   BLIS\n");
    for (const layer *at = LAYERS; at < LAYERS + RUMOR_COUNT(LAYERS); at++) {
        printf("%5zu %6zu %7zu", at->batch, at->inputs, at->outputs);
        compare(at->batch, at->outputs, at->inputs, false, false);
        compare(at->inputs, at->outputs, at->batch, true, false);
        compare(at->batch, at->inputs, at->outputs, false, true);
        printf("\n");
    }
    return EXIT_SUCCESS;
}
