/* The checkpoint reader. Mutations rarely survive the checksum, so the input is also given straight
 * to the reader behind it, that of the protocol core's memory. */
#include <stdlib.h>

#include "gossip/core.h"
#include "node/store/saved.h"

static void ignore(void *context, const rumor_notice *notice) {
    (void)context, (void)notice;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rumor_span bytes = {(const char *)data, size};
    rumor_error err;
    rumor_saved saved = {0};
    rumor_checkpoint_parse(bytes, &saved, &err);
    rumor_saved_free(&saved);

    rumor_core *core = rumor_core_new(
        &(rumor_group_config){.name = "", .addresses = "", .notify = ignore}, NULL, 1);
    rumor_job job = {.description = {"j", 1},
                     .traits = {.parameters = 1, .trainable = 1, .batch = 1},
                     .budget = 1,
                     .start = RUMOR_START_RESUME,
                     .memory = bytes,
                     .rows = 1};
    if (core && rumor_core_start(core, &job, &err) == RUMOR_OK)
        free(rumor_core_memory(core, &(rumor_work){0}, &size));
    rumor_core_free(core);
    return 0;
}
