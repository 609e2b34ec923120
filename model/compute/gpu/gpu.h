/* model/compute/gpu/gpu.h: the back end that serves both drivers. Private to this folder.
 *
 * Operations only write commands into the submission being built. The first failure is kept, and
 * from then on nothing is sent and all that is read is NaN. */
#pragma once

#include <stdio.h>

#include "base/util.h"
#include "model/compute/gpu/driver.h"

enum { RUMOR_MAX_COMMANDS = 8192, RUMOR_MAX_READBACKS = 1024 }; /* In a submission. */

/* What a rumor_buffer points to. */
typedef struct rumor_gpu_memory {
    rumor_gpu_handle handle;
    size_t count;
    bool narrow;   /* It holds bf16. */
    float *mirror; /* The host's copy. Its pages cost nothing until they are mapped. */
    struct {
        size_t begin, end; /* The mirror is current here, */
        bool written;      /* and may be ahead of the device. */
        struct rumor_gpu_memory *next;
    } mapped;
} rumor_gpu_memory;

/* Values in a slot that go to the host when their submission is back. */
typedef struct {
    size_t at, count;
    float *to;
} rumor_readback;

typedef enum {
    RUMOR_SCRATCH_SUMS,
    RUMOR_SCRATCH_PATCHES,
    RUMOR_SCRATCH_UNPOOLED,
    RUMOR_SCRATCH_WIDE_B,
    RUMOR_SCRATCH_NARROW_A, /* From here on they hold bf16. */
    RUMOR_SCRATCH_NARROW_B,
    RUMOR_SCRATCH_NARROW_BIAS,
    RUMOR_SCRATCHES,
} rumor_scratch;

typedef struct {
    rumor_device device;
    char name[16];
    const rumor_gpu_driver *driver;
    rumor_gpu_link *link;
    rumor_error failure;
    FILE *timings; /* With RUMOR_GPU_TIMINGS. */

    uint64_t wanted_bytes;
    bool short_of_memory;
    rumor_gpu_memory *mapped;
    rumor_buffer scratch[RUMOR_SCRATCHES];

    uint64_t sent, retired; /* Submissions. Number n uses slot n % RUMOR_SLOTS. */
    rumor_submission submission;
    rumor_command commands[RUMOR_MAX_COMMANDS];
    struct {
        rumor_gpu_memory memory;
        size_t count;
        rumor_readback readbacks[RUMOR_MAX_READBACKS];
    } slots[RUMOR_SLOTS];
} rumor_gpu;

#define RUMOR_NONE ((rumor_buffer){0})

static inline rumor_gpu *rumor_gpu_of(rumor_device *device) {
    return (rumor_gpu *)device;
}

static inline bool rumor_is_narrow(rumor_buffer buffer) {
    return buffer.memory && ((rumor_gpu_memory *)buffer.memory)->narrow;
}

static inline unsigned rumor_bits_of(rumor_buffer buffer) {
    return 32U >> buffer.precision;
}

static inline size_t rumor_runs(size_t count) {
    return rumor_divide_up(count, RUMOR_RUN);
}

/* ---- backend.c ---- */

/* All the fast paths that the device offers are on, and none has been tested. */
rumor_status rumor_gpu_open(const rumor_gpu_driver *driver, size_t index,
                            const rumor_device_info *info, rumor_gpu **out, rumor_error *err);
void rumor_gpu_copy(rumor_gpu *gpu, size_t count, rumor_buffer from, rumor_buffer to);

/* ---- queue.c ---- */

/* The next launch will be in the same submission as this room in its slot, at most RUMOR_MOST_BYTES
 * each way. The caller fills the upload at once, and `readback` says where the download goes. */
enum { RUMOR_MOST_BYTES = RUMOR_STAGING_BYTES - 1024 };

typedef struct {
    char *host;
    rumor_buffer upload, download;
} rumor_room;

rumor_room rumor_gpu_room(rumor_gpu *gpu, size_t upload_bytes, size_t download_bytes,
                          const rumor_readback *readback);
rumor_gpu_array rumor_gpu_array_of(rumor_buffer buffer);
void rumor_gpu_push(rumor_gpu *gpu, const rumor_command *command);
void rumor_gpu_launch(rumor_gpu *gpu, rumor_gpu_kernel kernel, size_t threads, const void *shape,
                      size_t shape_size, const rumor_buffer *arrays, size_t count);
