#include "node/store/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "model/families/spec.h"
#include "model/hub/resnet.h"
#include "model/learner/feeder.h"

enum {
    JOB_VERSION = 2,
    RESNET_EPOCHS = 10,
    TUNING_CONTEXT = 128, /* A CPU takes about a second for one sample of a 100M model. */
};

/* By their RUMOR_AUGMENT_ flags. */
static const char *const augmentations[] = {"none", "shift",      "flip",      "shift,flip",
                                            "crop", "shift,crop", "crop,flip", "shift,crop,flip"};

static const struct {
    const char *flag, *stored;
    double scale;
} units[] = {
    [RUMOR_BUDGET_EPOCHS] = {"epochs", "milliepochs", 1000},
    [RUMOR_BUDGET_SAMPLES] = {"samples", "samples", 1},
    [RUMOR_BUDGET_TIME] = {"minutes", "milliseconds", 60000},
};

double rumor_budget_scale(rumor_budget_unit unit) {
    return units[unit].scale;
}

rumor_budget_words rumor_budget_in_words(rumor_budget_unit unit, uint64_t budget) {
    rumor_budget_words words;
    double amount = (double)budget / units[unit].scale;
    const char *name = units[unit].flag;
    snprintf(words.text, sizeof words.text, "%.14g %.*s", amount, (int)strlen(name) - (amount == 1),
             name);
    return words;
}

rumor_recipe_words rumor_recipe_in_words(const rumor_job_terms *terms) {
    const rumor_recipe *recipe = &terms->recipe;
    rumor_recipe_words words = {""};
    char *text = words.text;
    if (terms->base)
        rumor_text_append(text, sizeof words, "pretrained, ");
    if (recipe->lora)
        rumor_text_append(text, sizeof words, "LoRA of rank %u, ", recipe->lora);
    if (recipe->head_only)
        rumor_text_append(text, sizeof words, "the head alone, ");
    rumor_text_append(text, sizeof words, "%s at lr %g", terms->optimizer, terms->lr);
    if (recipe->dropout > 0)
        rumor_text_append(text, sizeof words, ", dropout %g", recipe->dropout);
    if (recipe->clip > 0)
        rumor_text_append(text, sizeof words, ", clip %g", recipe->clip);
    if (recipe->augment)
        rumor_text_append(text, sizeof words, ", augment %s", augmentations[recipe->augment]);
    rumor_text_clean(text);
    return words;
}

void rumor_job_free(rumor_node_job *job) {
    json_decref(job->schema);
    free(job->text);
    free(job->terms.base);
    *job = (rumor_node_job){0};
}

rumor_status rumor_augment_parse(const char *text, unsigned *out, rumor_error *err) {
    *out = 0;
    if (!strcasecmp(text, augmentations[0]))
        return RUMOR_OK;
    do {
        size_t length = strcspn(text, ",");
        unsigned flag = RUMOR_AUGMENT_CROP;
        while (flag && (strlen(augmentations[flag]) != length ||
                        strncasecmp(text, augmentations[flag], length) != 0))
            flag /= 2;
        if (!flag || *out & flag)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "expected none, or some of shift, crop and flip, as in shift,flip");
        *out |= flag;
        text += length;
    } while (*text++);
    return RUMOR_OK;
}

size_t rumor_job_vocabulary(const rumor_node_job *job) {
    return (size_t)json_integer_value(json_object_get(job->schema, "vocabulary"));
}

static uint64_t context_of(const rumor_node_job *job) {
    const json_t *length = json_array_get(json_object_get(job->schema, "shape"), 0);
    return rumor_job_vocabulary(job) ? (uint64_t)json_integer_value(length) : 0;
}

static rumor_status check_context(const rumor_spec *spec, uint64_t context, rumor_error *err) {
    if (!rumor_spec_is_language(spec))
        return rumor_fail(err, RUMOR_BAD_INPUT, "--context is for language models");
    if (context > spec->transformer.context)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--context %" PRIu64 " is longer than the model's, which is %zu", context,
                          spec->transformer.context);
    return RUMOR_OK;
}

rumor_status rumor_job_set_context(rumor_node_job *job, uint64_t context, rumor_error *err) {
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(job->terms.model, &spec, err));
    RUMOR_TRY(check_context(&spec, context, err));
    job->terms.context = context;
    return json_object_set_new(job->schema, "shape", json_pack("[I]", (json_int_t)context))
               ? rumor_out_of_memory(err)
               : RUMOR_OK;
}

