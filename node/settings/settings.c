#include "node/settings/settings.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "model/compute/cpu/pool.h"
#include "model/compute/gpu/devices.h"
#include "model/learner/learner.h"
#include "node/system/files.h"

enum {
    MOST_ACCUMULATE = 4096,
    MOST_CONTEXT = 1 << 20,
    MOST_IMAGE_SIDE = 1024,
    MOST_SHARDS = 65536,
};

#define BAD(...) rumor_fail(err, RUMOR_BAD_INPUT, __VA_ARGS__)

static rumor_status read_seeds(const char *text, rumor_settings *out, rumor_error *err) {
    if (!text[strspn(text, "0123456789")])
        return BAD("a seed is a member's HOST:PORT; for random numbers use --random-seed %s", text);
    RUMOR_TRY(rumor_read_seeds(text, &out->peer, err));
    return out->peer.config.seed_count ? RUMOR_OK : BAD("expected HOST:PORT");
}

static rumor_status read_name(const char *text, rumor_settings *out, rumor_error *err) {
    RUMOR_TRY(rumor_read_name(text, &out->peer, err));
    rumor_text_clean(out->peer.name);
    return strcmp(out->peer.name, text) ? BAD("a name must be plain text") : RUMOR_OK;
}

static rumor_status read_shard(const char *text, rumor_settings *out, rumor_error *err) {
    char *slash, *end = NULL;
    unsigned long index = strtoul(text, &slash, 10);
    unsigned long count = slash != text && *slash == '/' ? strtoul(slash + 1, &end, 10) : 0;
    if (!end || *end || index >= count || count > MOST_SHARDS)
        return BAD("expected I/N with I from 0 to N - 1, such as 0/4, and N up to %d", MOST_SHARDS);
    out->data.shard_index = (uint32_t)index;
    out->data.shard_count = (uint32_t)count;
    return RUMOR_OK;
}

static rumor_status read_split(const char *text, rumor_settings *out, rumor_error *err) {
    static const char dirichlet[] = "dirichlet:";
    out->split = text;
    if (!strcasecmp(text, "iid") || !strcasecmp(text, "label")) {
        out->data.split = strcasecmp(text, "iid") ? RUMOR_SPLIT_LABEL : RUMOR_SPLIT_IID;
        return RUMOR_OK;
    }
    char *end = NULL;
    double alpha = strncasecmp(text, dirichlet, strlen(dirichlet))
                       ? 0
                       : strtod(text + strlen(dirichlet), &end);
    out->data.split = RUMOR_SPLIT_DIRICHLET;
    out->data.dirichlet_alpha = alpha;
    if (!end || *end || !(alpha >= 1e-6 && alpha <= 1e6))
        return BAD("expected iid, label or dirichlet:ALPHA with ALPHA from 1e-6 to 1e6");
    return RUMOR_OK;
}

static rumor_status read_task(const char *text, rumor_settings *out, rumor_error *err) {
    bool regression = !strcasecmp(text, "regression");
    out->data.task = regression ? RUMOR_TASK_REGRESSION : RUMOR_TASK_CLASSIFICATION;
    return regression || !strcasecmp(text, "classification")
               ? RUMOR_OK
               : BAD("expected classification or regression");
}

static rumor_status read_decimal(const char *text, rumor_settings *out, rumor_error *err) {
    bool comma = !strcasecmp(text, "comma");
    out->data.decimal = comma ? RUMOR_DECIMAL_COMMA : RUMOR_DECIMAL_POINT;
    return comma || !strcasecmp(text, "point") ? RUMOR_OK : BAD("expected point or comma");
}

static rumor_status read_image_size(const char *text, rumor_settings *out, rumor_error *err) {
    char *end;
    unsigned long width = strtoul(text, &end, 10), height = width;
    if (tolower((unsigned char)*end) == 'x')
        height = strtoul(end + 1, &end, 10);
    if (*end || !width || !height || rumor_max(width, height) > MOST_IMAGE_SIDE)
        return BAD("expected N or WxH, such as 224 or 320x240, with sides up to %d",
                   MOST_IMAGE_SIDE);
    out->data.image_width = (uint32_t)width;
    out->data.image_height = (uint32_t)height;
    return RUMOR_OK;
}

