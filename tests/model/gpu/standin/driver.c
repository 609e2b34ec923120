/* The driver API. One context is open at a time, and the host's memory is the device's. */
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "model/compute/gpu/kernels/shapes.h"
#include "tests/model/gpu/standin/standin.h"

enum { MOST = 64, NOT_FOUND = 500, NO_DEVICE = 100, ILLEGAL_ADDRESS = 700 };

typedef struct item {
    struct item *next;
    void (*run)(const void *work);
    size_t size;
    _Alignas(16) char work[];
} item;

struct CUstream_st {
    item *first, *last;
    uint64_t queued, done;
    CUstream capture; /* What is queued goes there instead. */
};

struct CUevent_st {
    CUstream stream;
    uint64_t place;
};

struct CUmod_st {
    bool is_ptx;
    size_t size;
    char image[];
};

typedef struct {
    char *start;
    size_t bytes;
    bool pinned;
} block;

static struct {
    int capability;
    size_t bytes;
} gpus[MOST];
static int gpu_count, retained = -1;
static bool started;
static _Thread_local CUcontext current;
static size_t objects, used_bytes;
static block blocks[MOST];
static CUstream streams[MOST];

/* ---- Shared with the other files ---- */

void standin_misuse(const char *function, const char *condition) {
    fprintf(stderr, "stand-in: %s expects %s\n", function, condition);
    abort();
}

bool standin_is_wrong(const char *part) {
    static const char *wrong;
    if (!wrong && !(wrong = getenv("STANDIN_WRONG")))
        wrong = "";
    return *wrong && strcmp(wrong, part) == 0;
}

unsigned standin_enter(const char *function) {
    static FILE *log;
    if (log || (getenv("STANDIN_CALLS") && (log = fopen(getenv("STANDIN_CALLS"), "w"))))
        fprintf(log, "%s\n", function);
    bool about_devices = strncmp(function, "cuDevice", 8) == 0 || strstr(function, "SetCurrent");
    if (strcmp(function, "cuInit") != 0 && strcmp(function, "cuDriverGetVersion") != 0)
        EXPECT(started && (about_devices || current));

    static long calls;
    const char *fail = getenv("STANDIN_FAIL");
    if (!fail || strncmp(fail, function, strlen(function)) != 0 || fail[strlen(function)] != ':')
        return 0;
    char *rest;
    long from = strtol(fail + strlen(function) + 1, &rest, 10);
    if (++calls < from || (calls > from && *rest != '+'))
        return 0;
    rest = strchr(rest, ':');
    return rest ? (unsigned)strtoul(rest + 1, NULL, 10) : ILLEGAL_ADDRESS;
}

int standin_capability(void) {
    return gpus[retained].capability;
}

static block *block_of(const void *address, size_t bytes, bool pinned) {
    for (block *b = blocks; b < blocks + MOST; b++)
        if (b->start && b->pinned == pinned && (const char *)address >= b->start &&
            (const char *)address + bytes <= b->start + b->bytes)
            return b;
    return NULL;
}

bool standin_on_device(const void *address, size_t bytes) {
    return block_of(address, bytes, false);
}

void *standin_new(size_t size) {
    void *object = calloc(1, size);
    EXPECT(object);
    objects++;
    return object;
}

void standin_free(void *object) {
    EXPECT(object && objects-- > 0);
    free(object);
}

void standin_queue(CUstream stream, void (*run)(const void *work), const void *work, size_t size) {
    EXPECT(stream);
    stream = stream->capture ? stream->capture : stream;
    item *next = standin_new(sizeof *next + size);
    next->run = run;
    next->size = size;
    memcpy(next->work, work, size);
    *(stream->first ? &stream->last->next : &stream->first) = next;
    stream->last = next;
    stream->queued++;
}

static void *pointer(CUdeviceptr address) {
    void *result;
    memcpy(&result, &address, sizeof result);
    return result;
}

/* ---- Devices ---- */

static char *setting(const char *name, char *usual) {
    char *value = getenv(name);
    return value ? value : usual;
}

