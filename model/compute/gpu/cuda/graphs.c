/* Running a submission's commands: one by one the first time, which also lets the libraries load
 * what they need, and as a graph from the second time on. */
#include "model/compute/gpu/cache.h"
#include "model/compute/gpu/cuda/cuda.h"

enum { FEWEST_COMMANDS = 4 }; /* A graph saves nothing on fewer. */

static rumor_status launch(rumor_cuda *cuda, const rumor_command *given, rumor_error *err) {
    rumor_command command = *given;
    void *arguments[2 * RUMOR_MAX_ARRAYS];
    for (size_t i = 0; i < RUMOR_MAX_ARRAYS; i++) {
        arguments[2 * i] = &command.arrays[i].memory.address;
        arguments[2 * i + 1] = &command.arrays[i].place;
    }
    CUresult code =
        cuda->cu.cuLaunchKernel(cuda->kernels[command.kernel], command.groups, 1, 1, RUMOR_GROUP, 1,
                                1, 0, cuda->streams[RUMOR_KERNELS], arguments, NULL);
    return rumor_cuda_checked(&cuda->cu, code, rumor_kernel_names[command.kernel], err);
}

static rumor_status launch_all(rumor_cuda *cuda, const rumor_submission *submission,
                               rumor_error *err) {
    for (size_t i = 0; i < submission->count; i++) {
        const rumor_command *command = &submission->commands[i];
        RUMOR_TRY(command->kernel == RUMOR_LIBRARY_MATMUL ? rumor_cuda_multiply(cuda, command, err)
                                                          : launch(cuda, command, err));
    }
    return RUMOR_OK;
}

/* NULL if that fails. Nothing has run either way. */
static CUgraphExec record(rumor_cuda *cuda, const rumor_submission *submission) {
    const rumor_cuda_api *cu = &cuda->cu;
    CUstream stream = cuda->streams[RUMOR_KERNELS];
    if (cu->cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return NULL;
    rumor_error err;
    bool whole = launch_all(cuda, submission, &err) == RUMOR_OK;
    CUgraph graph = NULL;
    CUgraphExec ready = NULL;
    if (cu->cuStreamEndCapture(stream, &graph) || !whole ||
        cu->cuGraphInstantiateWithFlags(&ready, graph, 0))
        ready = NULL;
    if (graph)
        cu->cuGraphDestroy(graph);
    return ready;
}

/* The entry for these commands, if they have come before. Otherwise they take the stalest one. */
static rumor_cuda_graph *recognise(rumor_cuda *cuda, const rumor_submission *submission) {
    uint64_t key =
        rumor_cache_key(0, submission->commands, submission->count * sizeof *submission->commands);
    rumor_cuda_graph *stalest = cuda->graphs;
    for (rumor_cuda_graph *entry = cuda->graphs; entry < cuda->graphs + RUMOR_GRAPHS; entry++) {
        if (entry->key == key) {
            entry->used = ++cuda->submissions;
            return entry;
        }
        stalest = entry->used < stalest->used ? entry : stalest;
    }
    if (stalest->graph)
        cuda->cu.cuGraphExecDestroy(stalest->graph);
    *stalest = (rumor_cuda_graph){.key = key, .used = ++cuda->submissions};
    return NULL;
}

rumor_status rumor_cuda_run(rumor_cuda *cuda, const rumor_submission *submission,
                            rumor_error *err) {
    bool wanted = cuda->link.fast & RUMOR_FAST_GRAPHS && submission->count >= FEWEST_COMMANDS;
    rumor_cuda_graph *entry = wanted ? recognise(cuda, submission) : NULL;
    if (entry && !entry->graph && !(entry->graph = record(cuda, submission)))
        cuda->link.fast &= ~(unsigned)RUMOR_FAST_GRAPHS;
    if (!entry || !entry->graph)
        return launch_all(cuda, submission, err);
    RUMOR_CU(&cuda->cu, cuGraphLaunch, entry->graph, cuda->streams[RUMOR_KERNELS]);
    return RUMOR_OK;
}

void rumor_cuda_close_graphs(rumor_cuda *cuda) {
    for (size_t i = 0; i < RUMOR_GRAPHS; i++)
        if (cuda->graphs[i].graph)
            cuda->cu.cuGraphExecDestroy(cuda->graphs[i].graph);
}
