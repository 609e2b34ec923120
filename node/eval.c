/* `rumor eval`: a saved model's loss and accuracy on some data. */
#include <inttypes.h>

#include "node/commands.h"
#include "node/files.h"
#include "node/saved.h"
#include "node/settings.h"

typedef struct {
    rumor_saved model;
    rumor_data *data;
    rumor_learner *learner;
} evaluation;

static rumor_status evaluate(evaluation *e, const rumor_flags *flags, rumor_error *err) {
    rumor_settings settings;
    RUMOR_TRY(rumor_settings_read(flags, &settings, err));
    if (!settings.data.path)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "eval needs --data: a folder of IDX files, or fashion-mnist");
    settings.data.eval_only = true;
    rumor_path path = rumor_model_path(settings.dir);
    RUMOR_TRY(rumor_model_read(path.text, &e->model, err));
    RUMOR_TRY(rumor_data_open(&settings.data, &e->data, err));
    if (rumor_data_bind(e->data, e->model.job.schema, err) != RUMOR_OK) {
        err->status = RUMOR_BAD_INPUT;
        return rumor_wrap(err, "%s", settings.data.path);
    }
    RUMOR_TRY(rumor_learner_new(&(rumor_learner_config){.model = e->model.job.terms.model,
                                                        .schema = e->model.job.schema,
                                                        .device = settings.device,
                                                        .threads = (unsigned)settings.threads,
                                                        .batch = settings.batch},
                                &e->learner, err));
    if (rumor_learner_restore(e->learner, e->model.tensors, RUMOR_STATE_WEIGHTS, err) != RUMOR_OK)
        return rumor_wrap(err, "%s", path.text);
    fprintf(stderr, "data: %s\n", rumor_data_summary(e->data));
    rumor_metrics metrics = rumor_learner_evaluate(e->learner, e->data);
    printf("samples    %" PRIu64 "\neval_loss  %.4f\naccuracy   %.4f\n",
           rumor_data_eval_count(e->data), metrics.loss, metrics.accuracy);
    return RUMOR_OK;
}

rumor_status rumor_eval(const rumor_flags *flags, rumor_error *err) {
    evaluation e = {0};
    rumor_status status = evaluate(&e, flags, err);
    rumor_learner_free(e.learner);
    rumor_data_close(e.data);
    rumor_saved_free(&e.model);
    return status;
}
