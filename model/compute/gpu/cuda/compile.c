/* From source to machine code, since an older driver refuses PTX from a newer NVRTC. Only a card
 * that NVRTC does not know gets PTX; its driver is then the newer of the two. */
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
                            bool to_ptx, rumor_cuda_image *out, rumor_error *err) {
    char *source;
    if (asprintf(&source, "%s%s", rumor_shared_source, rumor_tensor_source) < 0)
        return rumor_out_of_memory(err);
    nvrtcProgram program = NULL;
    nvrtcResult code = nvrtc->nvrtcCreateProgram(&program, source, "kernels", 0, NULL, NULL);
    if (!code)
        code = nvrtc->nvrtcCompileProgram(program, count, options);
    if (!code)
        code = (to_ptx ? nvrtc->nvrtcGetPTXSize : nvrtc->nvrtcGetCUBINSize)(program, &out->size);
    if (!code && (out->bytes = malloc(out->size)))
        code = (to_ptx ? nvrtc->nvrtcGetPTX : nvrtc->nvrtcGetCUBIN)(program, out->bytes);
    rumor_status status = code          ? explain(nvrtc, program, code, err)
                          : !out->bytes ? rumor_out_of_memory(err)
                                        : RUMOR_OK;
    if (program)
        nvrtc->nvrtcDestroyProgram(&program);
    free(source);
    return status;
}

/* The newest capability that NVRTC knows, up to the card's. */
static int nearest_capability(const rumor_nvrtc_api *nvrtc, int capability) {
    int known[256], count = 0, nearest = 0;
    if (nvrtc->nvrtcGetNumSupportedArchs(&count) || count > (int)RUMOR_COUNT(known) ||
        nvrtc->nvrtcGetSupportedArchs(known))
        return capability;
    for (int i = 0; i < count; i++)
        if (known[i] <= capability && known[i] > nearest)
            nearest = known[i];
    return nearest ? nearest : capability;
}

rumor_status rumor_cuda_compile(rumor_cuda_versions versions, rumor_cuda_image *out,
                                rumor_error *err) {
    static const char *const SYMBOLS[] = {RUMOR_NVRTC_FUNCTIONS(RUMOR_FUNCTION_SYMBOL) NULL};
    rumor_nvrtc_api nvrtc;
    *out = (rumor_cuda_image){0};
    RUMOR_TRY(rumor_cuda_library(versions, "nvrtc", "cuda_nvrtc", SYMBOLS, &nvrtc, err));
    int version[2] = {0};
    nvrtc.nvrtcVersion(&version[0], &version[1]);
    char target[48];
    int nearest = nearest_capability(&nvrtc, versions.capability);
    bool to_ptx = nearest != versions.capability;
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d%s", to_ptx ? "compute" : "sm",
             nearest, versions.capability == RUMOR_WARPGROUP_CAPABILITY ? "a" : "");
    const char *options[] = {target, "--use_fast_math"};

    uint64_t key = rumor_cache_key(0, version, sizeof version);
    key = rumor_cache_key_text(rumor_cache_key_text(key, rumor_shared_source), rumor_tensor_source);
    for (size_t i = 0; i < RUMOR_COUNT(options); i++)
        key = rumor_cache_key_text(key, options[i]);
    if ((out->bytes = rumor_cache_read(key, &out->size)))
        return RUMOR_OK;
    if (compile(&nvrtc, options, RUMOR_COUNT(options), to_ptx, out, err) != RUMOR_OK) {
        free(out->bytes);
        out->bytes = NULL;
        return rumor_wrap(err, "NVRTC %d.%d cannot compile the kernels for sm_%d", version[0],
                          version[1], versions.capability);
    }
    rumor_cache_write(key, out->bytes, out->size);
    return RUMOR_OK;
}
