#include "node/store/checkpoints.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "node/system/files.h"
#include "node/system/worker.h"

static const char *const names[] = {RUMOR_CHECKPOINT_NAME, "checkpoint-previous.safetensors"};

/* The interval doubles from the first to the last, so a young job loses little and an old one
 * writes seldom. On a slow disk it stretches until writing takes a twentieth of the time. */
enum { FIRST_INTERVAL_S = 1, LAST_INTERVAL_S = 60, IDLE_TIMES = 20 };

rumor_status rumor_checkpoints_recover(const char *dir, rumor_recovery *out, rumor_error *err) {
    *out = (rumor_recovery){0};
    for (size_t i = 0; i < 2; i++) {
        rumor_path path = rumor_path_in(dir, names[i]);
        if (!rumor_path_exists(path.text))
            continue;
        if (rumor_checkpoint_read(path.text, &out->saved, err) == RUMOR_OK)
            break;
        if (out->saved.format > RUMOR_CHECKPOINT_FORMAT || !out->saved.bytes ||
            err->status != RUMOR_BAD_INPUT)
            return err->status; /* The file may be fine. */
        out->damage[i] = *err;
        rumor_saved_free(&out->saved);
    }
    return RUMOR_OK;
}

rumor_status rumor_checkpoints_set_aside(const char *dir, const rumor_recovery *recovery,
                                         rumor_log *log, rumor_error *err) {
    for (size_t i = 0; i < 2; i++) {
        if (recovery->damage[i].status == RUMOR_OK)
            continue;
        rumor_path aside = rumor_path_unused(dir, "damaged", ".safetensors");
        RUMOR_TRY(rumor_file_move(rumor_path_in(dir, names[i]).text, aside.text, err));
        rumor_log_warn(log, "damaged checkpoint %s; kept as %s, and %s",
                       recovery->damage[i].message, aside.text,
                       recovery->saved.tensors ? "resuming from the one before"
                                               : "starting afresh");
    }
    rumor_path model = rumor_model_path(dir);
    if (recovery->saved.tensors || !rumor_path_exists(model.text))
        return RUMOR_OK;
    rumor_path aside = rumor_path_unused(dir, "retired", ".safetensors");
    RUMOR_TRY(rumor_file_move(model.text, aside.text, err));
    rumor_log_warn(log, "the earlier model is kept as %s", aside.text);
    return RUMOR_OK;
}

struct rumor_checkpointer {
    const char *dir;
    rumor_log *log;
    rumor_worker *worker;
    double posted_s, interval_s;
    /* The worker's until it is idle. */
    rumor_checkpoint checkpoint;
    rumor_snapshot *state;
    double write_s;
};

static bool is_finite(const rumor_snapshot *state) {
    bool finite = true;
    for (const rumor_tensor *tensor = state->tensors; tensor < state->tensors + state->count;
         tensor++)
        for (size_t i = 0; tensor->dtype == RUMOR_DTYPE_F32 && i < tensor->bytes / sizeof(float);
             i++)
            finite &= isfinite(((const float *)tensor->data)[i]) != 0;
    return finite;
}

static rumor_status write_file(FILE *file, const void *context, rumor_error *err) {
    const rumor_checkpointer *checkpointer = context;
    if (!checkpointer->state || !checkpointer->checkpoint.cluster.data)
        return rumor_out_of_memory(err);
    if (!is_finite(checkpointer->state))
        return rumor_fail(err, RUMOR_FAILED, "training has diverged");
    return rumor_checkpoint_write(file, &checkpointer->checkpoint, checkpointer->state, err);
}

static rumor_status write_pending(rumor_checkpointer *checkpointer, rumor_error *err) {
    double began_s = rumor_seconds();
    rumor_path path = rumor_path_in(checkpointer->dir, names[0]);
    rumor_status status =
        rumor_file_replace(path.text, rumor_path_in(checkpointer->dir, names[1]).text, 0666,
                           write_file, checkpointer, err);
    if (status == RUMOR_OK)
        rumor_log_write(checkpointer->log, "checkpoint",
                        json_pack("{sI so}", "step",
                                  (json_int_t)checkpointer->checkpoint.standing.step, "path",
                                  rumor_json_text(path.text)),
                        NULL);
    free(checkpointer->state);
    free((char *)checkpointer->checkpoint.cluster.data);
    checkpointer->write_s = rumor_seconds() - began_s;
    return status;
}

static void write_in_background(void *context, void *item) {
    (void)item;
    rumor_checkpointer *checkpointer = context;
    rumor_error err;
    if (write_pending(checkpointer, &err) != RUMOR_OK)
        rumor_log_warn(checkpointer->log, "%s; going on with the last good checkpoint kept",
                       err.message);
}

rumor_checkpointer *rumor_checkpointer_new(const char *dir, rumor_log *log) {
    rumor_checkpointer *checkpointer = malloc(sizeof *checkpointer);
    if (!checkpointer)
        return NULL;
    *checkpointer = (rumor_checkpointer){.dir = dir, .log = log};
    if ((checkpointer->worker = rumor_worker_new(1, write_in_background, checkpointer)))
        return checkpointer;
    free(checkpointer);
    return NULL;
}

void rumor_checkpointer_free(rumor_checkpointer *checkpointer) {
    if (checkpointer)
        rumor_worker_free(checkpointer->worker);
    free(checkpointer);
}

bool rumor_checkpointer_is_due(rumor_checkpointer *checkpointer, double now_s, bool is_urgent) {
    double waited_s = now_s - checkpointer->posted_s;
    return (is_urgent || waited_s >= checkpointer->interval_s) &&
           rumor_worker_is_idle(checkpointer->worker) &&
           waited_s >= IDLE_TIMES * checkpointer->write_s;
}

void rumor_checkpointer_post(rumor_checkpointer *checkpointer, rumor_checkpoint checkpoint,
                             rumor_snapshot *state, double now_s) {
    checkpointer->posted_s = now_s;
    checkpointer->interval_s =
        fmin(fmax(FIRST_INTERVAL_S, 2 * checkpointer->interval_s), LAST_INTERVAL_S);
    checkpointer->checkpoint = checkpoint;
    checkpointer->state = state;
    rumor_worker_post(checkpointer->worker, NULL);
}

rumor_status rumor_checkpointer_finish(rumor_checkpointer *checkpointer,
                                       rumor_checkpoint checkpoint, rumor_snapshot *state,
                                       rumor_error *err) {
    rumor_worker_free(checkpointer->worker);
    checkpointer->worker = NULL;
    checkpointer->checkpoint = checkpoint;
    checkpointer->state = state;
    return write_pending(checkpointer, err);
}
