/* OpenCL: one in-order queue, with CLBlast for matmuls if it is installed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "model/compute/gpu/cache.h"
#include "model/compute/gpu/opencl/platforms.h"

typedef struct {
    rumor_gpu_link link;
    rumor_opencl_api cl;
    rumor_clblast_api clblast;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    const char *options;
    cl_program program;
    cl_kernel kernels[RUMOR_SHARED_KERNEL_COUNT];
    cl_event retired[RUMOR_SLOTS];
} opencl;

static rumor_status checked(cl_int code, const char *what, rumor_error *err) {
    if (code == 0)
        return RUMOR_OK;
    bool memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES;
    return rumor_fail(err, RUMOR_FAILED, "%s failed with OpenCL error %d%s", what, code,
                      memory ? ", which may be a want of memory; lower --batch" : "");
}

/* ---- The program ---- */

static bool load_program(opencl *o, uint64_t key) {
    size_t size;
    unsigned char *binary = rumor_cache_read(key, &size);
    if (binary)
        o->program = o->cl.clCreateProgramWithBinary(o->context, 1, &o->device, &size,
                                                     &(const unsigned char *){binary}, NULL, NULL);
    free(binary);
    if (o->program &&
        o->cl.clBuildProgram(o->program, 1, &o->device, o->options, NULL, NULL) != 0) {
        o->cl.clReleaseProgram(o->program);
        o->program = NULL;
    }
    return o->program;
}

