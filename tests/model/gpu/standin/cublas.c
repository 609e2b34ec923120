/* cuBLASLt, from its manual: D = epilogue(alpha op(A) op(B) + beta C), all column-major. */
#include <math.h>
#include <string.h>

#include "tests/model/gpu/standin/standin.h"

enum { NOT_SUPPORTED = 15, KEEPS_AUX = 128, CHOSEN = 0x5eed };

struct rumor_cublas_operation {
    unsigned compute, epilogue, transposes[2];
    void *bias, *aux;
    int64_t aux_stride;
};

struct rumor_cublas_layout {
    unsigned type;
    uint64_t rows, columns, stride;
    int32_t batch;
    int64_t batch_stride;
};

struct rumor_cublas_preference {
    uint64_t workspace;
    uint32_t alignments[4];
};

typedef struct {
    struct rumor_cublas_operation op;
    struct rumor_cublas_layout layouts[4];
    const void *inputs[3];
    void *d;
    float alpha, beta;
} matmul;

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    ENTER();
    *handle = standin_new(1);
    return 0;
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    return status == NOT_SUPPORTED ? "not supported" : "the stand-in says no";
}

#define DESTROYER(name, type)                                                                      \
    cublasStatus_t name(type object) {                                                             \
        ENTER();                                                                                   \
        standin_free(object);                                                                      \
        return 0;                                                                                  \
    }

DESTROYER(cublasLtDestroy, cublasLtHandle_t)
DESTROYER(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)
DESTROYER(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)
DESTROYER(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *op, unsigned compute,
                                        unsigned scale) {
    ENTER();
    EXPECT(scale == CUDA_R_32F &&
           (compute != CUBLAS_COMPUTE_32F_FAST_TF32 || standin_capability() >= 80));
    *op = standin_new(sizeof **op);
    **op =
        (struct rumor_cublas_operation){.compute = compute, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    return 0;
}

#define ATTRIBUTE(name, field)                                                                     \
    case name:                                                                                     \
        EXPECT(size == sizeof(field));                                                             \
        memcpy(&(field), value, size);                                                             \
        return 0

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t op, unsigned which,
                                              const void *value, size_t size) {
    ENTER();
    switch (which) {
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_TRANSA, op->transposes[0]);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_TRANSB, op->transposes[1]);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_EPILOGUE, op->epilogue);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op->bias);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, op->aux);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, op->aux_stride);
    default:
        return NOT_SUPPORTED;
    }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    ENTER();
    *preference = standin_new(sizeof **preference);
    **preference = (struct rumor_cublas_preference){.alignments = {256, 256, 256, 256}};
    return 0;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    unsigned which, const void *value,
                                                    size_t size) {
    ENTER();
    switch (which) {
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, preference->workspace);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, preference->alignments[0]);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, preference->alignments[1]);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, preference->alignments[2]);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, preference->alignments[3]);
    default:
        return NOT_SUPPORTED;
    }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, unsigned type,
                                          uint64_t rows, uint64_t columns, int64_t stride) {
    ENTER();
    EXPECT(stride >= (int64_t)rows && (type == CUDA_R_32F || standin_capability() >= 80));
    *layout = standin_new(sizeof **layout);
    **layout = (struct rumor_cublas_layout){type, rows, columns, (uint64_t)stride, .batch = 1};
    return 0;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, unsigned which,
                                                const void *value, size_t size) {
    ENTER();
    switch (which) {
        ATTRIBUTE(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, layout->batch);
        ATTRIBUTE(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout->batch_stride);
    default:
        return NOT_SUPPORTED;
    }
}

/* Like the real one, it has no algorithm for some shapes: here, epilogues on odd ones, and anything
 * with a side of 3. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t op,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t *results,
                                              int *count) {
    ENTER();
    EXPECT(handle && wanted == 1 && a->type == b->type && c->type == d->type);
    EXPECT(a->type == CUDA_R_16BF ? op->compute == CUBLAS_COMPUTE_32F : d->type == CUDA_R_32F);
    *count = d->rows != 3 && (op->epilogue == CUBLASLT_EPILOGUE_DEFAULT || d->rows % 2 == 0);
    const uint32_t *at = preference->alignments;
    *results = (cublasLtMatmulHeuristicResult_t){
        .algo = {{at[0], at[1], at[2], at[3], preference->workspace, CHOSEN}}};
    return *count ? 0 : NOT_SUPPORTED;
}

static size_t size_of(unsigned type) {
    return type == CUDA_R_16BF ? 2 : 4;
}

static size_t batch_bytes(const struct rumor_cublas_layout *layout) {
    return (size_t)layout->batch_stride * size_of(layout->type);
}

static float get(const void *array, unsigned type, size_t i, uint32_t kept_bits) {
    uint32_t bits = type == CUDA_R_16BF ? (uint32_t)((const uint16_t *)array)[i] << 16
                                        : ((const uint32_t *)array)[i] & kept_bits;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void put(void *array, unsigned type, size_t i, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type == CUDA_R_16BF)
        ((uint16_t *)array)[i] = (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    else
        ((uint32_t *)array)[i] = bits;
}

/* Eleven digits, none below 2^-24, and nothing above 65,504. */
static float as_fp16(float x) {
    float unit = fmaxf(ldexpf(1, x != 0 ? ilogbf(x) - 10 : 0), 0x1p-24F);
    return fabsf(x) > 65504 ? x * INFINITY : rintf(x / unit) * unit;
}