CUresult cuInit(unsigned flags) {
    ENTER();
    EXPECT(flags == 0);
    while (standin_is_wrong("hang"))
        pause();
    char *list = setting("STANDIN_GPUS", "90:4096");
    for (gpu_count = 0; *list; gpu_count++, list += *list == ',') {
        gpus[gpu_count].capability = (int)strtol(list, &list, 10);
        gpus[gpu_count].bytes = strtoul(list + 1, &list, 10) << 20;
    }
    started = gpu_count > 0;
    return started ? 0 : NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER();
    *version = (int)strtol(setting("STANDIN_DRIVER", "13000"), NULL, 10);
    return 0;
}

/* NVRTC calls this, unchecked, in any driver that it finds. */
CUresult cuGetExportTable(const void **table, const void *name) {
    (void)name;
    *table = NULL;
    return NOT_FOUND;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = code == NO_DEVICE ? "no CUDA-capable device is detected" : "the stand-in says no";
    return 0;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER();
    *count = gpu_count;
    return 0;
}

CUresult cuDeviceGet(CUdevice *device, int index) {
    ENTER();
    EXPECT(index >= 0 && index < gpu_count);
    *device = index;
    return 0;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER();
    snprintf(name, (size_t)size, "Stand-in %d", device);
    return 0;
}

CUresult cuDeviceGetAttribute(int *value, unsigned which, CUdevice device) {
    ENTER();
    *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? gpus[device].capability / 10
             : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? gpus[device].capability % 10
                                                                     : 0;
    return 0;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER();
    *bytes = gpus[device].bytes;
    return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER();
    EXPECT(retained < 0);
    retained = device;
    *context = (CUcontext)&gpus[device];
    return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER();
    EXPECT(retained == device && objects == 0);
    retained = -1;
    current = NULL;
    return 0;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER();
    EXPECT(retained >= 0 && context == (CUcontext)&gpus[retained]);
    current = context;
    return 0;
}

/* ---- Streams and events ---- */

static void reach(const void *work) {
    const struct CUevent_st *event = work;
    for (CUstream stream = event->stream; stream && stream->done < event->place; stream->done++) {
        item *next = stream->first;
        stream->first = next->next;
        next->run(next->work);
        standin_free(next);
    }
}

CUresult cuCtxSynchronize(void) {
    for (size_t i = 0; i < MOST; i++)
        if (streams[i]) {
            EXPECT(!streams[i]->capture);
            reach(&(struct CUevent_st){streams[i], streams[i]->queued});
        }
    return standin_enter(__func__);
}

static CUstream *entry_of(CUstream stream) {
    size_t i = 0;
    while (streams[i] != stream)
        EXPECT(++i < MOST);
    return &streams[i];
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER();
    EXPECT(flags == CU_STREAM_NON_BLOCKING);
    *stream = *entry_of(NULL) = standin_new(sizeof **stream);
    return 0;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    ENTER();
    *entry_of(stream) = NULL;
    standin_free(stream);
    return 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER();
    EXPECT(flags == CU_EVENT_DISABLE_TIMING);
    *event = standin_new(sizeof **event);
    return 0;
}

CUresult cuEventDestroy_v2(CUevent event) {
    ENTER();
    standin_free(event);
    return 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER();
    EXPECT(!stream->capture);
    *event = (struct CUevent_st){stream, stream->queued};
    return 0;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER();
    EXPECT(flags == 0 && !stream->capture);
    standin_queue(stream, reach, event, sizeof *event);
    return 0;
}

CUresult cuEventSynchronize(CUevent event) {
    reach(event);
    return standin_enter(__func__);
}

/* ---- Memory ---- */

/* It starts as NaN. */
static void *allocate(size_t bytes, bool pinned) {
    block *b = blocks;
    while (b->start)
        EXPECT(++b < blocks + MOST);
    *b = (block){aligned_alloc(256, (bytes + 255) / 256 * 256), bytes, pinned};
    EXPECT(b->start && bytes > 0);
    objects++;
    used_bytes += pinned ? 0 : bytes;
    return memset(b->start, 0xff, bytes);
}

