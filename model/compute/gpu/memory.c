/* Device memory, and moving values between it and the host. Every move goes through a submission's
 * slot and the copying kernel, which also converts to and from bf16. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "model/compute/gpu/gpu.h"

enum { MOST_VALUES = RUMOR_MOST_BYTES / sizeof(float), ZEROED_AT_ONCE = 1 << 30 };

static const double MIB = 1 << 20;

static size_t device_bytes(const rumor_gpu_memory *memory) {
    return rumor_divide_up(memory->count, memory->narrow ? 2 : 1) * sizeof(float);
}

static void claim(rumor_gpu *gpu, rumor_gpu_memory *memory) {
    size_t bytes = device_bytes(memory);
    gpu->wanted_bytes += bytes;
    if (gpu->failure.status)
        return;
    bool fits = gpu->wanted_bytes <= gpu->link->free_bytes;
    if (fits && bytes > gpu->link->largest_bytes) {
        rumor_error_set(&gpu->failure, RUMOR_FAILED,
                        "an array of %.0f MiB is needed, and the driver allows %.0f MiB; lower "
                        "--batch, or use --device cpu",
                        (double)bytes / MIB, (double)gpu->link->largest_bytes / MIB);
        return;
    }
    if (fits && gpu->driver->alloc(gpu->link, bytes, &memory->handle, &gpu->failure) != RUMOR_OK)
        return;
    gpu->short_of_memory = !memory->handle.address;
    if (gpu->short_of_memory)
        rumor_error_set(&gpu->failure, RUMOR_FAILED, "out of memory");
}

/* A want of device memory does not fail here, but at the next check, which can then say how much
 * was needed in all. */
static rumor_status alloc(rumor_gpu *gpu, size_t count, bool narrow, rumor_buffer *out,
                          rumor_error *err) {
    *out = RUMOR_NONE;
    count = rumor_max(count, 1);
    rumor_gpu_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return rumor_out_of_memory(err);
    *memory =
        (rumor_gpu_memory){.count = count,
                           .narrow = narrow,
                           .mirror = mmap(NULL, count * sizeof(float), PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)};
    if (memory->mirror == MAP_FAILED) {
        free(memory);
        return rumor_out_of_memory(err);
    }
    claim(gpu, memory);
    out->memory = memory;
    for (size_t done = 0; done < count; done += ZEROED_AT_ONCE)
        rumor_gpu_copy(gpu, rumor_min(ZEROED_AT_ONCE, count - done), RUMOR_NONE,
                       rumor_buffer_at(*out, done));
    return RUMOR_OK;
}

rumor_status rumor_gpu_alloc(rumor_device *device, size_t count, rumor_buffer *out,
                             rumor_error *err) {
    return alloc(rumor_gpu_of(device), count, false, out, err);
}

rumor_status rumor_gpu_alloc_narrow(rumor_device *device, size_t count, rumor_buffer *out,
                                    rumor_error *err) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    return alloc(gpu, count, gpu->link->fast & RUMOR_FAST_BF16, out, err);
}

static size_t words_for(rumor_precision precision, size_t count) {
    return rumor_divide_up(rumor_precision_bytes(precision, count), sizeof(uint32_t));
}

rumor_status rumor_gpu_alloc_frozen(rumor_device *device, rumor_precision precision, size_t count,
                                    rumor_buffer *out, rumor_error *err) {
    if (precision == RUMOR_BF16 && device->narrows)
        return rumor_gpu_alloc_narrow(device, count, out, err);
    rumor_status status = rumor_gpu_alloc(device, words_for(precision, count), out, err);
    out->precision = precision;
    return status;
}

void rumor_gpu_release(rumor_device *device, rumor_buffer buffer) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_gpu_memory *memory = buffer.memory;
    if (!memory)
        return;
    memory->mapped.written = false;
    rumor_gpu_unmap(gpu);
    rumor_gpu_drain(gpu);
    if (memory->handle.address)
        gpu->driver->release(gpu->link, memory->handle);
    gpu->wanted_bytes -= device_bytes(memory);
    munmap(memory->mirror, memory->count * sizeof(float));
    free(memory);
}

rumor_buffer rumor_gpu_scratch(rumor_gpu *gpu, rumor_scratch which, size_t count) {
    rumor_buffer *scratch = &gpu->scratch[which];
    const rumor_gpu_memory *memory = scratch->memory;
    if (!memory || memory->count < count) {
        rumor_gpu_release(&gpu->device, *scratch);
        rumor_error err;
        if (alloc(gpu, count, which >= RUMOR_SCRATCH_NARROW_A, scratch, &err) != RUMOR_OK)
            gpu->failure = err;
    }
    return *scratch;
}

/* What was free at the start may have been taken since, and OpenCL tells only the whole. */
static void explain_shortage(const rumor_gpu *gpu, rumor_error *err) {
    char supply[64] = "the driver gave less (is another program using the GPU?)";
    if (gpu->wanted_bytes > gpu->link->free_bytes)
        snprintf(supply, sizeof supply, "%.0f MiB were free", (double)gpu->link->free_bytes / MIB);
    rumor_error_set(err, RUMOR_FAILED,
                    "out of memory: at least %.0f MiB are needed, and %s; lower --batch, train "
                    "adapters with --lora, or use --device cpu",
                    ceil((double)gpu->wanted_bytes / MIB), supply);
}

rumor_status rumor_gpu_check(rumor_device *device, rumor_error *err) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    rumor_gpu_drain(gpu);
    if (!gpu->failure.status)
        return RUMOR_OK;
    *err = gpu->failure;
    if (gpu->short_of_memory)
        explain_shortage(gpu, err);
    return rumor_wrap(err, "%s", gpu->name);
}

