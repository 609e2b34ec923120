/* From source to machine code. Not to PTX, which an older driver refuses from a newer NVRTC. */
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "model/compute/gpu/cache.h"
#include "model/compute/gpu/cuda/cuda.h"

static rumor_status explain(const rumor_nvrtc_api *nvrtc, nvrtcProgram program, nvrtcResult code,
                            rumor_error *err) {
    size_t size = 0;
    if (program)
        nvrtc->nvrtcGetProgramLogSize(program, &size);
    char *log = calloc(size + 1, 1);
    if (log && program)
        nvrtc->nvrtcGetProgramLog(program, log);
    rumor_error_set(err, RUMOR_FAILED, "%s: %s", nvrtc->nvrtcGetErrorString(code), log ? log : "");
    rumor_text_clean(err->message);
    free(log);
    return RUMOR_FAILED;
}

static rumor_status compile(const rumor_nvrtc_api *nvrtc, const char *const *options, int count,
                            void **cubin, size_t *size, rumor_error *err) {
    char *source;
    if (asprintf(&source, "%s%s", rumor_shared_source, rumor_tensor_source) < 0)
        return rumor_out_of_memory(err);
    nvrtcProgram program = NULL;
    nvrtcResult code = nvrtc->nvrtcCreateProgram(&program, source, "kernels", 0, NULL, NULL);
    if (!code)
        code = nvrtc->nvrtcCompileProgram(program, count, options);
    if (!code)
        code = nvrtc->nvrtcGetCUBINSize(program, size);
    if (!code && (*cubin = malloc(*size)))
        code = nvrtc->nvrtcGetCUBIN(program, *cubin);
    rumor_status status = code      ? explain(nvrtc, program, code, err)
                          : !*cubin ? rumor_out_of_memory(err)
                                    : RUMOR_OK;
    if (program)
        nvrtc->nvrtcDestroyProgram(&program);
    free(source);
    return status;
}

rumor_status rumor_cuda_compile(rumor_cuda_versions versions, void **cubin, rumor_error *err) {
    static const char *const SYMBOLS[] = {RUMOR_NVRTC_FUNCTIONS(RUMOR_FUNCTION_SYMBOL) NULL};
    rumor_nvrtc_api nvrtc;
    *cubin = NULL;
    RUMOR_TRY(rumor_cuda_library(versions, "nvrtc", "cuda_nvrtc", SYMBOLS, &nvrtc, err));
    int version[2] = {0};
    nvrtc.nvrtcVersion(&version[0], &version[1]);
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d%s", versions.capability,
             versions.capability == 90 ? "a" : ""); /* With the warpgroups' matmuls. */
    const char *options[] = {target, "--use_fast_math"};

    uint64_t key = rumor_cache_key(0, version, sizeof version);
    key = rumor_cache_key_text(rumor_cache_key_text(key, rumor_shared_source), rumor_tensor_source);
    for (size_t i = 0; i < RUMOR_COUNT(options); i++)
        key = rumor_cache_key_text(key, options[i]);
    size_t size;
    if ((*cubin = rumor_cache_read(key, &size)))
        return RUMOR_OK;
    if (compile(&nvrtc, options, RUMOR_COUNT(options), cubin, &size, err) != RUMOR_OK) {
        free(*cubin);
        *cubin = NULL;
        return rumor_wrap(err, "NVRTC %d.%d cannot compile the kernels for sm_%d", version[0],
                          version[1], versions.capability);
    }
    rumor_cache_write(key, *cubin, size);
    return RUMOR_OK;
}
