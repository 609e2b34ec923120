#include "model/compute/cpu/blis_matmul.h"

#include <blis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__) && defined(BLIS_CONFIG_HASWELL)
#include "model/compute/cpu/x86.h"

/* BLIS knows Intel's CPUs by their features, but AMD's by family. It gives later families (Zen 5
 * on) and other vendors its generic kernels, which run at a third of the speed. */
static bool is_underrated_by_blis(rumor_x86 cpu) {
    enum { LAST_KNOWN_AMD_FAMILY = 0x19 };
    return cpu.avx2 && !cpu.intel && (!cpu.amd || cpu.family > LAST_KNOWN_AMD_FAMILY);
}

/* The environment is the only way to overrule BLIS, and changing it is safe only while there is
 * one thread, so this runs before main. */
__attribute__((constructor)) static void choose_blis_kernels(void) {
    static const char VARIABLE[] = "BLIS_ARCH_TYPE";
    /* BLIS reads a name as the number 0, which means AVX-512, and crashes where that is absent. */
    const char *given = getenv(VARIABLE);
    if (given && (given[0] == '\0' || given[strspn(given, "0123456789")] != '\0'))
        unsetenv(VARIABLE);

    if (!is_underrated_by_blis(rumor_x86_identify()))
        return;
    char number[16];
#ifdef BLIS_CONFIG_ZEN3
    snprintf(number, sizeof number, "%d", BLIS_ARCH_ZEN3);
#else
    snprintf(number, sizeof number, "%d", BLIS_ARCH_HASWELL);
#endif
    setenv(VARIABLE, number, 0);
}
#endif

const char *rumor_blis_start(void) {
    bli_init();
    return bli_arch_string(bli_arch_query_id());
}

void rumor_blis_matmul(const rumor_matmul_block *matmul) {
    /* Our pool has split the work already; a stray OMP_NUM_THREADS must not split it again. */
    rntm_t one_thread = BLIS_RNTM_INITIALIZER;
    bli_rntm_set_num_threads(1, &one_thread);
    /* Its kernels for thin blocks add in another order, and a block is thinner the more threads
     * share the matmul. */
    bli_rntm_disable_l3_sup(&one_thread);

    /* Before version 1.0, BLIS declares its inputs without const. */
    const rumor_matrix *a = &matmul->a, *b = &matmul->b;
    float one = 1, kept = matmul->addend ? 1 : 0;
    for (size_t i = 0; matmul->addend && matmul->addend != matmul->c && i < matmul->m; i++)
        memcpy(matmul->c + i * matmul->c_stride, matmul->addend + i * matmul->c_stride,
               matmul->n * sizeof(float));
    bli_sgemm_ex(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, (dim_t)matmul->m, (dim_t)matmul->n,
                 (dim_t)matmul->k, &one, (float *)a->values, (inc_t)a->row_stride,
                 (inc_t)a->column_stride, (float *)b->values, (inc_t)b->row_stride,
                 (inc_t)b->column_stride, &kept, matmul->c, (inc_t)matmul->c_stride, 1, NULL,
                 &one_thread);
}
