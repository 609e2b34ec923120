#include "node/run/node.h"

#include <stdlib.h>

#include "node/system/files.h"

rumor_status rumor_node_set_aside(rumor_node *node, const char *path, rumor_error *err) {
    if (!rumor_path_exists(path))
        return RUMOR_OK;
    rumor_path aside = rumor_path_unused("", path, ".former");
    RUMOR_TRY(rumor_file_move(path, aside.text, err));
    rumor_log_warn(node->log, "%s was not this job's, and is kept as %s", path, aside.text);
    return RUMOR_OK;
}

rumor_status rumor_node_save_model(rumor_node *node, const char *path, rumor_hash *hash,
                                   rumor_error *err) {
    rumor_snapshot *weights = rumor_learner_snapshot(node->learner, RUMOR_STATE_WEIGHTS);
    if (!weights) {
        RUMOR_TRY(rumor_learner_check(node->learner, err));
        return rumor_out_of_memory(err);
    }
    if (hash)
        *hash = rumor_model_hash(weights);
    rumor_status status = rumor_model_write(path, weights, node->job.text, err);
    free(weights);
    return status;
}

rumor_checkpoint rumor_node_describe(rumor_node *node) {
    rumor_checkpoint checkpoint = {.job = node->job.text, .standing = node->standing};
    checkpoint.cluster.data = rumor_peer_memory(node->peer, &checkpoint.cluster.size);
    return checkpoint;
}