void rumor_gpu_load_values(rumor_device *device, size_t count, const float *values,
                           rumor_buffer out) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    for (size_t done = 0; done < count; done += MOST_VALUES) {
        size_t part = rumor_min(MOST_VALUES, count - done);
        rumor_room room = rumor_gpu_room(gpu, part * sizeof(float), 0, NULL);
        memcpy(room.host, values + done, part * sizeof(float));
        rumor_gpu_copy(gpu, part, room.upload, rumor_buffer_at(out, done));
    }
}

void rumor_gpu_load_frozen(rumor_device *device, size_t count, const float *values,
                           rumor_buffer out) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    if (out.precision == RUMOR_FP32) {
        rumor_gpu_load_values(device, count, values, out);
        return;
    }
    _Static_assert(MOST_VALUES % RUMOR_BLOCK_VALUES == 0, "no block is cut");
    for (size_t done = 0; done < count; done += MOST_VALUES) {
        size_t part = rumor_min(MOST_VALUES, count - done);
        rumor_count_shape shape = {(unsigned)words_for(out.precision, part)};
        rumor_room room = rumor_gpu_room(gpu, shape.count * sizeof(uint32_t), 0, NULL);
        rumor_quantize(out.precision, part, values + done, room.host);
        rumor_buffer to = {out.memory, .offset = words_for(out.precision, out.offset + done)};
        RUMOR_LAUNCH(gpu, RUMOR_KERNEL_copy_words, shape.count, shape, room.upload, to);
    }
}

/* As floats, which hold every index below 2^24. */
void rumor_gpu_load_indices(rumor_device *device, size_t count, const uint32_t *indices,
                            rumor_buffer out) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    for (size_t done = 0; done < count; done += MOST_VALUES) {
        size_t part = rumor_min(MOST_VALUES, count - done);
        rumor_room room = rumor_gpu_room(gpu, part * sizeof(float), 0, NULL);
        for (size_t i = 0; i < part; i++)
            ((float *)room.host)[i] = (float)indices[done + i];
        rumor_gpu_copy(gpu, part, room.upload, rumor_buffer_at(out, done));
    }
}

void rumor_gpu_load_pixels(rumor_device *device, size_t rows, size_t features,
                           const uint8_t *const *pixels, rumor_buffer out) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    for (size_t done = 0; done < rows * features; done += RUMOR_MOST_BYTES) {
        rumor_count_shape shape = {(unsigned)rumor_min(RUMOR_MOST_BYTES, rows * features - done)};
        rumor_room room = rumor_gpu_room(gpu, shape.count, 0, NULL);
        for (size_t i = 0, run; i < shape.count; i += run) {
            size_t column = (done + i) % features;
            run = rumor_min(features - column, shape.count - i);
            memcpy(room.host + i, pixels[(done + i) / features] + column, run);
        }
        RUMOR_LAUNCH(gpu, RUMOR_KERNEL_unpack_pixels, shape.count, shape, room.upload,
                     rumor_buffer_at(out, done));
    }
}

void rumor_gpu_fetch(rumor_device *device, rumor_buffer buffer, size_t count, float *to) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    for (size_t done = 0; done < count; done += MOST_VALUES) {
        size_t part = rumor_min(MOST_VALUES, count - done);
        rumor_room room = rumor_gpu_room(gpu, 0, part * sizeof(float),
                                         &(rumor_readback){.count = part, .to = to + done});
        rumor_gpu_copy(gpu, part, rumor_buffer_at(buffer, done), room.download);
    }
}

/* Widens the part of the mirror that is current. What is mapped already stays so, and stays as the
 * host has it. */
static float *map(rumor_gpu *gpu, rumor_buffer buffer, size_t count, bool writing) {
    rumor_gpu_memory *memory = buffer.memory, *mapped = gpu->mapped;
    size_t begin = buffer.offset, end = begin + count;
    if (count == 0)
        return memory->mirror + begin;
    if (memory->mapped.begin == memory->mapped.end) {
        memory->mapped.begin = memory->mapped.end = begin;
        memory->mapped.next = mapped;
        mapped = memory;
    }
    gpu->mapped = NULL; /* Or the downloads would count as operations. */
    rumor_gpu_fetch(&gpu->device, buffer, rumor_excess(memory->mapped.begin, begin),
                    memory->mirror + begin);
    rumor_gpu_fetch(&gpu->device, (rumor_buffer){memory, .offset = memory->mapped.end},
                    rumor_excess(end, memory->mapped.end), memory->mirror + memory->mapped.end);
    rumor_gpu_drain(gpu);
    gpu->mapped = mapped;
    memory->mapped.begin = rumor_min(memory->mapped.begin, begin);
    memory->mapped.end = rumor_max(memory->mapped.end, end);
    memory->mapped.written |= writing;
    return memory->mirror + begin;
}

float *rumor_gpu_map(rumor_device *device, rumor_buffer buffer, size_t count) {
    return map(rumor_gpu_of(device), buffer, count, true);
}

const float *rumor_gpu_view(rumor_device *device, rumor_buffer buffer, size_t count) {
    return map(rumor_gpu_of(device), buffer, count, false);
}

void rumor_gpu_unmap(rumor_gpu *gpu) {
    rumor_gpu_memory *memory = gpu->mapped;
    for (gpu->mapped = NULL; memory; memory = memory->mapped.next) {
        size_t begin = memory->mapped.begin;
        if (memory->mapped.written)
            rumor_gpu_load_values(&gpu->device, memory->mapped.end - begin, memory->mirror + begin,
                                  (rumor_buffer){memory, .offset = begin});
        memory->mapped.begin = memory->mapped.end = 0;
        memory->mapped.written = false;
    }
}