static float operand(const matmul *p, size_t which, size_t row, size_t column) {
    const struct rumor_cublas_layout *layout = &p->layouts[which];
    size_t i =
        p->op.transposes[which] ? column + row * layout->stride : row + column * layout->stride;
    float x = get(p->inputs[which], layout->type, i,
                  p->op.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? 0xffffe000 : UINT32_MAX);
    return p->op.compute == CUBLAS_COMPUTE_32F_FAST_16F ? as_fp16(x) : x;
}

static double gelu(double x) {
    return 0.5 * x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static float conclude(const matmul *p, size_t row, size_t column, float x) {
    unsigned epilogue = p->op.epilogue, type = p->layouts[3].type;
    size_t aux = row + column * (size_t)p->op.aux_stride;
    if (epilogue == CUBLASLT_EPILOGUE_DGELU) {
        double input = get(p->op.aux, type, aux, UINT32_MAX);
        return x * (float)((gelu(input + 1e-5) - gelu(input - 1e-5)) / 2e-5);
    }
    if (epilogue & CUBLASLT_EPILOGUE_BIAS)
        x += get(p->op.bias, type, standin_is_wrong("epilogue") ? 0 : row, UINT32_MAX);
    if (epilogue & KEEPS_AUX)
        put(p->op.aux, type, aux, x);
    return epilogue & CUBLASLT_EPILOGUE_GELU   ? (float)gelu(x)
           : epilogue & CUBLASLT_EPILOGUE_RELU ? fmaxf(x, 0)
                                               : x;
}

static size_t rows_of(const matmul *p, size_t which, bool columns) {
    return columns == (p->op.transposes[which] == CUBLAS_OP_T) ? p->layouts[which].rows
                                                               : p->layouts[which].columns;
}

static void multiply(const void *work) {
    const matmul *p = work;
    const struct rumor_cublas_layout *c = &p->layouts[2], *d = &p->layouts[3];
    size_t depth = rows_of(p, 0, true) - standin_is_wrong("matmul");
    for (size_t column = 0; column < d->columns; column++)
        for (size_t row = 0; row < d->rows; row++) {
            float sum = 0;
            for (size_t k = 0; k < depth; k++)
                sum += operand(p, 0, row, k) * operand(p, 1, k, column);
            sum *= p->alpha;
            if (p->beta != 0)
                sum += p->beta * get(p->inputs[2], c->type, row + column * c->stride, UINT32_MAX);
            put(p->d, d->type, row + column * d->stride, conclude(p, row, column, sum));
        }
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t op, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, CUstream stream) {
    ENTER();
    matmul p = {*op,
                {*a_layout, *b_layout, *c_layout, *d_layout},
                {a, b, c},
                d,
                *(const float *)alpha,
                *(const float *)beta};
    EXPECT(handle && algorithm->data[5] == CHOSEN && algorithm->data[4] <= workspace_bytes);
    EXPECT(standin_on_device(workspace, workspace_bytes));
    EXPECT(rows_of(&p, 0, false) == d_layout->rows && rows_of(&p, 1, true) == d_layout->columns &&
           rows_of(&p, 0, true) == rows_of(&p, 1, false));
    for (size_t i = 0; i < 4; i++) {
        const void *array = i < 3 ? p.inputs[i] : d;
        size_t bytes = p.layouts[i].stride * p.layouts[i].columns * size_of(p.layouts[i].type);
        size_t step = batch_bytes(&p.layouts[i]);
        EXPECT(p.layouts[i].batch == d_layout->batch &&
               ((uintptr_t)array | step) % algorithm->data[i] == 0);
        EXPECT(standin_on_device(array, (size_t)(d_layout->batch - 1) * step + bytes));
    }
    if (op->epilogue & CUBLASLT_EPILOGUE_BIAS)
        EXPECT(standin_on_device(op->bias, d_layout->rows * size_of(d_layout->type)));
    if (op->epilogue & KEEPS_AUX)
        EXPECT(op->aux && op->aux_stride % 8 == 0 && op->aux_stride >= (int64_t)d_layout->rows);
    for (int32_t n = 0; n < (standin_is_wrong("batch") ? 1 : d_layout->batch); n++) {
        standin_queue(stream, multiply, &p, sizeof p);
        for (size_t i = 0; i < 3; i++)
            p.inputs[i] = (const char *)p.inputs[i] + batch_bytes(&p.layouts[i]);
        p.d = (char *)p.d + batch_bytes(d_layout);
    }
    return 0;
}