rumor_status rumor_job_of_folder(const rumor_hub_config *config, uint64_t context,
                                 rumor_node_job *job, rumor_error *err) {
    *job = (rumor_node_job){0};
    if (!config->vocabulary)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "this ResNet has yet to be tuned for your classes; give its folder as "
                          "--model to `rumor run` or `rumor inspect`");
    *job = (rumor_node_job){.schema = json_pack("{ss sI}", "input", "tokens", "vocabulary",
                                                (json_int_t)config->vocabulary)};
    memcpy(job->terms.model, config->model, sizeof config->model);
    return rumor_job_set_context(
        job, context ? context : rumor_min(TUNING_CONTEXT, config->context), err);
}

rumor_status rumor_job_bind(const rumor_node_job *job, rumor_pretrained *pretrained,
                            rumor_data *data, rumor_error *err) {
    RUMOR_TRY(rumor_pretrained_teach(pretrained, job->terms.context, rumor_job_vocabulary(job),
                                     data, err));
    return rumor_data_bind(data, job->schema, err);
}

rumor_status rumor_job_defaults(const rumor_job_terms *terms, rumor_defaults *out,
                                rumor_error *err) {
    rumor_training training = terms->recipe.lora || terms->recipe.head_only ? RUMOR_ADAPTING
                              : terms->base                                 ? RUMOR_FINE_TUNING
                                                                            : RUMOR_FROM_SCRATCH;
    return rumor_model_defaults(terms->model, training, *terms->optimizer ? terms->optimizer : NULL,
                                out, err);
}

rumor_status rumor_job_image_size(const rumor_spec *spec, const json_t *schema, size_t *width,
                                  size_t *height, rumor_error *err) {
    rumor_schema *parsed = malloc(sizeof *parsed);
    rumor_design design = {.spec = *spec};
    rumor_status status =
        parsed ? rumor_schema_from_json(schema, parsed, err) : rumor_out_of_memory(err);
    if (status == RUMOR_OK)
        status = rumor_design_fit(&design, parsed, err);
    free(parsed);
    *width = design.width;
    *height = design.height;
    return status;
}

/* --image-size may override the model's size, and then its crop may change too. */
static rumor_status prefer_images(const rumor_spec *spec, rumor_image_preference images,
                                  rumor_data *data, rumor_error *err) {
    rumor_data_prefer_images(data, &images);
    RUMOR_TRY(rumor_data_check_founder(data, err));
    json_t *schema = rumor_data_schema(data);
    size_t width, height;
    rumor_status status = schema ? rumor_job_image_size(spec, schema, &width, &height, err)
                                 : rumor_out_of_memory(err);
    json_decref(schema);
    RUMOR_TRY(status);
    double crop = images.crop;
    RUMOR_TRY(rumor_hub_resnet_resize(spec, width, height, &images, err));
    if (images.crop != crop)
        rumor_data_prefer_images(data, &images);
    return RUMOR_OK;
}

/* The model says how text is cut into samples and how images are resized, so it comes before the
 * schema. */
static rumor_status choose_model(rumor_job_terms *terms, rumor_pretrained *pretrained,
                                 rumor_data *data, rumor_error *err) {
    if (terms->recipe.lora && !terms->base)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--lora adapts a pretrained model, so --model must name its folder");
    rumor_spec spec;
    bool is_given = *terms->model;
    RUMOR_TRY(
        rumor_spec_parse(is_given ? terms->model : rumor_data_default_model(data), &spec, err));
    if (rumor_spec_is_visual(&spec))
        rumor_data_prefer_images(data, &(rumor_image_preference){.shrink_to = 64});
    bool is_language = rumor_spec_is_language(&spec);
    if (is_language != rumor_data_is_text(data))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          is_language
                              ? "--model is a language model, but the data is not text"
                              : "the data is text, which needs a gpt or a llama as --model");
    bool is_backbone = terms->base && !is_language;
    if (terms->recipe.head_only && !is_backbone)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "--head-only is for a pretrained ResNet, so --model must name its folder");
    if (terms->recipe.lora && is_backbone)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--lora is for language models; a ResNet can take --head-only");
    if (is_backbone)
        RUMOR_TRY(prefer_images(&spec, pretrained->config.images, data, err));
    rumor_transformer *sizes = &spec.transformer;
    if (!is_given && terms->context)
        sizes->context = terms->context;
    if (terms->context)
        RUMOR_TRY(check_context(&spec, terms->context, err));
    else if (is_language && !(pretrained->tokenizer && rumor_data_has_conversations(data)))
        terms->context = terms->base ? rumor_min(TUNING_CONTEXT, sizes->context) : sizes->context;
    rumor_spec_format(&spec, terms->model, sizeof terms->model);
    return rumor_pretrained_teach(pretrained, terms->context, is_language ? sizes->vocab : 0, data,
                                  err);
}

