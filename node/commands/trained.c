#include "node/commands/trained.h"

#include <libgen.h>

#include "base/path.h"
#include "model/compute/gpu/devices.h"
#include "model/data/common/schema.h"
#include "model/hub/weights.h"

static void warn(const char *warning) {
    if (*warning)
        fprintf(stderr, "rumor: warning: %s\n", warning);
}

static bool has(const char *dir, const char *name) {
    return rumor_path_exists(rumor_path_in(dir, name).text);
}

bool rumor_trained_is_at(const char *path) {
    return rumor_path_ends_with(path, ".safetensors") || has(path, "model.safetensors") ||
           has(path, RUMOR_CHECKPOINT_NAME) || has(path, "model.safetensors.index.json") ||
           has(path, "pytorch_model.bin");
}

static bool has_rumor_model(const char *dir) {
    rumor_hub_files files = {.count = 1, .names = {"model.safetensors"}};
    rumor_hub_weights *weights;
    bool is_ours = rumor_hub_weights_open(dir, &files, &weights, &(rumor_error){0}) == RUMOR_OK &&
                   rumor_hub_weights_metadata(weights, "rumor_format");
    rumor_hub_weights_close(weights);
    return is_ours;
}

static rumor_status find_plain(rumor_trained *trained, const char *dir, uint64_t context,
                               rumor_error *err) {
    rumor_hub_files files;
    trained->path = rumor_path_in("", dir);
    if (rumor_hub_list(dir, &files, err) != RUMOR_OK)
        return rumor_wrap(err, "%s", dir);
    RUMOR_TRY(rumor_pretrained_find(dir, &files, &trained->pretrained, err));
    return rumor_job_of_folder(&trained->pretrained.config, context, &trained->model.job, err);
}

static rumor_path dir_of(rumor_path file) {
    return rumor_path_in("", dirname(file.text));
}

/* For a directory without a model. */
static rumor_status refuse_near_miss(const char *dir, rumor_error *err) {
    if (!rumor_path_exists(dir))
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: No such file or directory", dir);
    if (has(dir, RUMOR_CHECKPOINT_NAME))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s has no model until its node stops or finishes; for the weights so "
                          "far, give --dir %s",
                          dir, rumor_path_in(dir, RUMOR_CHECKPOINT_NAME).text);
    rumor_path node = rumor_first_node_path(dir);
    if (*node.text)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s holds a demo's nodes; give --dir %s", dir,
                          node.text);
    if (has(dir, RUMOR_HUB_ADAPTER_CONFIG))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s holds adapters alone; give the state directory that made them, or a "
                          "model from PEFT's merge_and_unload()",
                          dir);
    return RUMOR_OK;
}

rumor_status rumor_trained_find(rumor_trained *trained, const char *path, uint64_t context,
                                rumor_error *err) {
    if (rumor_path_ends_with(path, ".gguf") && !rumor_path_is_folder(path))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: rumor writes GGUF for llama.cpp, but does not read it; give a state "
                          "directory or a Hugging Face folder",
                          path);
    bool has_config = has(path, RUMOR_HUB_CONFIG);
    if ((has_config || has(path, "snapshots")) && !has(path, RUMOR_CHECKPOINT_NAME) &&
        !has_rumor_model(path))
        return find_plain(trained, path, context, err);
    trained->path = rumor_model_path(path);
    if (!rumor_path_exists(trained->path.text))
        RUMOR_TRY(refuse_near_miss(path, err));
    RUMOR_TRY(rumor_model_read(trained->path.text, &trained->model, err));
    /* A tuned model that was copied without its base is still a whole Hugging Face model. */
    const rumor_job_terms *terms = &trained->model.job.terms;
    if (has_config && terms->base && terms->context && !terms->recipe.lora &&
        !rumor_path_exists(rumor_base_path(path).text)) {
        context = context ? context : terms->context;
        rumor_saved_free(&trained->model);
        return find_plain(trained, path, context, err);
    }
    return context ? rumor_job_set_context(&trained->model.job, context, err) : RUMOR_OK;
}

