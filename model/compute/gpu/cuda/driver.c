/* CUDA: a stream each for uploads, kernels and downloads, so that a submission's copies overlap the
 * kernels of the submissions before and after it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "model/compute/gpu/cuda/cuda.h"

rumor_status rumor_cuda_checked(const rumor_cuda_api *cu, CUresult code, const char *what,
                                rumor_error *err) {
    if (code == 0)
        return RUMOR_OK;
    const char *text = NULL;
    cu->cuGetErrorString(code, &text);
    return rumor_fail(err, RUMOR_FAILED, "%s failed: %s (CUDA error %u)", what,
                      text ? text : "no description", code);
}

static rumor_status start(rumor_cuda_api *cu, int *version, rumor_error *err) {
    static const char *const SYMBOLS[] = {RUMOR_CUDA_FUNCTIONS(RUMOR_FUNCTION_SYMBOL) NULL};
    RUMOR_TRY(rumor_library_load("libcuda.so.1", SYMBOLS, cu, err));
    RUMOR_CU(cu, cuDriverGetVersion, version);
    if (*version < 12000)
        return rumor_fail(err, RUMOR_FAILED,
                          "the driver is for CUDA %d.%d, and 12 is needed (driver 525 or later)",
                          *version / 1000, *version % 1000 / 10);
    RUMOR_CU(cu, cuInit, 0);
    return RUMOR_OK;
}

static rumor_status find(const rumor_cuda_api *cu, size_t index, CUdevice *device, int *capability,
                         rumor_error *err) {
    int major, minor;
    RUMOR_CU(cu, cuDeviceGet, device, (int)index);
    RUMOR_CU(cu, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             *device);
    RUMOR_CU(cu, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             *device);
    *capability = 10 * major + minor;
    return RUMOR_OK;
}

static rumor_status list(bool only_gpus, rumor_device_info *out, size_t *count, rumor_error *err) {
    (void)only_gpus;
    rumor_cuda_api cu;
    int version, found;
    RUMOR_TRY(start(&cu, &version, err));
    RUMOR_CU(&cu, cuDeviceGetCount, &found);
    *count = rumor_min(*count, (size_t)found);
    for (size_t i = 0; i < *count; i++) {
        CUdevice device;
        int capability, integrated;
        char name[64] = "";
        size_t memory;
        RUMOR_TRY(find(&cu, i, &device, &capability, err));
        RUMOR_CU(&cu, cuDeviceGetName, name, sizeof name - 1, device);
        RUMOR_CU(&cu, cuDeviceTotalMem, &memory, device);
        RUMOR_CU(&cu, cuDeviceGetAttribute, &integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, device);
        out[i] = (rumor_device_info){.memory = memory, .is_gpu = true, .is_integrated = integrated};
        snprintf(out[i].details, sizeof out[i].details, "%s, sm_%d", name, capability);
    }
    return found ? RUMOR_OK : rumor_fail(err, RUMOR_FAILED, "the driver has no device");
}

static unsigned tensor_paths(int capability) {
    if (capability < RUMOR_BF16_CAPABILITY)
        return capability >= RUMOR_FP16_CAPABILITY ? RUMOR_FAST_FP16 : 0;
    return RUMOR_FAST_BF16 | RUMOR_FAST_ATTENTION |
           (capability == RUMOR_WARPGROUP_CAPABILITY ? RUMOR_FAST_WARPGROUPS : 0);
}

static rumor_status load_kernels(rumor_cuda *cuda, rumor_error *err) {
    rumor_cuda_image image;
    RUMOR_TRY(rumor_cuda_compile(cuda->versions, &image, err));
    CUresult code = cuda->cu.cuModuleLoadData(&cuda->module, image.bytes);
    free(image.bytes);
    RUMOR_TRY(rumor_cuda_checked(&cuda->cu, code, "cuModuleLoadData", err));
    size_t count = cuda->link.fast & RUMOR_FAST_WARPGROUPS  ? RUMOR_KERNEL_COUNT
                   : cuda->link.fast & RUMOR_FAST_ATTENTION ? RUMOR_TENSOR_KERNEL_COUNT
                                                            : RUMOR_SHARED_KERNEL_COUNT;
    for (size_t i = 0; i < count; i++)
        RUMOR_CU(&cuda->cu, cuModuleGetFunction, &cuda->kernels[i], cuda->module,
                 rumor_kernel_names[i]);
    return RUMOR_OK;
}

static rumor_status make_slots(rumor_cuda *cuda, rumor_error *err) {
    const rumor_cuda_api *cu = &cuda->cu;
    for (size_t i = 0; i < RUMOR_STREAMS; i++)
        RUMOR_CU(cu, cuStreamCreate, &cuda->streams[i], CU_STREAM_NON_BLOCKING);
    for (size_t slot = 0; slot < RUMOR_SLOTS; slot++) {
        void *pinned;
        CUdeviceptr address;
        RUMOR_CU(cu, cuMemHostAlloc, &pinned, 2 * RUMOR_STAGING_BYTES, 0);
        cuda->link.slots[slot].host = pinned;
        RUMOR_CU(cu, cuMemAlloc, &address, 2 * RUMOR_STAGING_BYTES);
        cuda->link.slots[slot].device.address = address;
        for (size_t i = 0; i < RUMOR_STREAMS; i++)
            RUMOR_CU(cu, cuEventCreate, &cuda->done[slot][i], CU_EVENT_DISABLE_TIMING);
    }
    return RUMOR_OK;
}

static rumor_status open_device(size_t index, rumor_gpu_link **out, rumor_error *err) {
    rumor_cuda *cuda = calloc(1, sizeof *cuda);
    rumor_gpu_link *link = *out = (rumor_gpu_link *)cuda;
    if (!cuda)
        return rumor_out_of_memory(err);
    const rumor_cuda_api *cu = &cuda->cu;
    RUMOR_TRY(start(&cuda->cu, &cuda->versions.driver, err));
    RUMOR_TRY(find(cu, index, &cuda->device, &cuda->versions.capability, err));
    RUMOR_CU(cu, cuDevicePrimaryCtxRetain, &cuda->context, cuda->device);
    RUMOR_CU(cu, cuCtxSetCurrent, cuda->context);
    link->fast = RUMOR_FAST_GRAPHS | tensor_paths(cuda->versions.capability);
    RUMOR_TRY(load_kernels(cuda, err));
    RUMOR_TRY(make_slots(cuda, err));

    link->rounds_to_tf32 = cuda->versions.capability >= RUMOR_BF16_CAPABILITY;
    link->library = "cuBLASLt";
    rumor_error lack;
    if (rumor_cuda_open_matmuls(cuda, &lack) == RUMOR_OK)
        link->fast |= RUMOR_FAST_MATMULS | RUMOR_FAST_FUSION | RUMOR_FAST_BATCHES;
    else
        rumor_text_append(link->lack, sizeof link->lack, "%s", lack.message);
    size_t free_bytes, total_bytes;
    RUMOR_CU(cu, cuMemGetInfo, &free_bytes, &total_bytes);
    link->free_bytes = free_bytes;
    link->largest_bytes = total_bytes;
    return RUMOR_OK;
}

static void close_context(rumor_cuda *cuda) {
    const rumor_cuda_api *cu = &cuda->cu;
    cu->cuCtxSetCurrent(cuda->context);
    cu->cuCtxSynchronize();
    rumor_cuda_close_graphs(cuda);
    rumor_cuda_close_matmuls(cuda);
    for (size_t slot = 0; slot < RUMOR_SLOTS; slot++) {
        if (cuda->link.slots[slot].host)
            cu->cuMemFreeHost(cuda->link.slots[slot].host);
        if (cuda->link.slots[slot].device.address)
            cu->cuMemFree(cuda->link.slots[slot].device.address);
        for (size_t i = 0; i < RUMOR_STREAMS && cuda->done[slot][i]; i++)
            cu->cuEventDestroy(cuda->done[slot][i]);
    }
    for (size_t i = 0; i < RUMOR_STREAMS && cuda->streams[i]; i++)
        cu->cuStreamDestroy(cuda->streams[i]);
    if (cuda->module)
        cu->cuModuleUnload(cuda->module);
    cu->cuDevicePrimaryCtxRelease(cuda->device);
}

static void close_device(rumor_gpu_link *link) {
    rumor_cuda *cuda = (rumor_cuda *)link;
    if (cuda->context)
        close_context(cuda);
    free(cuda);
}

/* Each entry makes its context current, since the thread may have another GPU open too. */
static rumor_status alloc(rumor_gpu_link *link, size_t bytes, rumor_gpu_handle *out,
                          rumor_error *err) {
    rumor_cuda *cuda = (rumor_cuda *)link;
    RUMOR_CU(&cuda->cu, cuCtxSetCurrent, cuda->context);
    CUdeviceptr address;
    CUresult code = cuda->cu.cuMemAlloc(&address, bytes);
    out->address = code ? 0 : address;
    return rumor_cuda_checked(&cuda->cu, code == CUDA_ERROR_OUT_OF_MEMORY ? 0 : code, "cuMemAlloc",
                              err);
}

