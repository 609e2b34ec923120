#include "node/trained.h"

#include "node/files.h"
#include "node/settings.h"

rumor_status rumor_trained_open(const rumor_flags *flags, rumor_trained *out, rumor_error *err) {
    *out = (rumor_trained){0};
    rumor_settings settings;
    RUMOR_TRY(rumor_settings_read(flags, &settings, err));
    bool predicting = flags->command == RUMOR_COMMAND_PREDICT;
    if (!settings.data.path)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s needs --data: " RUMOR_DATA_KINDS,
                          predicting ? "predict" : "eval");
    settings.data.eval_only = true;
    settings.data.unlabelled = predicting;
    rumor_path path = rumor_model_path(settings.dir);
    RUMOR_TRY(rumor_model_read(path.text, &out->model, err));
    RUMOR_TRY(rumor_data_open(&settings.data, &out->data, err));
    if (rumor_data_bind(out->data, out->model.job.schema, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    for (size_t i = 0; rumor_data_warning(out->data, i); i++)
        fprintf(stderr, "rumor: warning: %s\n", rumor_data_warning(out->data, i));

    RUMOR_TRY(rumor_learner_new(&(rumor_learner_config){.model = out->model.job.terms.model,
                                                        .schema = out->model.job.schema,
                                                        .device = settings.device,
                                                        .threads = (unsigned)settings.threads,
                                                        .batch = settings.batch},
                                &out->learner, err));
    if (rumor_learner_restore(out->learner, out->model.tensors, RUMOR_STATE_WEIGHTS, err))
        return rumor_wrap(err, "%s", path.text);
    return RUMOR_OK;
}

void rumor_trained_close(rumor_trained *trained) {
    rumor_learner_free(trained->learner);
    rumor_data_close(trained->data);
    rumor_saved_free(&trained->model);
}