static void save_program(opencl *o, uint64_t key) {
    size_t size = 0;
    o->cl.clGetProgramInfo(o->program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *binary = size ? malloc(size) : NULL;
    if (binary &&
        o->cl.clGetProgramInfo(o->program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == 0)
        rumor_cache_write(key, binary, size);
    free(binary);
}

static rumor_status compile_program(opencl *o, rumor_error *err) {
    cl_int code;
    o->program = o->cl.clCreateProgramWithSource(o->context, 1,
                                                 &(const char *){rumor_shared_source}, NULL, &code);
    RUMOR_TRY(checked(code, "clCreateProgramWithSource", err));
    code = o->cl.clBuildProgram(o->program, 1, &o->device, o->options, NULL, NULL);
    if (code == 0)
        return RUMOR_OK;
    size_t size = 0;
    o->cl.clGetProgramBuildInfo(o->program, o->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        o->cl.clGetProgramBuildInfo(o->program, o->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    rumor_error_set(err, RUMOR_FAILED, "the kernels do not compile (OpenCL error %d): %s", code,
                    log ? log : "");
    rumor_text_clean(err->message);
    free(log);
    return RUMOR_FAILED;
}

static rumor_status make_kernels(opencl *o, rumor_error *err) {
    static const cl_uint FACTS[] = {CL_DEVICE_NAME, CL_DRIVER_VERSION, CL_DEVICE_VERSION};
    bool on_processor = rumor_opencl_number(&o->cl, o->device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    o->options = on_processor ? "-cl-std=CL1.2 -w -DON_PROCESSOR" : "-cl-std=CL1.2 -w";
    uint64_t key = rumor_cache_key_text(rumor_cache_key_text(0, rumor_shared_source), o->options);
    char fact[256];
    for (size_t i = 0; i < RUMOR_COUNT(FACTS); i++) {
        rumor_opencl_text(&o->cl, o->device, FACTS[i], fact, sizeof fact);
        key = rumor_cache_key_text(key, fact);
    }
    if (!load_program(o, key)) {
        RUMOR_TRY(compile_program(o, err));
        /* PoCL has a cache of its own, and to give a binary it compiles every kernel once more. */
        const char *own_cache = getenv("POCL_KERNEL_CACHE");
        if (!strstr(fact, "PoCL") || (own_cache && strcmp(own_cache, "0") == 0))
            save_program(o, key);
    }
    for (size_t i = 0; i < RUMOR_SHARED_KERNEL_COUNT; i++) {
        cl_int code;
        o->kernels[i] = o->cl.clCreateKernel(o->program, rumor_kernel_names[i], &code);
        RUMOR_TRY(checked(code, rumor_kernel_names[i], err));
    }
    return RUMOR_OK;
}

/* ---- The table ---- */

static rumor_status alloc(rumor_gpu_link *link, size_t bytes, rumor_gpu_handle *out,
                          rumor_error *err) {
    opencl *o = (opencl *)link;
    cl_int code;
    out->object = o->cl.clCreateBuffer(o->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    return checked(code == CL_MEM_OBJECT_ALLOCATION_FAILURE ? 0 : code, "clCreateBuffer", err);
}

static void release(rumor_gpu_link *link, rumor_gpu_handle memory) {
    ((opencl *)link)->cl.clReleaseMemObject(memory.object);
}

static void load_clblast(opencl *o) {
    static const char *const SYMBOLS[] = {RUMOR_CLBLAST_FUNCTIONS(RUMOR_FUNCTION_SYMBOL) NULL};
    rumor_error err;
    o->link.library = "CLBlast";
    if (rumor_library_load("libclblast.so.1", SYMBOLS, &o->clblast, &err) == RUMOR_OK)
        o->link.fast = RUMOR_FAST_MATMULS;
    else
        rumor_text_append(o->link.lack, sizeof o->link.lack, "%s", err.message);
}

static rumor_status open_device(size_t index, rumor_gpu_link **out, rumor_error *err) {
    opencl *o = calloc(1, sizeof *o);
    *out = (rumor_gpu_link *)o;
    if (!o)
        return rumor_out_of_memory(err);
    RUMOR_TRY(rumor_opencl_find(index, &o->cl, &o->device, err));
    cl_int code;
    o->context = o->cl.clCreateContext(NULL, 1, &o->device, NULL, NULL, &code);
    RUMOR_TRY(checked(code, "clCreateContext", err));
    o->queue = o->cl.clCreateCommandQueue(o->context, o->device, 0, &code);
    RUMOR_TRY(checked(code, "clCreateCommandQueue", err));
    for (size_t i = 0; i < RUMOR_SLOTS; i++) {
        RUMOR_TRY(alloc(*out, 2 * RUMOR_STAGING_BYTES, &o->link.slots[i].device, err));
        o->link.slots[i].host = calloc(2, RUMOR_STAGING_BYTES);
        if (!o->link.slots[i].host || !o->link.slots[i].device.object)
            return rumor_out_of_memory(err);
    }
    o->link.free_bytes = rumor_opencl_number(&o->cl, o->device, CL_DEVICE_GLOBAL_MEM_SIZE);
    o->link.largest_bytes = rumor_opencl_number(&o->cl, o->device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    load_clblast(o);
    return make_kernels(o, err);
}

static void close_device(rumor_gpu_link *link) {
    opencl *o = (opencl *)link;
    if (o->queue) {
        o->cl.clFinish(o->queue);
        o->cl.clReleaseCommandQueue(o->queue);
    }
    for (size_t i = 0; i < RUMOR_SHARED_KERNEL_COUNT && o->kernels[i]; i++)
        o->cl.clReleaseKernel(o->kernels[i]);
    if (o->program)
        o->cl.clReleaseProgram(o->program);
    for (size_t i = 0; i < RUMOR_SLOTS; i++) {
        if (link->slots[i].device.object)
            release(link, link->slots[i].device);
        free(link->slots[i].host);
    }
    if (o->context)
        o->cl.clReleaseContext(o->context);
    free(o);
}

static bool is_within_int(rumor_gpu_array array, uint64_t rows, uint64_t columns) {
    return array.place / 2 + rows * columns <= INT32_MAX;
}

/* Only bare matmuls in fp32 come here. CLBlast takes offsets as size_t, but its kernels index with
 * int, so it would stray beyond the first 8 GiB of a buffer. */
static bool accepts(rumor_gpu_link *link, const rumor_command *matmul) {
    (void)link;
    const rumor_matmul_shape *s = &matmul->matmul;
    return is_within_int(matmul->arrays[RUMOR_A], s->m, s->k) &&
           is_within_int(matmul->arrays[RUMOR_B], s->k, s->n) &&
           is_within_int(matmul->arrays[RUMOR_C], s->m, s->n);
}

static rumor_status multiply(opencl *o, const rumor_command *command, rumor_error *err) {
    const rumor_matmul_shape *s = &command->matmul;
    const rumor_gpu_array *a = &command->arrays[RUMOR_A], *b = &command->arrays[RUMOR_B];
    const rumor_gpu_array *c = &command->arrays[RUMOR_C];
    return checked(o->clblast.CLBlastSgemm(
                       CLBlastLayoutRowMajor,
                       s->a_transposed ? CLBlastTransposeYes : CLBlastTransposeNo,
                       s->b_transposed ? CLBlastTransposeYes : CLBlastTransposeNo, s->m, s->n, s->k,
                       1, a->memory.object, a->place / 2, s->a_transposed ? s->m : s->k,
                       b->memory.object, b->place / 2, s->b_transposed ? s->k : s->n,
                       command->arrays[RUMOR_ADDEND].memory.object ? 1.0F : 0.0F, c->memory.object,
                       c->place / 2, s->n, &o->queue, NULL),
                   "CLBlastSgemm", err);
}

static rumor_status launch(opencl *o, const rumor_command *command, rumor_error *err) {
    cl_kernel kernel = o->kernels[command->kernel];
    cl_int code = 0;
    for (cl_uint i = 0; i < command->array_count && code == 0; i++) {
        const rumor_gpu_array *array = &command->arrays[i];
        code = o->cl.clSetKernelArg(kernel, 2 * i, sizeof(void *), &array->memory.object);
        if (code == 0)
            code = o->cl.clSetKernelArg(kernel, 2 * i + 1, sizeof array->place, &array->place);
    }
    size_t group = RUMOR_GROUP, threads = group * command->groups;
    if (code == 0)
        code = o->cl.clEnqueueNDRangeKernel(o->queue, kernel, 1, NULL, &threads, &group, 0, NULL,
                                            NULL);
    return checked(code, rumor_kernel_names[command->kernel], err);
}

static rumor_status send(rumor_gpu_link *link, const rumor_submission *submission,
                         rumor_error *err) {
    opencl *o = (opencl *)link;
    cl_mem slot = link->slots[submission->slot].device.object;
    char *host = link->slots[submission->slot].host;
    if (submission->upload_bytes)
        RUMOR_TRY(checked(o->cl.clEnqueueWriteBuffer(o->queue, slot, false, 0,
                                                     submission->upload_bytes, host, 0, NULL, NULL),
                          "an upload", err));
    for (size_t i = 0; i < submission->count; i++) {
        const rumor_command *command = &submission->commands[i];
        RUMOR_TRY((command->kernel == RUMOR_LIBRARY_MATMUL ? multiply : launch)(o, command, err));
    }
    /* Never empty, since its event stands for the whole submission. */
    size_t bytes = rumor_max(submission->download_bytes, sizeof(float));
    RUMOR_TRY(checked(o->cl.clEnqueueReadBuffer(o->queue, slot, false, RUMOR_STAGING_BYTES, bytes,
                                                host + RUMOR_STAGING_BYTES, 0, NULL,
                                                &o->retired[submission->slot]),
                      "a download", err));
    return checked(o->cl.clFlush(o->queue), "clFlush", err);
}

static rumor_status wait(rumor_gpu_link *link, size_t slot, rumor_error *err) {
    opencl *o = (opencl *)link;
    if (!o->retired[slot]) /* Some of the submission may have left. */
        return checked(o->cl.clFinish(o->queue), "clFinish", err);
    cl_int code = o->cl.clWaitForEvents(1, &o->retired[slot]);
    o->cl.clReleaseEvent(o->retired[slot]);
    o->retired[slot] = NULL;
    return checked(code, "a kernel", err);
}

const rumor_gpu_driver rumor_opencl_driver = {
    .name = "opencl",
    .list = rumor_opencl_list,
    .open = open_device,
    .close = close_device,
    .alloc = alloc,
    .release = release,
    .accepts = accepts,
    .send = send,
    .wait = wait,
};