static void follow_table_recipe(rumor_job_terms *terms, rumor_table_recipe recipe) {
    if (!terms->has_dropout)
        terms->recipe.dropout = recipe.dropout;
    terms->has_dropout = true;
    if (!terms->budget)
        terms->budget = recipe.epochs * (uint64_t)units[RUMOR_BUDGET_EPOCHS].scale;
}

static rumor_status fill_gaps(rumor_job_terms *terms, const rumor_data *data, rumor_error *err) {
    /* A rate that comes without an optimizer is meant for AdamW. */
    if (!*terms->optimizer && terms->lr == 0 && rumor_data_is_images(data) &&
        rumor_model_suits_muon(terms->model))
        strcpy(terms->optimizer, "muon");
    rumor_defaults defaults;
    RUMOR_TRY(rumor_job_defaults(terms, &defaults, err));
    if (!*terms->optimizer)
        snprintf(terms->optimizer, sizeof terms->optimizer, "%s", defaults.optimizer);
    if (terms->lr == 0)
        terms->lr = defaults.lr;
    if (!terms->has_dropout)
        terms->recipe.dropout = defaults.recipe.dropout;
    if (!terms->has_clip)
        terms->recipe.clip = defaults.recipe.clip;
    if (!terms->has_augment)
        terms->recipe.augment = defaults.recipe.augment;
    bool is_backbone = terms->base && !rumor_data_is_text(data);
    if (!terms->budget)
        terms->budget = (is_backbone ? RESNET_EPOCHS : rumor_data_default_epochs(data)) *
                        (uint64_t)units[RUMOR_BUDGET_EPOCHS].scale;
    return RUMOR_OK;
}

/* A job that builds of format 1 can run stays in that format, so that they can join it. */
static bool needs_version_2(const rumor_job_terms *terms, const json_t *schema) {
    bool is_language = json_object_get(schema, "vocabulary");
    return (terms->base && !is_language) || terms->recipe.head_only ||
           terms->recipe.augment & RUMOR_AUGMENT_CROP;
}

/* The job's text, or NULL without memory. Takes `schema`. */
static char *describe(const rumor_job_terms *terms, json_t *schema) {
    const rumor_recipe *recipe = &terms->recipe;
    // clang-format off
    json_t *json = json_pack("{si ss ss sf sf sf ss ss sI sI sI so}",
        "version", needs_version_2(terms, schema) ? 2 : 1,
        "model", terms->model,
        "optimizer", terms->optimizer,
        "lr", terms->lr,
        "dropout", recipe->dropout,
        "clip", recipe->clip,
        "augment", augmentations[recipe->augment],
        "budget_unit", units[terms->unit].stored,
        "budget", (json_int_t)terms->budget,
        "exchange_every", (json_int_t)terms->exchange_every,
        "random_seed", (json_int_t)terms->random_seed,
        "schema", schema);
    // clang-format on
    bool failed =
        terms->base && json_object_update_new(json, json_pack("{so sI}", "base",
                                                              rumor_manifest_to_json(terms->base),
                                                              "lora", (json_int_t)recipe->lora));
    failed |= recipe->head_only && json_object_set_new(json, "head_only", json_true());
    char *text = json && !failed ? json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(json);
    return text;
}