rumor_status rumor_trained_open_base(rumor_trained *trained, rumor_error *err) {
    if (!trained->model.tensors)
        return rumor_pretrained_read_tokenizer(&trained->pretrained, err);
    const rumor_job_terms *terms = &trained->model.job.terms;
    rumor_path dir = dir_of(trained->path), base = rumor_base_path(dir.text);
    size_t vocabulary = rumor_job_vocabulary(&trained->model.job);
    /* One trained on token shards has no tokenizer until its user gives it theirs. */
    if (vocabulary && vocabulary != RUMOR_BYTE_VOCABULARY && !terms->base &&
        has(dir.text, RUMOR_HUB_TOKENIZER))
        return rumor_tokenizer_open(rumor_path_in(dir.text, RUMOR_HUB_TOKENIZER).text,
                                    &trained->pretrained.tokenizer, err);
    if (!terms->base || !terms->context) /* A tuned ResNet's file has all of it. */
        return RUMOR_OK;
    for (size_t i = 0; i < terms->base->files.count; i++) {
        const char *name = terms->base->files.names[i];
        if ((terms->recipe.lora || rumor_hub_role_of(name) != RUMOR_HUB_WEIGHTS) &&
            rumor_manifest_verify(terms->base, i, rumor_path_in(base.text, name).text, err))
            return rumor_wrap(err, "the pretrained model that %s began with", trained->path.text);
    }
    return rumor_pretrained_open(base.text, &terms->base->files, &trained->pretrained, err);
}

/* Prints the data's warnings on stderr. */
static rumor_status open_data(rumor_trained *trained, const rumor_settings *settings,
                              rumor_error *err) {
    rumor_node_job *job = &trained->model.job;
    RUMOR_TRY(rumor_data_open(&settings->data, &trained->data, err));
    size_t longest = trained->pretrained.config.context;
    if (rumor_data_has_conversations(trained->data) && trained->pretrained.tokenizer && longest &&
        !settings->requested.context)
        RUMOR_TRY(rumor_job_set_context(job, longest, err));
    if (rumor_job_bind(job, &trained->pretrained, trained->data, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    for (size_t i = 0; rumor_data_warning(trained->data, i); i++)
        warn(rumor_data_warning(trained->data, i));
    return RUMOR_OK;
}

const rumor_tensor *rumor_trained_tensor(void *context, const char *name) {
    return rumor_safetensors_find(((rumor_trained *)context)->model.tensors, name);
}

static rumor_status load_saved(rumor_trained *trained, bool is_frozen, rumor_error *err) {
    if (is_frozen ? rumor_learner_load_base(trained->learner, rumor_trained_tensor, trained, err)
                  : rumor_learner_restore(trained->learner, trained->model.tensors,
                                          RUMOR_STATE_WEIGHTS, err))
        return rumor_wrap(err, "%s", trained->path.text);
    rumor_saved_drop_tensors(&trained->model);
    return RUMOR_OK;
}

rumor_status rumor_trained_load(rumor_trained *trained, const rumor_learner_config *config,
                                rumor_error *err) {
    const rumor_job_terms *terms = &trained->model.job.terms;
    bool needs_base = !trained->model.tensors || terms->recipe.lora;
    rumor_learner_config own = *config;
    own.optimizer = NULL;
    own.frozen = terms->context > 0;
    own.recipe.head_only = false;
    if (needs_base)
        RUMOR_TRY(rumor_pretrained_suit(&trained->pretrained, &own, err));
    RUMOR_TRY(rumor_learner_new(&own, &trained->learner, err));
    warn(rumor_learner_choice(trained->learner)->warning);
    warn(rumor_learner_economies(trained->learner));
    if (needs_base)
        RUMOR_TRY(rumor_pretrained_load(&trained->pretrained, trained->learner, err));
    return trained->model.tensors ? load_saved(trained, own.frozen && !needs_base, err) : RUMOR_OK;
}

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
    RUMOR_TRY(rumor_trained_find(out, settings.dir, settings.requested.context, err));
    if (predicting && out->model.job.terms.context)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "this is a language model, so use: rumor generate --dir %s --prompt TEXT",
                          settings.dir);
    RUMOR_TRY(rumor_trained_open_base(out, err));
    RUMOR_TRY(open_data(out, &settings, err));
    rumor_learner_config config;
    RUMOR_TRY(rumor_settings_for_learner(&settings, &out->model.job, &config, err));
    config.longest = rumor_data_longest(out->data);
    return rumor_trained_load(out, &config, err);
}

void rumor_trained_close(rumor_trained *trained) {
    rumor_learner_free(trained->learner);
    rumor_data_close(trained->data);
    rumor_pretrained_close(&trained->pretrained);
    rumor_saved_free(&trained->model);
}
