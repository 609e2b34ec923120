/* tests/model/gpu/standin/threads.h: the threads of a work-group, as coroutines. */
#pragma once

typedef struct {
    unsigned x;
} standin_index;

extern standin_index threadIdx, blockIdx;

void standin_sync_warp(void);
void standin_sync_group(void);