/* A founder reads its job back from the text, as a joiner would, so the two cannot differ. */
rumor_status rumor_job_found(const rumor_job_terms *requested, rumor_pretrained *pretrained,
                             rumor_data *data, rumor_node_job *job, rumor_error *err) {
    rumor_job_terms terms = *requested;
    *job = (rumor_node_job){0};
    RUMOR_TRY(choose_model(&terms, pretrained, data, err));
    RUMOR_TRY(rumor_data_check_founder(data, err));
    if (!*requested->model && rumor_data_is_table(data))
        follow_table_recipe(&terms, rumor_data_table_recipe(data));
    RUMOR_TRY(fill_gaps(&terms, data, err));
    char *text = describe(&terms, rumor_data_schema(data));
    rumor_status status =
        text ? rumor_job_parse(rumor_span_of(text), job, err) : rumor_out_of_memory(err);
    free(text);
    return status;
}

/* Each of these may be missing. */
static rumor_status unpack_recipe(json_t *json, rumor_job_terms *terms, rumor_error *err) {
    rumor_recipe *recipe = &terms->recipe;
    const char *augment = augmentations[0];
    json_int_t lora = 0;
    int head_only = false;
    json_t *base = NULL;
    json_error_t problem;
    if (json_unpack_ex(json, &problem, 0, "{s?F s?F s?s s?I s?o s?b}", "dropout", &recipe->dropout,
                       "clip", &recipe->clip, "augment", &augment, "lora", &lora, "base", &base,
                       "head_only", &head_only))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job is malformed: %s", problem.text);
    rumor_spec spec;
    bool is_backbone = rumor_spec_parse(terms->model, &spec, &(rumor_error){0}) == RUMOR_OK &&
                       rumor_spec_is_pretrained_resnet(&spec);
    bool base_fits = is_backbone ? base && !lora : !head_only && (base ? terms->context : !lora);
    if (recipe->dropout < 0 || recipe->dropout > RUMOR_MAX_DROPOUT || recipe->clip < 0 ||
        lora < 0 || lora > RUMOR_MAX_LORA_RANK || !base_fits ||
        rumor_augment_parse(augment, &recipe->augment, err) != RUMOR_OK)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job has a field out of range");
    recipe->lora = (unsigned)lora;
    recipe->head_only = head_only;
    terms->has_dropout = terms->has_clip = terms->has_augment = true;
    if (base && rumor_manifest_from_json(base, &terms->base, err) != RUMOR_OK)
        return rumor_wrap(err, "the job's pretrained model");
    return RUMOR_OK;
}

static rumor_status unpack(json_t *json, rumor_node_job *job, rumor_error *err) {
    rumor_job_terms *terms = &job->terms;
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    if (version > JOB_VERSION)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the job has format %lld and this rumor reads format %d; upgrade it",
                          (long long)version, JOB_VERSION);
    const char *model, *optimizer, *unit;
    json_int_t budget, exchange_every, random_seed;
    json_t *schema;
    json_error_t problem;
    if (json_unpack_ex(json, &problem, 0, "{ss ss sF ss sI sI sI so}", "model", &model, "optimizer",
                       &optimizer, "lr", &terms->lr, "budget_unit", &unit, "budget", &budget,
                       "exchange_every", &exchange_every, "random_seed", &random_seed, "schema",
                       &schema))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job is malformed: %s", problem.text);
    while (terms->unit < RUMOR_BUDGET_TIME && strcmp(unit, units[terms->unit].stored) != 0)
        terms->unit++;
    if (version < 1 || strcmp(unit, units[terms->unit].stored) != 0 || !(terms->lr > 0) ||
        budget < 1 || (uint64_t)budget > RUMOR_MAX_COUNT || exchange_every < 0 ||
        exchange_every > RUMOR_MOST_EXCHANGE_EVERY || random_seed < 0 ||
        strlen(model) >= sizeof terms->model || strlen(optimizer) >= sizeof terms->optimizer)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job has a field out of range");
    snprintf(terms->model, sizeof terms->model, "%s", model);
    snprintf(terms->optimizer, sizeof terms->optimizer, "%s", optimizer);
    terms->budget = (uint64_t)budget;
    terms->exchange_every = (uint64_t)exchange_every;
    terms->random_seed = (uint64_t)random_seed;
    terms->has_random_seed = true;
    job->schema = json_incref(schema);
    terms->context = context_of(job);
    return unpack_recipe(json, terms, err);
}

rumor_status rumor_job_parse(rumor_span text, rumor_node_job *job, rumor_error *err) {
    *job = (rumor_node_job){.text = strndup(text.data, text.size)};
    if (!job->text)
        return rumor_out_of_memory(err);
    json_error_t problem;
    json_t *json = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &problem);
    if (!json)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job is not JSON: %s", problem.text);
    rumor_status status = unpack(json, job, err);
    json_decref(json);
    return status;
}

