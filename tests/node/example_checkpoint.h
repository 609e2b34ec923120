/* A small checkpoint, for the tests and as the fuzzer's starting point. */
#pragma once

#include <stdlib.h>

#include "node/store/saved.h"

static const float example_weights[] = {1, -2, 3, 0.5f, 0, 6};
static const rumor_standing example_standing = {1,  2, 3,  {UINT64_MAX, 5}, 6,      7, 8, 9, 10, 1,
                                                11, 1, 12, 3000000,         1500000};

/* The caller frees it. */
static inline rumor_span example_checkpoint(void) {
    static const char job[] =
        "{\"budget\":8,\"budget_unit\":\"samples\",\"exchange_every\":10,\"lr\":0.5,"
        "\"model\":\"linear\",\"optimizer\":\"sgd\",\"random_seed\":0,\"schema\":{},\"version\":1}";
    char *bytes;
    size_t size;
    rumor_error err;
    rumor_snapshot *state = malloc(sizeof *state + sizeof(rumor_tensor));
    FILE *file = open_memstream(&bytes, &size);
    if (!state || !file)
        abort();
    state->count = 1;
    state->tensors[0] = (rumor_tensor){"w",    RUMOR_DTYPE_F32, .rank = 2,
                                       {2, 3}, example_weights, .bytes = sizeof example_weights};
    rumor_checkpoint checkpoint = {job, example_standing, rumor_span_of("members")};
    if (rumor_checkpoint_write(file, &checkpoint, state, &err) != RUMOR_OK || fclose(file))
        abort();
    free(state);
    return (rumor_span){bytes, size};
}
