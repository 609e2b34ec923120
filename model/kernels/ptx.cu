/* The instructions of compute capability 8.0 that tensor_attention.cu needs. In the layouts, which
 * are those of the PTX manual, g is LANE / 4 and t is LANE % 4; a word holds two bf16 values, the
 * first in its low half. */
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

FUNCTION uint pack_pair(float first, float second) {
    uint word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
    return word;
}

#endif