uint64_t rumor_gpu_submit(rumor_device *device);
void rumor_gpu_await(rumor_device *device, uint64_t ticket);
void rumor_gpu_drain(rumor_gpu *gpu);

/* The arrays are the kernel's, after its shape. */
#define RUMOR_LAUNCH(gpu, kernel, threads, shape, ...)                                             \
    rumor_gpu_launch(gpu, kernel, threads, &(shape), sizeof(shape), (rumor_buffer[]){__VA_ARGS__}, \
                     RUMOR_COUNT(((rumor_buffer[]){__VA_ARGS__})))

/* ---- timings.c ---- */

/* Runs the submission that is being built one command at a time, and writes down how long each
 * took. Its downloads are on their way when this returns. */
rumor_status rumor_gpu_send_timed(rumor_gpu *gpu, rumor_error *err);

/* ---- memory.c ---- */

rumor_status rumor_gpu_alloc(rumor_device *device, size_t count, rumor_buffer *out,
                             rumor_error *err);
rumor_status rumor_gpu_alloc_narrow(rumor_device *device, size_t count, rumor_buffer *out,
                                    rumor_error *err);
/* Where the device narrows, bf16 is memory from `alloc_narrow`, which every kernel reads. The other
 * narrow forms lie in plain words, and must be widened. */
rumor_status rumor_gpu_alloc_frozen(rumor_device *device, rumor_precision precision, size_t count,
                                    rumor_buffer *out, rumor_error *err);
void rumor_gpu_release(rumor_device *device, rumor_buffer buffer);
/* Grows on demand, so it has settled after the first step. Its values last until the next call. */
rumor_buffer rumor_gpu_scratch(rumor_gpu *gpu, rumor_scratch which, size_t count);
rumor_status rumor_gpu_check(rumor_device *device, rumor_error *err);

void rumor_gpu_load_values(rumor_device *device, size_t count, const float *values,
                           rumor_buffer out);
void rumor_gpu_load_frozen(rumor_device *device, size_t count, const float *values,
                           rumor_buffer out);
void rumor_gpu_load_indices(rumor_device *device, size_t count, const uint32_t *indices,
                            rumor_buffer out);
void rumor_gpu_load_pixels(rumor_device *device, size_t rows, size_t features,
                           const uint8_t *const *pixels, rumor_buffer out);
void rumor_gpu_fetch(rumor_device *device, rumor_buffer buffer, size_t count, float *to);
float *rumor_gpu_map(rumor_device *device, rumor_buffer buffer, size_t count);
const float *rumor_gpu_view(rumor_device *device, rumor_buffer buffer, size_t count);
/* Uploads what the host may have written. Comes before any command. */
void rumor_gpu_unmap(rumor_gpu *gpu);

/* ---- matmul.c, convolution.c, norms.c and attention.c ---- */

void rumor_gpu_matmul(rumor_device *device, const rumor_matmul *op);
void rumor_gpu_convolution(rumor_device *device, const rumor_convolution *op);
void rumor_gpu_convolution_back(rumor_device *device, const rumor_convolution *op);
void rumor_gpu_max_pool(rumor_device *device, const rumor_max_pool *op);
void rumor_gpu_max_pool_back(rumor_device *device, const rumor_max_pool *op);
void rumor_gpu_sum_rows(rumor_device *device, const rumor_row_sum *op);
void rumor_gpu_batch_norm(rumor_device *device, const rumor_batch_norm *op);
void rumor_gpu_batch_norm_back(rumor_device *device, const rumor_batch_norm *op);
void rumor_gpu_layer_norm(rumor_device *device, const rumor_layer_norm *op);
void rumor_gpu_layer_norm_back(rumor_device *device, const rumor_layer_norm *op);
rumor_status rumor_gpu_prepare_attention(rumor_device *device, const rumor_attention *op,
                                         rumor_error *err);
void rumor_gpu_attention(rumor_device *device, const rumor_attention *op);
void rumor_gpu_attention_back(rumor_device *device, const rumor_attention *op);

/* ---- self_test.c ---- */

/* Fails if the shared kernels do. Turns off each fast path that fails, and adds to `warning`. */
rumor_status rumor_gpu_self_test(rumor_gpu *gpu, char *warning, size_t size, rumor_error *err);
rumor_status rumor_gpu_full_test(rumor_gpu *gpu, bool at_full_size, rumor_comparison_report *report,
                                 void *context, rumor_error *err);