static rumor_status read_model(const char *text, rumor_settings *out, rumor_error *err) {
    char *model = out->requested.model;
    rumor_error as_spec;
    if (rumor_model_canonical(text, model, sizeof out->requested.model, &as_spec) == RUMOR_OK)
        return RUMOR_OK;
    if (!strchr(text, '/') && !rumor_path_exists(text)) {
        *err = as_spec;
        if (!strchr(text, ':'))
            rumor_text_append(err->message, sizeof err->message,
                              "; or a folder, which `hf download NAME --local-dir DIR` makes from "
                              "a model on the Hugging Face hub");
        return err->status;
    }
    if (strlen(text) > RUMOR_LONGEST_DIR)
        return BAD("the path is too long");
    rumor_hub_config config;
    out->model_dir = text;
    RUMOR_TRY(rumor_hub_list(text, &out->model_files, err));
    RUMOR_TRY(rumor_hub_config_read(text, &out->model_files, &config, err));
    memcpy(model, config.model, sizeof config.model);
    return RUMOR_OK;
}

static rumor_status read_augment(const char *text, rumor_settings *out, rumor_error *err) {
    out->requested.has_augment = true;
    return rumor_augment_parse(text, &out->requested.recipe.augment, err);
}

static rumor_status read_optimizer(const char *text, rumor_settings *out, rumor_error *err) {
    snprintf(out->requested.optimizer, sizeof out->requested.optimizer, "%s", text);
    for (char *c = out->requested.optimizer; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return rumor_model_defaults("linear", RUMOR_FROM_SCRATCH, out->requested.optimizer,
                                &(rumor_defaults){0}, err); /* Any model takes any of them. */
}

static rumor_status read_keep(const char *text, rumor_settings *out, rumor_error *err) {
    out->keep = !strcasecmp(text, "best")   ? RUMOR_KEEP_BEST
                : !strcasecmp(text, "last") ? RUMOR_KEEP_LAST
                                            : RUMOR_KEEP_UNSET;
    return out->keep ? RUMOR_OK : BAD("expected best or last");
}

static rumor_status read_base_precision(const char *text, rumor_settings *out, rumor_error *err) {
    out->has_base_precision = true;
    for (; out->base_precision < RUMOR_PRECISIONS; out->base_precision++)
        if (!strcasecmp(text, rumor_precision_name(out->base_precision)))
            return RUMOR_OK;
    return BAD("expected fp32, bf16, int8 or int4");
}

static rumor_status read_device(const char *text, rumor_settings *out, rumor_error *err) {
    out->device = text;
    return rumor_device_check_name(text, err);
}

static rumor_status read_dir(const char *text, rumor_settings *out, rumor_error *err) {
    out->dir = text;
    return strlen(text) > RUMOR_LONGEST_DIR ? BAD("the path is too long") : RUMOR_OK;
}

static const struct {
    rumor_flag flag;
    rumor_status (*read)(const char *text, rumor_settings *out, rumor_error *err);
} readers[] = {
    {RUMOR_FLAG_BASE_PRECISION, read_base_precision},
    {RUMOR_FLAG_SEED, read_seeds},
    {RUMOR_FLAG_NAME, read_name},
    {RUMOR_FLAG_SHARD, read_shard},
    {RUMOR_FLAG_SPLIT, read_split},
    {RUMOR_FLAG_TASK, read_task},
    {RUMOR_FLAG_DECIMAL, read_decimal},
    {RUMOR_FLAG_MODEL, read_model},
    {RUMOR_FLAG_OPTIMIZER, read_optimizer},
    {RUMOR_FLAG_AUGMENT, read_augment},
    {RUMOR_FLAG_DEVICE, read_device},
    {RUMOR_FLAG_DIR, read_dir},
    {RUMOR_FLAG_KEEP, read_keep},
    {RUMOR_FLAG_IMAGE_SIZE, read_image_size},
};

static const struct {
    rumor_flag flag;
    rumor_option_reader *read;
} peer_readers[] = {{RUMOR_FLAG_LISTEN, rumor_read_listen},
                    {RUMOR_FLAG_ADVERTISE, rumor_read_advertise},
                    {RUMOR_FLAG_BANDWIDTH, rumor_read_bandwidth}};

static rumor_status read_network(const rumor_flags *flags, rumor_flag listening,
                                 rumor_peer_options *out, rumor_error *err) {
    RUMOR_TRY(rumor_read_listen(":7600", out, err));
    for (size_t i = 0; i < RUMOR_COUNT(peer_readers); i++) {
        const char *text = flags->values[peer_readers[i].flag];
        if (text && peer_readers[i].read(text, out, err) != RUMOR_OK)
            return rumor_flag_blame(flags, peer_readers[i].flag, err);
    }
    if (listening != RUMOR_FLAG_NO_LISTEN)
        return RUMOR_OK;
    out->config.listen = NULL;
    out->listens_beyond_loopback = false;
    if (out->config.advertise && flags->sources[RUMOR_FLAG_ADVERTISE] >= flags->sources[listening])
        return BAD("a node with --no-listen has no address to --advertise");
    return RUMOR_OK;
}

static rumor_status read_budget(const rumor_flags *flags, rumor_settings *out, rumor_error *err) {
    static const rumor_flag by_unit[] = {[RUMOR_BUDGET_EPOCHS] = RUMOR_FLAG_EPOCHS,
                                         [RUMOR_BUDGET_SAMPLES] = RUMOR_FLAG_SAMPLES,
                                         [RUMOR_BUDGET_TIME] = RUMOR_FLAG_MINUTES};
    rumor_job_terms *requested = &out->requested;
    rumor_flag flag;
    RUMOR_TRY(rumor_flag_choose(flags, by_unit, RUMOR_COUNT(by_unit), &flag, err));
    if (flag == RUMOR_FLAG_COUNT)
        return out->extend ? BAD("--extend needs the new total: --epochs, --samples or --minutes")
                           : RUMOR_OK;
    while (by_unit[requested->unit] != flag)
        requested->unit++;
    if (flag == RUMOR_FLAG_SAMPLES)
        return rumor_flag_whole(flags, flag, 1, 10000000000000, &requested->budget, err);
    double amount = 0;
    RUMOR_TRY(rumor_flag_real(flags, flag, 0.001, 1e6, &amount, err));
    requested->budget = (uint64_t)llround(amount * rumor_budget_scale(requested->unit));
    return RUMOR_OK;
}

static rumor_status read_recipe(const rumor_flags *flags, rumor_job_terms *requested,
                                rumor_error *err) {
    rumor_recipe *recipe = &requested->recipe;
    uint64_t lora = 0;
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_LORA, 1, RUMOR_MAX_LORA_RANK, &lora, err));
    recipe->lora = (unsigned)lora;
    recipe->head_only = flags->values[RUMOR_FLAG_HEAD_ONLY];
    requested->has_dropout = flags->values[RUMOR_FLAG_DROPOUT];
    requested->has_clip = flags->values[RUMOR_FLAG_CLIP];
    RUMOR_TRY(
        rumor_flag_real(flags, RUMOR_FLAG_DROPOUT, 0, RUMOR_MAX_DROPOUT, &recipe->dropout, err));
    return rumor_flag_real(flags, RUMOR_FLAG_CLIP, 0, 1e12, &recipe->clip, err);
}

