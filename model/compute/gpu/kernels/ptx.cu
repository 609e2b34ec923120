/* The instructions that tensor_attention.cu needs. In the layouts, which are those of the PTX
 * manual, g is LANE / 4 and t is LANE % 4; a word holds two bf16 values, the first in its low half.
 */
#if __CUDA_ARCH__ >= 800

FUNCTION uint shared_address(const ushort *at) {
    return (uint)__cvta_generic_to_shared(at);
}

/* c[16, 8] += a[16, 16] b[16, 8], by a whole warp.
 *     a[0]: row g, columns 2t and 2t + 1; a[1]: 8 rows on; a[2]: 8 columns on; a[3]: both.
 *     b0: column g, rows 2t and 2t + 1; b1: 8 rows on.
 *     c[0], c[1]: row g, columns 2t and 2t + 1; c[2], c[3]: 8 rows on. */
FUNCTION void multiply_add(float *c, const uint *a, uint b0, uint b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Four 8 x 8 matrices from shared memory. Lane 8i + j points at row j of matrix i, and out[i] gets
 * row g, columns 2t and 2t + 1 of that matrix, or of its transpose. */
FUNCTION void load_matrices(uint *out, const ushort *row, bool transposed) {
    if (transposed)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(row))
                     : "memory");
}

/* Starts to copy 16 bytes to shared memory. */
FUNCTION void start_copy(ushort *to, const ushort *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from))
                 : "memory");
}

/* Waits for this thread's copies. */
FUNCTION void await_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

/* Only sm_90a has matmuls by a warpgroup, which is four warps. They run beside the code that
 * follows, and read their right operand straight from shared memory. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define WARPGROUP_ASM(...) asm volatile(__VA_ARGS__)
#else
#define WARPGROUP_ASM(...)
#endif

#define FRAGMENT(c) "+f"((c)[0]), "+f"((c)[1]), "+f"((c)[2]), "+f"((c)[3])
#define FRAGMENTS(c)                                                                               \
    FRAGMENT(c[0]), FRAGMENT(c[1]), FRAGMENT(c[2]), FRAGMENT(c[3]), FRAGMENT(c[4]),                \
        FRAGMENT(c[5]), FRAGMENT(c[6]), FRAGMENT(c[7])
#define WARPGROUP_STEP(c, a, b, adds, transposed)                                                  \
    WARPGROUP_ASM("{ .reg .pred adds; setp.ne.b32 adds, %37, 0;"                                   \
                  "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, " \
                  "%6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, "   \
                  "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, " \
                  "adds, 1, 1, " #transposed "; }"                                                 \
                  : FRAGMENTS(c)                                                                   \
                  : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(adds))

/* Lets warpgroups read what this thread has copied, after the next barrier. */
FUNCTION void publish_copies() {
    WARPGROUP_ASM("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Starts c[16, 64] += a[16, 64] tile, or c = a tile', in each warp of a warpgroup. c and a are rows
 * of multiply_add's fragments. The tile is [64, 64] and aligned to 1,024 bytes, and piece i of its
 * row r, of 16 bytes, lies in place i ^ r % 8. */
FUNCTION void start_matmul(float (*c)[4], uint (*a)[4], const ushort *tile, bool adds) {
    /* Pieces swap within 128 bytes, and eight rows take 1,024. The units are 16 bytes. */
    ulong layout = 1UL << 62 | 64UL << 32 | shared_address(tile) / 16;
    if (adds)
        WARPGROUP_ASM("" : FRAGMENTS(c));
    UNROLL
    for (uint k = 0; k < 4; k++)
        WARPGROUP_ASM("" : "+r"(a[k][0]), "+r"(a[k][1]), "+r"(a[k][2]), "+r"(a[k][3]));
    WARPGROUP_ASM("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL
    for (uint k = 0; k < 4; k++)
        if (adds)
            WARPGROUP_STEP(c, a[k], layout + k * 128, 1, 1);
        else
            WARPGROUP_STEP(c, a[k], layout + k * 2, k, 0);
    WARPGROUP_ASM("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits for the matmul into c, and those before it. One more may have been started since. */
FUNCTION void await_matmul(float (*c)[4], bool is_latest) {
    if (is_latest)
        WARPGROUP_ASM("wgmma.wait_group.sync.aligned 0;" : FRAGMENTS(c)::"memory");
    else
        WARPGROUP_ASM("wgmma.wait_group.sync.aligned 1;" : FRAGMENTS(c)::"memory");
}

#endif
