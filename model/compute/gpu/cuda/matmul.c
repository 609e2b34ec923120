/* Matmuls by cuBLASLt. It is column-major, so it computes c' = b' a': its A is our b, its B our a,
 * and its bias runs along our rows. */
#include <string.h>

#include "base/util.h"
#include "model/compute/gpu/cuda/cuda.h"

static const uint64_t WORKSPACE_BYTES = 32 << 20; /* What NVIDIA advises for Hopper. */

static bool is_present(rumor_gpu_array array) {
    return array.memory.address;
}

static unsigned type_of(rumor_gpu_array array) {
    return array.place & 1 ? CUDA_R_16BF : CUDA_R_32F;
}

static uint64_t address_of(rumor_gpu_array array) {
    return array.memory.address + array.place / 2 * (array.place & 1 ? 2 : 4);
}

static void *pointer(uint64_t address) {
    return (rumor_gpu_handle){.address = address}.object;
}

/* In few steps, so that the layers of a model share their plans. */
static uint32_t alignment_of(rumor_gpu_array array) {
    uint64_t address = address_of(array);
    return address % 256 == 0 ? 256 : address % 16 == 0 ? 16 : (uint32_t)(address & -address);
}

static rumor_gpu_array auxiliary(const rumor_command *command) {
    const rumor_gpu_array *arrays = command->arrays;
    return arrays[is_present(arrays[RUMOR_GATE]) ? RUMOR_GATE : RUMOR_MEMO];
}

static rumor_gpu_array addend_or_c(const rumor_command *command) {
    const rumor_gpu_array *arrays = command->arrays;
    return arrays[is_present(arrays[RUMOR_ADDEND]) ? RUMOR_ADDEND : RUMOR_C];
}

/* 0 if there is none for it. A ReLU's gate would have to be a mask of bits. */
static unsigned epilogue_of(const rumor_command *command) {
    bool bias = is_present(command->arrays[RUMOR_BIAS]);
    if (is_present(command->arrays[RUMOR_GATE]))
        return command->matmul.gelu && !bias ? CUBLASLT_EPILOGUE_DGELU : 0;
    if (is_present(command->arrays[RUMOR_MEMO]))
        return bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
    if (command->matmul.gelu)
        return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    if (command->matmul.relu)
        return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

/* The rules that the heuristic cannot be relied on to apply, since it is not shown the arrays. */
static bool is_allowed(const rumor_command *command) {
    const rumor_gpu_array *arrays = command->arrays;
    for (size_t i = RUMOR_ADDEND; i <= RUMOR_GATE; i++)
        if (is_present(arrays[i]) && (type_of(arrays[i]) != type_of(arrays[RUMOR_C]) ||
                                      (i != RUMOR_ADDEND && alignment_of(arrays[i]) < 16)))
            return false;
    /* Every matrix of a batch must be aligned as the first is, which is to at most 64 values. */
    const rumor_matmul_shape *s = &command->matmul;
    if (s->batch > 1 && (s->m * s->k | s->k * s->n | s->m * s->n) % 64)
        return false;
    return epilogue_of(command) && (!is_present(auxiliary(command)) || command->matmul.n % 8 == 0);
}

#define SET(function, object, attribute, type, value)                                              \
    (lt->function(object, attribute, &(type){value}, sizeof(type)) == 0)
#define DESCRIBE(...) SET(cublasLtMatmulDescSetAttribute, plan->operation, __VA_ARGS__)
#define PREFER(...) SET(cublasLtMatmulPreferenceSetAttribute, preference, __VA_ARGS__)

static bool point_at(const rumor_cublas_api *lt, rumor_cuda_plan *plan,
                     const rumor_command *command) {
    rumor_gpu_array bias = command->arrays[RUMOR_BIAS], aux = auxiliary(command);
    return (!is_present(bias) ||
            DESCRIBE(CUBLASLT_MATMUL_DESC_BIAS_POINTER, uint64_t, address_of(bias))) &&
           (!is_present(aux) ||
            (DESCRIBE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, uint64_t, address_of(aux)) &&
             DESCRIBE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t, command->matmul.n)));
}

