/* The time of each kernel. The host's clock is used, so each includes a launch and a wait. */
#include "base/clock.h"
#include "model/compute/gpu/gpu.h"

static rumor_status run(rumor_gpu *gpu, rumor_submission part, rumor_error *err) {
    part.slot = gpu->submission.slot;
    RUMOR_TRY(gpu->driver->send(gpu->link, &part, err));
    return gpu->driver->wait(gpu->link, part.slot, err);
}

static void note(FILE *file, const rumor_command *command, double us) {
    const rumor_matmul_shape *s = &command->matmul;
    if (command->kernel == RUMOR_LIBRARY_MATMUL)
        fprintf(file, "%.1f\tmatmul %u x %u x %u, batch %u\n", us, s->m, s->n, s->k, s->batch);
    else
        fprintf(file, "%.1f\t%s\n", us, rumor_kernel_names[command->kernel]);
}

rumor_status rumor_gpu_send_timed(rumor_gpu *gpu, rumor_error *err) {
    const rumor_submission *whole = &gpu->submission;
    RUMOR_TRY(run(gpu, (rumor_submission){.upload_bytes = whole->upload_bytes}, err));
    for (size_t i = 0; i < whole->count; i++) {
        double began_s = rumor_seconds();
        RUMOR_TRY(run(gpu, (rumor_submission){.count = 1, .commands = &whole->commands[i]}, err));
        note(gpu->timings, &whole->commands[i], 1e6 * (rumor_seconds() - began_s));
    }
    rumor_submission last = {.slot = whole->slot, .download_bytes = whole->download_bytes};
    return gpu->driver->send(gpu->link, &last, err);
}