static rumor_status read_numbers(const rumor_flags *flags, rumor_settings *out, rumor_error *err) {
    rumor_job_terms *requested = &out->requested;
    requested->has_random_seed = flags->values[RUMOR_FLAG_RANDOM_SEED];
    RUMOR_TRY(read_budget(flags, out, err));
    RUMOR_TRY(read_recipe(flags, requested, err));
    RUMOR_TRY(rumor_flag_real(flags, RUMOR_FLAG_DP_EPSILON, 0.05, 100, &out->dp_epsilon, err));
    RUMOR_TRY(rumor_flag_real(flags, RUMOR_FLAG_DP_DELTA, 1e-12, 0.01, &out->dp_delta, err));
    if (flags->values[RUMOR_FLAG_DP_DELTA] && out->dp_epsilon == 0)
        return BAD("--dp-delta gives no privacy by itself, so it needs --dp-epsilon");
    RUMOR_TRY(
        rumor_flag_whole(flags, RUMOR_FLAG_CONTEXT, 1, MOST_CONTEXT, &requested->context, err));
    RUMOR_TRY(rumor_flag_real(flags, RUMOR_FLAG_LR, 1e-12, 1e12, &requested->lr, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_RANDOM_SEED, 0, RUMOR_MOST_RANDOM_SEED,
                               &requested->random_seed, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_EXCHANGE_EVERY, 1, RUMOR_MOST_EXCHANGE_EVERY,
                               &requested->exchange_every, err));
    RUMOR_TRY(
        rumor_flag_whole(flags, RUMOR_FLAG_THREADS, 1, RUMOR_MAX_THREADS, &out->threads, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_BATCH, 1, RUMOR_MAX_BATCH, &out->batch, err));
    RUMOR_TRY(
        rumor_flag_whole(flags, RUMOR_FLAG_ACCUMULATE, 1, MOST_ACCUMULATE, &out->accumulate, err));
    return rumor_flag_whole(flags, RUMOR_FLAG_WAIT_FOR, 1, RUMOR_MAX_MEMBERS, &out->wait_for, err);
}