static void release(void *address, bool pinned) {
    block *b = block_of(address, 1, pinned);
    EXPECT(b && b->start == address);
    for (size_t i = 0; i < MOST; i++)
        EXPECT(!streams[i] || !streams[i]->first);
    used_bytes -= pinned ? 0 : b->bytes;
    b->start = NULL;
    standin_free(address);
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
    ENTER();
    *total = gpus[retained].bytes;
    *free_bytes = *total - used_bytes;
    return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER();
    if (used_bytes + bytes > gpus[retained].bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (uintptr_t)allocate(bytes, false);
    return 0;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER();
    release(pointer(address), false);
    return 0;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    ENTER();
    EXPECT(flags == 0);
    *address = allocate(bytes, true);
    return 0;
}

CUresult cuMemFreeHost(void *address) {
    ENTER();
    release(address, true);
    return 0;
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} transfer;

static void run_transfer(const void *work) {
    const transfer *t = work;
    memcpy(t->to, t->from, t->bytes);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER();
    EXPECT(block_of(pointer(to), bytes, false) && block_of(from, bytes, true));
    standin_queue(stream, run_transfer, &(transfer){pointer(to), from, bytes}, sizeof(transfer));
    return 0;
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER();
    EXPECT(block_of(to, bytes, true) && block_of(pointer(from), bytes, false));
    standin_queue(stream, run_transfer, &(transfer){to, pointer(from), bytes}, sizeof(transfer));
    return 0;
}

/* ---- Kernels and graphs ---- */

/* The image is NVRTC's real one, and says which kernels there are. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER();
    const Elf64_Ehdr *header = image;
    bool is_ptx = memcmp(image, ELFMAG, SELFMAG) != 0;
    EXPECT(is_ptx ? strstr(image, "\n.target sm_") != NULL : header->e_machine == EM_CUDA);
    size_t size = is_ptx ? strlen(image) : header->e_shoff;
    *module = standin_new(sizeof **module + size);
    **module = (struct CUmod_st){is_ptx, size};
    memcpy((*module)->image, image, size);
    return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER();
    char mark[96];
    int length = module->is_ptx ? snprintf(mark, sizeof mark, ".entry %s(", name)
                                : snprintf(mark, sizeof mark, ".text.%s", name) + 1;
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    return *function && memmem(module->image, module->size, mark, (size_t)length) ? 0 : NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER();
    standin_free(module);
    return 0;
}

typedef struct {
    CUfunction function;
    unsigned groups;
    uint64_t arguments[STANDIN_ARGUMENTS];
} launch;

static void run_launch(const void *work) {
    const launch *l = work;
    for (size_t i = 0; i < STANDIN_ARGUMENTS; i += 2)
        EXPECT(!l->arguments[i] || standin_on_device(pointer(l->arguments[i]), 1));
    standin_launch(l->function, l->groups, l->arguments);
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned groups_y, unsigned groups_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void **arguments, void **extra) {
    ENTER();
    EXPECT(function && groups > 0 && threads == RUMOR_GROUP && !shared && !extra);
    EXPECT(groups_y == 1 && groups_z == 1 && threads_y == 1 && threads_z == 1);
    launch l = {.function = function, .groups = groups};
    for (size_t i = 0; i < STANDIN_ARGUMENTS; i++)
        memcpy(&l.arguments[i], arguments[i], sizeof *l.arguments);
    standin_queue(stream, run_launch, &l, sizeof l);
    return 0;
}

/* A graph is a stream that never runs. */
static void replay(CUstream graph, CUstream onto) {
    for (const item *i = graph->first; i; i = i->next)
        if (i->next || !standin_is_wrong("graph"))
            standin_queue(onto, i->run, i->work, i->size);
}

static void destroy(CUstream graph) {
    for (item *i = graph->first, *next; i; i = next) {
        next = i->next;
        standin_free(i);
    }
    standin_free(graph);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, unsigned mode) {
    ENTER();
    EXPECT(!stream->capture && mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    stream->capture = standin_new(sizeof *stream);
    return 0;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    EXPECT(stream->capture);
    CUresult failure = standin_enter(__func__);
    *graph = failure ? NULL : (CUgraph)stream->capture;
    if (failure)
        destroy(stream->capture);
    stream->capture = NULL;
    return failure;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
    ENTER();
    EXPECT(flags == 0);
    *ready = standin_new(sizeof(struct CUstream_st));
    replay((CUstream)graph, (CUstream)*ready);
    return 0;
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    ENTER();
    replay((CUstream)ready, stream);
    return 0;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER();
    destroy((CUstream)graph);
    return 0;
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
    ENTER();
    destroy((CUstream)ready);
    return 0;
}