/* For a row-major matrix that is [rows, columns], or is stored the other way round. */
static bool lay_out(const rumor_cublas_api *lt, cublasLtMatrixLayout_t *out, unsigned type,
                    unsigned rows, unsigned columns, bool transposed, unsigned batch) {
    unsigned run = transposed ? rows : columns;
    return lt->cublasLtMatrixLayoutCreate(out, type, run, transposed ? columns : rows, run) == 0 &&
           (batch == 1 ||
            (SET(cublasLtMatrixLayoutSetAttribute, *out, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 int32_t, (int32_t)batch) &&
             SET(cublasLtMatrixLayoutSetAttribute, *out,
                 CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, (int64_t)rows * columns)));
}

static bool describe(const rumor_cuda *cuda, rumor_cuda_plan *plan) {
    const rumor_cublas_api *lt = &cuda->lt;
    const rumor_cuda_problem *problem = &plan->problem;
    const rumor_matmul_shape *s = &problem->shape;
    bool tf32 = cuda->link.rounds_to_tf32 && problem->operand_type == CUDA_R_32F;
    unsigned compute = s->in_fp16 ? CUBLAS_COMPUTE_32F_FAST_16F
                       : tf32     ? CUBLAS_COMPUTE_32F_FAST_TF32
                                  : CUBLAS_COMPUTE_32F;
    return lt->cublasLtMatmulDescCreate(&plan->operation, compute, CUDA_R_32F) == 0 &&
           DESCRIBE(CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
                    s->b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           DESCRIBE(CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
                    s->a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           DESCRIBE(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, problem->epilogue) &&
           lay_out(lt, &plan->layouts[0], problem->operand_type, s->k, s->n, s->b_transposed,
                   s->batch) &&
           lay_out(lt, &plan->layouts[1], problem->operand_type, s->m, s->k, s->a_transposed,
                   s->batch) &&
           lay_out(lt, &plan->layouts[2], problem->result_type, s->m, s->n, false, s->batch);
}

static bool choose_algorithm(const rumor_cuda *cuda, rumor_cuda_plan *plan) {
    const rumor_cublas_api *lt = &cuda->lt;
    const uint32_t *alignments = plan->problem.alignments;
    cublasLtMatmulPreference_t preference;
    if (lt->cublasLtMatmulPreferenceCreate(&preference))
        return false;
    cublasLtMatmulHeuristicResult_t best = {0};
    int count = 0;
    bool found = PREFER(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES) &&
                 PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, alignments[0]) &&
                 PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, alignments[1]) &&
                 PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignments[2]) &&
                 PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignments[3]) &&
                 lt->cublasLtMatmulAlgoGetHeuristic(
                     cuda->cublas, plan->operation, plan->layouts[0], plan->layouts[1],
                     plan->layouts[2], plan->layouts[2], preference, 1, &best, &count) == 0;
    lt->cublasLtMatmulPreferenceDestroy(preference);
    plan->algorithm = best.algo;
    return found && count == 1 && best.state == 0;
}

static void discard(const rumor_cublas_api *lt, rumor_cuda_plan *plan) {
    if (plan->operation)
        lt->cublasLtMatmulDescDestroy(plan->operation);
    for (size_t i = 0; i < RUMOR_COUNT(plan->layouts); i++)
        if (plan->layouts[i])
            lt->cublasLtMatrixLayoutDestroy(plan->layouts[i]);
    *plan = (rumor_cuda_plan){0};
}

