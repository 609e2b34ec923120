/* node/store/checkpoints.h: the state directory's two checkpoints, the latest and the one before:
 * finding a sound one, and writing new ones off the trainer's path. The trainer's thread calls
 * these. */
#pragma once

#include "node/store/saved.h"
#include "node/system/log.h"

typedef struct {
    rumor_saved saved;     /* Its `tensors` are NULL if there is no sound checkpoint. */
    rumor_error damage[2]; /* What is wrong with the latest and the previous, if anything. */
} rumor_recovery;

/* Changes nothing on disk. Damage is not an error here. Free `out->saved` in any case. */
rumor_status rumor_checkpoints_recover(const char *dir, rumor_recovery *out, rumor_error *err);
/* Renames damaged files, and a model that has no sound checkpoint, so that they are not
 * overwritten; and says so. */
rumor_status rumor_checkpoints_set_aside(const char *dir, const rumor_recovery *recovery,
                                         rumor_log *log, rumor_error *err);

typedef struct rumor_checkpointer rumor_checkpointer;

/* `dir` and `log` must outlive it. NULL if it cannot be made. */
rumor_checkpointer *rumor_checkpointer_new(const char *dir, rumor_log *log);
void rumor_checkpointer_free(rumor_checkpointer *checkpointer); /* Waits. Accepts NULL. */

/* An urgent one need not wait for the interval. */
bool rumor_checkpointer_is_due(rumor_checkpointer *checkpointer, double now_s, bool is_urgent);
/* Takes `state` and `checkpoint.cluster`, which are from malloc; `checkpoint.job` must outlive the
 * checkpointer. A failure is a warning in the log, and leaves the last good file. */
void rumor_checkpointer_post(rumor_checkpointer *checkpointer, rumor_checkpoint checkpoint,
                             rumor_snapshot *state, double now_s);
/* Waits for any write in progress, then writes this one. Takes the same things. Call it last. */
rumor_status rumor_checkpointer_finish(rumor_checkpointer *checkpointer,
                                       rumor_checkpoint checkpoint, rumor_snapshot *state,
                                       rumor_error *err);
