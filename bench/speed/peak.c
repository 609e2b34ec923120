/* Prints the core's peak rate in GFLOP/s: nothing but independent multiply-adds, in registers of
 * the widest kind. It is compiled for the machine at hand. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

enum { TURNS = 1000 * 1000, ROUNDS = 30 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

/* Volatile, so that the compiler can neither work the result out nor drop it. */
static volatile vector source, sink;

static double gflops(void) {
    double start = rumor_seconds();
    vector sums[CHAINS], scale = source, shift = source;
#pragma GCC unroll 32
    for (int i = 0; i < CHAINS; i++)
        sums[i] = source;
    for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 32
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * scale + shift;
    }
#pragma GCC unroll 32
    for (int i = 0; i < CHAINS; i++)
        sink = sums[i];
    return 2.0 * LANES * CHAINS * TURNS / (rumor_seconds() - start) / 1e9;
}

int main(void) {
    source = (vector){0} + 0.5F;
    double best = 0;
    for (int round = 0; round < ROUNDS; round++)
        best = fmax(best, gflops());
    printf("%.1f\n", best);
    return EXIT_SUCCESS;
}
