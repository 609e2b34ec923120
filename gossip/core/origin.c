/* A newcomer whose weights are the cluster's already. Nodes draw them from the job's random seed,
 * or load the same pretrained model, so while nobody has taken a step there is often nothing to
 * copy. Members then tell their digest, and a newcomer compares its own. */
#include "gossip/core/state.h"

void rumor_origin_hash(rumor_core *core) {
    rumor_task *task = rumor_digest_task(core);
    if (!task)
        return;
    task->serial = core->origin.serial = ++core->serial;
    core->origin.is_hashing = true;
    rumor_submit(core, task);
}

uint64_t rumor_origin_to_tell(const rumor_core *core) {
    return rumor_has_weights(core) && !core->lineage.depth && !core->copy.completed
               ? core->origin.own
               : 0;
}

static bool is_untouched_newcomer(const rumor_core *core) {
    return core->job.start == RUMOR_START_JOIN && core->copy.active && !core->copy.digest &&
           !core->copy.received && !core->copy.completed && !core->origin.was_spared;
}

static void compare(rumor_core *core) {
    rumor_origin *origin = &core->origin;
    if (!origin->own || origin->own != origin->heard || !is_untouched_newcomer(core))
        return;
    origin->was_spared = true;
    rumor_copy_cancel(core);
    rumor_lineage_got_weights(core, 0);
}

void rumor_origin_heard(rumor_core *core, const rumor_message *message) {
    if (!message->origin || !rumor_lineage_shared(core, message) || !is_untouched_newcomer(core))
        return;
    core->origin.heard = message->origin;
    if (!core->origin.serial)
        rumor_origin_hash(core);
    compare(core);
}

void rumor_origin_task_done(rumor_core *core, const rumor_task *task) {
    core->origin.is_hashing = false;
    core->origin.own = task->diverged ? 0 : task->digest;
    compare(core);
}