/* When the table is full, the oldest plan goes. */
static rumor_cuda_plan *plan_for(rumor_cuda *cuda, const rumor_command *command) {
    const rumor_gpu_array *arrays = command->arrays;
    rumor_cuda_problem problem = {
        .shape = command->matmul,
        .epilogue = epilogue_of(command),
        .operand_type = type_of(arrays[RUMOR_A]),
        .result_type = type_of(arrays[RUMOR_C]),
        .alignments = {alignment_of(arrays[RUMOR_B]), alignment_of(arrays[RUMOR_A]),
                       alignment_of(addend_or_c(command)), alignment_of(arrays[RUMOR_C])}};
    for (size_t i = 0; i < rumor_min(cuda->plans_made, RUMOR_PLANS); i++)
        if (memcmp(&cuda->plans[i].problem, &problem, sizeof problem) == 0)
            return &cuda->plans[i];
    rumor_cuda_plan *plan = &cuda->plans[cuda->plans_made++ % RUMOR_PLANS];
    discard(&cuda->lt, plan);
    plan->problem = problem;
    plan->possible = cuda->cu.cuCtxSetCurrent(cuda->context) == 0 && describe(cuda, plan) &&
                     point_at(&cuda->lt, plan, command) && choose_algorithm(cuda, plan);
    return plan;
}

bool rumor_cuda_accepts(rumor_gpu_link *link, const rumor_command *matmul) {
    return is_allowed(matmul) && plan_for((rumor_cuda *)link, matmul)->possible;
}

rumor_status rumor_cuda_multiply(rumor_cuda *cuda, const rumor_command *matmul, rumor_error *err) {
    const rumor_gpu_array *arrays = matmul->arrays;
    rumor_cuda_plan *plan = plan_for(cuda, matmul);
    if (!plan->possible || !point_at(&cuda->lt, plan, matmul))
        return rumor_fail(err, RUMOR_FAILED, "cuBLASLt refuses a matmul that it had accepted");
    float alpha = 1, beta = is_present(arrays[RUMOR_ADDEND]) ? 1.0F : 0.0F;
    cublasStatus_t code = cuda->lt.cublasLtMatmul(
        cuda->cublas, plan->operation, &alpha, pointer(address_of(arrays[RUMOR_B])),
        plan->layouts[0], pointer(address_of(arrays[RUMOR_A])), plan->layouts[1], &beta,
        pointer(address_of(addend_or_c(matmul))), plan->layouts[2],
        pointer(address_of(arrays[RUMOR_C])), plan->layouts[2], &plan->algorithm,
        pointer(cuda->workspace), WORKSPACE_BYTES, cuda->streams[RUMOR_KERNELS]);
    if (code)
        return rumor_fail(err, RUMOR_FAILED,
                          "cublasLtMatmul failed for %u x %u x %u: %s; RUMOR_GPU_AVOID=products "
                          "does without it",
                          matmul->matmul.m, matmul->matmul.n, matmul->matmul.k,
                          cuda->lt.cublasLtGetStatusString(code));
    return RUMOR_OK;
}

rumor_status rumor_cuda_open_matmuls(rumor_cuda *cuda, rumor_error *err) {
    static const char *const SYMBOLS[] = {RUMOR_CUBLAS_FUNCTIONS(RUMOR_FUNCTION_SYMBOL) NULL};
    RUMOR_TRY(rumor_cuda_library(cuda->versions, "cublasLt", "cublas", SYMBOLS, &cuda->lt, err));
    cublasStatus_t code = cuda->lt.cublasLtCreate(&cuda->cublas);
    if (code) {
        cuda->cublas = NULL;
        return rumor_fail(err, RUMOR_FAILED, "cublasLtCreate failed: %s",
                          cuda->lt.cublasLtGetStatusString(code));
    }
    RUMOR_CU(&cuda->cu, cuMemAlloc, &cuda->workspace, WORKSPACE_BYTES);
    return RUMOR_OK;
}

void rumor_cuda_close_matmuls(rumor_cuda *cuda) {
    for (size_t i = 0; i < RUMOR_PLANS; i++)
        discard(&cuda->lt, &cuda->plans[i]);
    if (cuda->workspace)
        cuda->cu.cuMemFree(cuda->workspace);
    if (cuda->cublas)
        cuda->lt.cublasLtDestroy(cuda->cublas);
}
