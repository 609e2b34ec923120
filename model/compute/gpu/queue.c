/* Building submissions, sending them, and handing out what they bring back. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "model/compute/gpu/gpu.h"

enum {
    ALIGNMENT = RUMOR_RUN * sizeof(float),
    SHAPE_BYTES = 64, /* The most. */
};

/* Kernels count threads in 32 bits. */
static const size_t MOST_THREADS = UINT32_MAX - RUMOR_GROUP;

static size_t aligned(size_t bytes) {
    return rumor_round_up(bytes, ALIGNMENT);
}

static void retire(rumor_gpu *gpu) {
    size_t slot = gpu->retired++ % RUMOR_SLOTS;
    rumor_error err;
    if (gpu->driver->wait(gpu->link, slot, &err) != RUMOR_OK && !gpu->failure.status)
        gpu->failure = err;
    const char *downloads = gpu->link->slots[slot].host + RUMOR_STAGING_BYTES;
    for (size_t i = 0; i < gpu->slots[slot].count; i++) {
        const rumor_readback *readback = &gpu->slots[slot].readbacks[i];
        if (gpu->failure.status)
            for (size_t j = 0; j < readback->count; j++)
                readback->to[j] = NAN;
        else
            memcpy(readback->to, downloads + readback->at, readback->count * sizeof(float));
    }
    gpu->slots[slot].count = 0;
}

static void send(rumor_gpu *gpu) {
    if (!gpu->submission.count)
        return;
    gpu->submission.commands = gpu->commands;
    rumor_error err;
    if (!gpu->failure.status &&
        (gpu->timings ? rumor_gpu_send_timed(gpu, &err)
                      : gpu->driver->send(gpu->link, &gpu->submission, &err)) != RUMOR_OK)
        gpu->failure = err;
    gpu->submission = (rumor_submission){.slot = ++gpu->sent % RUMOR_SLOTS};
    if (gpu->sent - gpu->retired == RUMOR_SLOTS)
        retire(gpu);
}

uint64_t rumor_gpu_submit(rumor_device *device) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    send(gpu);
    return gpu->sent;
}

void rumor_gpu_await(rumor_device *device, uint64_t ticket) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    if (ticket > gpu->sent)
        send(gpu);
    while (gpu->retired < rumor_min(ticket, gpu->sent))
        retire(gpu);
}

void rumor_gpu_drain(rumor_gpu *gpu) {
    rumor_gpu_await(&gpu->device, UINT64_MAX);
}

/* It leaves room for a command with its shape. */
static bool has_room(const rumor_gpu *gpu, size_t upload_bytes, size_t download_bytes,
                     bool reads_back) {
    const rumor_submission *submission = &gpu->submission;
    return submission->count < RUMOR_MAX_COMMANDS &&
           (!reads_back || gpu->slots[submission->slot].count < RUMOR_MAX_READBACKS) &&
           submission->upload_bytes + aligned(upload_bytes) + SHAPE_BYTES <= RUMOR_STAGING_BYTES &&
           submission->download_bytes + aligned(download_bytes) <= RUMOR_STAGING_BYTES;
}

static rumor_room take_room(rumor_gpu *gpu, size_t upload_bytes, size_t download_bytes,
                            const rumor_readback *readback) {
    rumor_submission *submission = &gpu->submission;
    if (readback) {
        rumor_readback *kept =
            &gpu->slots[submission->slot].readbacks[gpu->slots[submission->slot].count++];
        *kept = *readback;
        kept->at = submission->download_bytes;
    }
    rumor_gpu_memory *slot = &gpu->slots[submission->slot].memory;
    rumor_room room = {
        .host = gpu->link->slots[submission->slot].host + submission->upload_bytes,
        .upload = {slot, .offset = submission->upload_bytes / sizeof(float)},
        .download = {slot,
                     .offset = (RUMOR_STAGING_BYTES + submission->download_bytes) / sizeof(float)},
    };
    submission->upload_bytes += aligned(upload_bytes);
    submission->download_bytes += aligned(download_bytes);
    return room;
}

static void make_room(rumor_gpu *gpu, size_t upload_bytes, size_t download_bytes, bool reads_back) {
    rumor_gpu_unmap(gpu);
    if (!has_room(gpu, upload_bytes, download_bytes, reads_back))
        send(gpu);
}

rumor_room rumor_gpu_room(rumor_gpu *gpu, size_t upload_bytes, size_t download_bytes,
                          const rumor_readback *readback) {
    assert(upload_bytes <= RUMOR_MOST_BYTES && download_bytes <= RUMOR_MOST_BYTES);
    make_room(gpu, upload_bytes, download_bytes, readback);
    return take_room(gpu, upload_bytes, download_bytes, readback);
}

rumor_gpu_array rumor_gpu_array_of(rumor_buffer buffer) {
    const rumor_gpu_memory *memory = buffer.memory;
    return memory ? (rumor_gpu_array){memory->handle, 2 * buffer.offset + memory->narrow}
                  : (rumor_gpu_array){0};
}

void rumor_gpu_push(rumor_gpu *gpu, const rumor_command *command) {
    make_room(gpu, 0, 0, false);
    gpu->commands[gpu->submission.count++] = *command;
}

void rumor_gpu_launch(rumor_gpu *gpu, rumor_gpu_kernel kernel, size_t threads, const void *shape,
                      size_t shape_size, const rumor_buffer *arrays, size_t count) {
    assert(shape_size <= SHAPE_BYTES && count < RUMOR_MAX_ARRAYS);
    if (threads == 0)
        return;
    if (threads > MOST_THREADS && !gpu->failure.status)
        rumor_error_set(&gpu->failure, RUMOR_FAILED,
                        "an operation has %zu values, and the most is %zu; lower --batch", threads,
                        MOST_THREADS);
    make_room(gpu, 0, 0, false);
    rumor_room room = take_room(gpu, shape_size, 0, NULL);
    memcpy(room.host, shape, shape_size);

    rumor_command *command = &gpu->commands[gpu->submission.count++];
    *command = (rumor_command){.kernel = kernel,
                               .groups = (uint32_t)rumor_divide_up(threads, RUMOR_GROUP),
                               .array_count = (uint32_t)count + 1,
                               .arrays = {rumor_gpu_array_of(room.upload)}};
    for (size_t i = 0; i < count; i++)
        command->arrays[i + 1] = rumor_gpu_array_of(arrays[i]);
}