#define CONFLICT(flag, format, given, value)                                                       \
    rumor_fail(err, RUMOR_BAD_INPUT, "--%s " format " conflicts with %s job, which has " format,   \
               flag, given, whose, value)

/* The budget as founded passes too, so that an unchanged command line still restarts a node after
 * someone else has extended the job. */
static rumor_status check_budget(const rumor_job_terms *requested, bool extend,
                                 const rumor_job_terms *job, const char *whose, uint64_t *budget,
                                 rumor_error *err) {
    bool same_unit = requested->unit == job->unit;
    if (same_unit && extend)
        *budget = rumor_max(*budget, requested->budget);
    if (same_unit && (requested->budget == *budget || requested->budget == job->budget ||
                      (extend && requested->budget > job->budget)))
        return RUMOR_OK;
    const char *hint = !same_unit                    ? "; a budget keeps its unit"
                       : requested->budget > *budget ? "; add --extend to raise it"
                                                     : "; a budget can only grow";
    return rumor_fail(err, RUMOR_BAD_INPUT, "--%s %.14g conflicts with %s job, which has %s%s",
                      units[requested->unit].flag,
                      (double)requested->budget / units[requested->unit].scale, whose,
                      rumor_budget_in_words(job->unit, *budget).text, hint);
}

static rumor_status check_model(const rumor_job_terms *requested, const rumor_job_terms *job,
                                const char *whose, rumor_error *err) {
    if (requested->base && !job->base)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--model is a pretrained model, which conflicts with %s job: that trains "
                          "%s from scratch",
                          whose, job->model);
    if (*requested->model && strcmp(requested->model, job->model) != 0)
        return CONFLICT("model", "%s", requested->model, job->model);
    if (requested->context && requested->context != job->context)
        return CONFLICT("context", "%" PRIu64, requested->context, job->context);
    return requested->base ? rumor_manifest_check(requested->base, job->base, whose, err)
                           : RUMOR_OK;
}

static rumor_status check_recipe(const rumor_job_terms *requested, const rumor_recipe *job,
                                 const char *whose, rumor_error *err) {
    const rumor_recipe *asked = &requested->recipe;
    if (asked->lora && asked->lora != job->lora)
        return CONFLICT("lora", "%u", asked->lora, job->lora);
    if (asked->head_only && !job->head_only)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--head-only conflicts with %s job, which trains every weight", whose);
    if (requested->has_dropout && asked->dropout != job->dropout)
        return CONFLICT("dropout", "%.15g", asked->dropout, job->dropout);
    if (requested->has_clip && asked->clip != job->clip)
        return CONFLICT("clip", "%.15g", asked->clip, job->clip);
    if (requested->has_augment && asked->augment != job->augment)
        return CONFLICT("augment", "%s", augmentations[asked->augment],
                        augmentations[job->augment]);
    return RUMOR_OK;
}

rumor_status rumor_job_check(const rumor_job_terms *requested, bool extend,
                             const rumor_job_terms *job, const char *whose, uint64_t *budget,
                             rumor_error *err) {
    RUMOR_TRY(check_model(requested, job, whose, err));
    RUMOR_TRY(check_recipe(requested, &job->recipe, whose, err));
    if (*requested->optimizer && strcmp(requested->optimizer, job->optimizer) != 0)
        return CONFLICT("optimizer", "%s", requested->optimizer, job->optimizer);
    if (requested->lr > 0 && requested->lr != job->lr)
        return CONFLICT("lr", "%.15g", requested->lr, job->lr);
    if (requested->has_random_seed && requested->random_seed != job->random_seed)
        return CONFLICT("random-seed", "%" PRIu64, requested->random_seed, job->random_seed);
    if (requested->exchange_every && !job->exchange_every) {
        char asked[24];
        snprintf(asked, sizeof asked, "%" PRIu64, requested->exchange_every);
        return CONFLICT("exchange-every", "%s", asked, "unset");
    }
    if (requested->exchange_every && requested->exchange_every != job->exchange_every)
        return CONFLICT("exchange-every", "%" PRIu64, requested->exchange_every,
                        job->exchange_every);
    return requested->budget ? check_budget(requested, extend, job, whose, budget, err) : RUMOR_OK;
}