rumor_status rumor_settings_read(const rumor_flags *flags, rumor_settings *out, rumor_error *err) {
    char *const *values = flags->values;
    rumor_flag listening, access;
    RUMOR_TRY(rumor_flag_choose(flags, (rumor_flag[]){RUMOR_FLAG_LISTEN, RUMOR_FLAG_NO_LISTEN}, 2,
                                &listening, err));
    RUMOR_TRY(rumor_flag_choose(flags, (rumor_flag[]){RUMOR_FLAG_KEY_FILE, RUMOR_FLAG_INSECURE}, 2,
                                &access, err));
    const char *key = getenv("RUMOR_KEY");
    if (key && *key && access != RUMOR_FLAG_COUNT && flags->sources[access] == RUMOR_FROM_FILE)
        access = RUMOR_FLAG_COUNT;
    *out = (rumor_settings){
        .key_file = access == RUMOR_FLAG_KEY_FILE ? values[access] : NULL,
        .peer.config.insecure = access == RUMOR_FLAG_INSECURE,
        .data = {.path = values[RUMOR_FLAG_DATA],
                 .eval_path = values[RUMOR_FLAG_EVAL_DATA],
                 .label = values[RUMOR_FLAG_LABEL],
                 .columns = values[RUMOR_FLAG_COLUMNS],
                 .ignore = values[RUMOR_FLAG_IGNORE],
                 .classes = values[RUMOR_FLAG_CLASSES],
                 .group = values[RUMOR_FLAG_GROUP],
                 .class_weights = values[RUMOR_FLAG_CLASS_WEIGHTS],
                 .no_header = values[RUMOR_FLAG_NO_HEADER],
                 .case_sensitive = values[RUMOR_FLAG_CASE_SENSITIVE]},
        .extend = values[RUMOR_FLAG_EXTEND],
        .dir = RUMOR_DEFAULT_DIR,
        .device = "auto",
        .accumulate = 1,
        .dp_delta = 1e-6,
        .dp_public = values[RUMOR_FLAG_DP_PUBLIC],
    };
    RUMOR_TRY(read_network(flags, listening, &out->peer, err));
    for (size_t i = 0; i < RUMOR_COUNT(readers); i++) {
        const char *text = values[readers[i].flag];
        if (text && readers[i].read(text, out, err) != RUMOR_OK)
            return rumor_flag_blame(flags, readers[i].flag, err);
    }
    if (flags->command == RUMOR_COMMAND_RUN && values[RUMOR_FLAG_SPLIT] &&
        !values[RUMOR_FLAG_SHARD])
        return BAD("--split says how to cut shards, so it needs --shard I/N");
    return read_numbers(flags, out, err);
}

rumor_status rumor_settings_open_model(rumor_settings *settings, rumor_pretrained *out,
                                       rumor_error *err) {
    const char *dir = settings->model_dir;
    if (!dir)
        return RUMOR_OK;
    RUMOR_TRY(rumor_pretrained_open(dir, &settings->model_files, out, err));
    return rumor_manifest_make(dir, &settings->model_files, &settings->requested.base, err);
}

rumor_status rumor_settings_for_learner(const rumor_settings *settings, const rumor_node_job *job,
                                        rumor_learner_config *out, rumor_error *err) {
    rumor_defaults defaults;
    RUMOR_TRY(rumor_job_defaults(&job->terms, &defaults, err));
    *out = (rumor_learner_config){
        .model = job->terms.model,
        .schema = job->schema,
        .optimizer = defaults.optimizer,
        .recipe = job->terms.recipe,
        .device = settings->device,
        .threads = (unsigned)settings->threads,
        .batch = settings->batch ? settings->batch : defaults.batch,
        .widest = settings->base_precision,
        .narrowest = settings->has_base_precision ? settings->base_precision : RUMOR_INT4};
    return RUMOR_OK;
}