static void release(rumor_gpu_link *link, rumor_gpu_handle memory) {
    rumor_cuda *cuda = (rumor_cuda *)link;
    cuda->cu.cuCtxSetCurrent(cuda->context);
    cuda->cu.cuMemFree(memory.address);
}

/* Makes the next stream wait for what this one has been given so far. */
static rumor_status hand_on(rumor_cuda *cuda, size_t slot, size_t stream, rumor_error *err) {
    RUMOR_CU(&cuda->cu, cuEventRecord, cuda->done[slot][stream], cuda->streams[stream]);
    if (stream + 1 < RUMOR_STREAMS)
        RUMOR_CU(&cuda->cu, cuStreamWaitEvent, cuda->streams[stream + 1], cuda->done[slot][stream],
                 0);
    return RUMOR_OK;
}

static rumor_status send(rumor_gpu_link *link, const rumor_submission *submission,
                         rumor_error *err) {
    rumor_cuda *cuda = (rumor_cuda *)link;
    const rumor_cuda_api *cu = &cuda->cu;
    char *host = link->slots[submission->slot].host;
    CUdeviceptr device = link->slots[submission->slot].device.address;
    RUMOR_CU(cu, cuCtxSetCurrent, cuda->context);
    if (submission->upload_bytes)
        RUMOR_CU(cu, cuMemcpyHtoDAsync, device, host, submission->upload_bytes,
                 cuda->streams[RUMOR_UPLOADS]);
    RUMOR_TRY(hand_on(cuda, submission->slot, RUMOR_UPLOADS, err));
    RUMOR_TRY(rumor_cuda_run(cuda, submission, err));
    RUMOR_TRY(hand_on(cuda, submission->slot, RUMOR_KERNELS, err));
    if (submission->download_bytes)
        RUMOR_CU(cu, cuMemcpyDtoHAsync, host + RUMOR_STAGING_BYTES, device + RUMOR_STAGING_BYTES,
                 submission->download_bytes, cuda->streams[RUMOR_DOWNLOADS]);
    RUMOR_TRY(hand_on(cuda, submission->slot, RUMOR_DOWNLOADS, err));
    cuda->sent[submission->slot] = true;
    return RUMOR_OK;
}

static rumor_status wait(rumor_gpu_link *link, size_t slot, rumor_error *err) {
    rumor_cuda *cuda = (rumor_cuda *)link;
    RUMOR_CU(&cuda->cu, cuCtxSetCurrent, cuda->context);
    /* Of a submission that failed, some may have left. */
    CUresult code = cuda->sent[slot]
                        ? cuda->cu.cuEventSynchronize(cuda->done[slot][RUMOR_DOWNLOADS])
                        : cuda->cu.cuCtxSynchronize();
    cuda->sent[slot] = false;
    return rumor_cuda_checked(&cuda->cu, code, "a kernel", err);
}

const rumor_gpu_driver rumor_cuda_driver = {
    .name = "cuda",
    .list = list,
    .open = open_device,
    .close = close_device,
    .alloc = alloc,
    .release = release,
    .accepts = rumor_cuda_accepts,
    .send = send,
    .wait = wait,
};
