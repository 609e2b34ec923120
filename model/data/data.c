#include "model/data/data.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"
#include "model/data/class_weights.h"
#include "model/data/common/batch.h"
#include "model/data/common/permutation.h"
#include "model/data/formats.h"
#include "model/data/labels.h"
#include "model/data/requested.h"
#include "model/data/selection.h"
#include "model/data/text/corpus.h"

struct rumor_data {
    rumor_data_config config; /* Without its paths. */
    char *strings[6];         /* The copies that `config` points to. */
    rumor_corpus *corpus;     /* Text, which has no rows, and so none of these parts: */
    /* The training file and then the evaluation file, or one that serves for either or both. */
    rumor_selection parts[2];
    size_t part_count;
    /* Of whole files, so that the founder of any shard proposes the same job. */
    rumor_schema own;
    rumor_error cannot_found; /* Why `own` is unusable, if it is. */
    rumor_totals totals;      /* Of the sites that `own` comes from. */
    rumor_schema job;
    rumor_subset repeated, repeated_eval; /* The samples under class weights; else empty. */
    bool weighs_eval;
    bool bound;
    uint64_t digest;
    rumor_warnings warnings;
    char summary[768];
};

static const rumor_selection *train_part(const rumor_data *data) {
    return &data->parts[0];
}

static const rumor_selection *eval_part(const rumor_data *data) {
    return &data->parts[data->part_count - 1];
}

static const rumor_subset *train_samples(const rumor_data *data) {
    return data->repeated.count > 0 ? &data->repeated : &train_part(data)->train;
}

static const rumor_subset *eval_samples(const rumor_data *data) {
    return data->weighs_eval ? &data->repeated_eval : &eval_part(data)->eval;
}

static rumor_purpose purpose_of(const rumor_data *data, size_t part) {
    if (part > 0 || data->config.eval_only)
        return RUMOR_FOR_EVAL;
    return data->part_count > 1 ? RUMOR_FOR_TRAINING : RUMOR_FOR_BOTH;
}

static rumor_status copy_config(rumor_data *data, const rumor_data_config *config,
                                rumor_error *err) {
    rumor_data_config *copy = &data->config;
    *copy = *config;
    copy->path = copy->eval_path = NULL;
    copy->eval_only |= copy->unlabelled;
    rumor_classes classes;
    if (config->classes && rumor_classes_parse(config->classes, &classes, err) == RUMOR_OK)
        copy->case_sensitive |= classes.case_sensitive;
    const char **strings[] = {&copy->classes, &copy->label, &copy->columns,
                              &copy->ignore,  &copy->group, &copy->class_weights};
    static_assert(RUMOR_COUNT(strings) == RUMOR_COUNT(data->strings), "one copy for each");
    for (size_t i = 0; i < RUMOR_COUNT(strings); i++)
        if (*strings[i] && !(*strings[i] = data->strings[i] = strdup(*strings[i])))
            return rumor_out_of_memory(err);
    return RUMOR_OK;
}

/* Moves the loader, if there is one, into a new part. */
static void add_part(rumor_data *data, rumor_loader **loader) {
    if (*loader)
        data->parts[data->part_count++].loader = *loader;
    *loader = NULL;
}

static rumor_status open_path(rumor_data *data, const char *path, bool for_eval, bool with_test,
                              rumor_error *err) {
    rumor_loaders found;
    rumor_data_config config = data->config;
    config.eval_only = for_eval;
    rumor_status status = rumor_loaders_open(path, &config, &found, err);
    if (status == RUMOR_OK && !for_eval && !found.train)
        status = rumor_fail(err, RUMOR_BAD_INPUT,
                            "%s: only test samples; the training files are missing", path);
    if (status == RUMOR_OK) {
        add_part(data, for_eval && found.test ? &found.test : &found.train);
        if (!for_eval && with_test)
            add_part(data, &found.test);
    }
    rumor_loader_close(found.train);
    rumor_loader_close(found.test);
    return status;
}

static rumor_status complete_proposal(rumor_data *data, rumor_error *err) {
    const char *weights = data->config.class_weights;
    if (weights)
        RUMOR_TRY(rumor_class_weights_choose(weights, data->totals.class_counts, &data->own, err));
    return rumor_schema_check_size(&data->own, err) == RUMOR_OK
               ? RUMOR_OK
               : rumor_wrap(err, "%s", train_part(data)->loader->path);
}

static rumor_status propose(rumor_data *data, rumor_error *err) {
    const rumor_data_config *config = &data->config;
    rumor_loader *loaders[] = {data->parts[0].loader, data->parts[1].loader};
    size_t count = loaders[1] ? 2 : 1;
    if (config->unlabelled)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a job needs labels");
    data->own.classes.case_sensitive = config->case_sensitive;
    RUMOR_TRY(loaders[0]->format->describe(loaders[0], config, &data->own, err));
    for (size_t i = 0; i < count; i++) {
        rumor_data_config part = *config;
        part.eval_only = purpose_of(data, i) == RUMOR_FOR_EVAL;
        RUMOR_TRY(loaders[i]->format->fit(loaders[i], &part, &data->own, NULL, err));
    }
    RUMOR_TRY(rumor_labels_describe(loaders, count, config, &data->own, err));
    data->totals = (rumor_totals){.sites = 1, .rows = loaders[0]->rows};
    if (config->class_weights)
        rumor_labels_count(loaders[0], &data->own.classes, data->totals.class_counts);
    return complete_proposal(data, err);
}

static rumor_status load_part(rumor_data *data, size_t index, const rumor_schema *schema,
                              rumor_warnings *warnings, rumor_error *err) {
    rumor_selection *part = &data->parts[index];
    const rumor_data_config *config = &data->config;
    RUMOR_TRY(rumor_selection_choose(part, purpose_of(data, index), config, schema, warnings, err));
    RUMOR_TRY(rumor_selection_label(part, config, schema, warnings, err));
    return rumor_selection_load(part, warnings, err);
}

static rumor_status fill(rumor_data *data, const rumor_data_config *config, rumor_error *err) {
    RUMOR_TRY(rumor_requested_check(config, err));
    RUMOR_TRY(copy_config(data, config, err));
    RUMOR_TRY(rumor_corpus_open(config, &data->corpus, err));
    if (data->corpus && (config->group || config->class_weights))
        return rumor_fail(err, RUMOR_BAD_INPUT, "--group and --class-weights are not for text");
    if (data->corpus) {
        rumor_data_set_language(data, &(rumor_language){.end_of_text = -1});
        return RUMOR_OK;
    }
    bool eval_only = data->config.eval_only;
    RUMOR_TRY(open_path(data, config->path, eval_only, !config->eval_path, err));
    if (config->eval_path && !eval_only)
        RUMOR_TRY(open_path(data, config->eval_path, true, false, err));

    /* A joiner needs no schema of its own, so a failure counts only once one is asked for. */
    propose(data, &data->cannot_found);
    for (size_t i = 0; i < data->part_count; i++) {
        if (data->parts[i].loader->format->streamed) {
            if (!config->unlabelled)
                RUMOR_TRY(rumor_data_check_founder(data, err));
            RUMOR_TRY(load_part(data, i, &data->own, NULL, err));
        }
    }
    return RUMOR_OK;
}

/* Messages quote cells, which may hold anything. */
static rumor_status cleaned(rumor_status status, rumor_error *err) {
    if (status != RUMOR_OK)
        rumor_text_clean(err->message);
    return status;
}

rumor_status rumor_data_open(const rumor_data_config *config, rumor_data **out, rumor_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    rumor_status status = fill(*out, config, err);
    if (status != RUMOR_OK) {
        rumor_data_close(*out);
        *out = NULL;
    }
    return cleaned(status, err);
}

void rumor_data_close(rumor_data *data) {
    if (!data)
        return;
    rumor_corpus_close(data->corpus);
    for (size_t i = 0; i < data->part_count; i++)
        rumor_selection_free(&data->parts[i]);
    for (size_t i = 0; i < RUMOR_COUNT(data->strings); i++)
        free(data->strings[i]);
    free(data->repeated.samples);
    free(data->repeated_eval.samples);
    free(data);
}

bool rumor_data_is_images(const rumor_data *data) {
    return !data->corpus && data->own.input == RUMOR_INPUT_PIXELS;
}

bool rumor_data_is_text(const rumor_data *data) {
    return data->corpus != NULL;
}

bool rumor_data_has_conversations(const rumor_data *data) {
    return data->corpus && rumor_corpus_has_conversations(data->corpus);
}

void rumor_data_set_language(rumor_data *data, const rumor_language *language) {
    if (data->corpus) {
        data->bound = false;
        rumor_corpus_set_language(data->corpus, language);
        data->cannot_found.status =
            rumor_corpus_describe(data->corpus, &data->own, &data->cannot_found);
    }
}

void rumor_data_prefer_images(rumor_data *data, const rumor_image_preference *preference) {
    if (data->corpus || !train_part(data)->loader->files)
        return;
    data->bound = false;
    data->config.images = *preference;
    memset(&data->own, 0, sizeof data->own);
    data->cannot_found.status = propose(data, &data->cannot_found);
}

rumor_status rumor_data_check_founder(const rumor_data *data, rumor_error *err) {
    if (data->cannot_found.status == RUMOR_OK)
        return RUMOR_OK;
    *err = data->cannot_found;
    if (err->status == RUMOR_REFUSED) /* There is no cluster yet to refuse anything. */
        err->status = RUMOR_BAD_INPUT;
    return cleaned(err->status, err);
}

json_t *rumor_data_schema(const rumor_data *data) {
    return data->cannot_found.status == RUMOR_OK ? rumor_schema_to_json(&data->own) : NULL;
}

bool rumor_data_is_table(const rumor_data *data) {
    return !data->corpus && train_part(data)->loader->format->measure;
}

json_t *rumor_data_request(const rumor_data *data) {
    return rumor_pooling_request(train_part(data)->loader, &data->config, &data->own);
}

rumor_status rumor_data_report(rumor_data *data, const json_t *request, json_t **out,
                               rumor_error *err) {
    *out = NULL;
    if (!rumor_data_is_table(data))
        return rumor_fail(err, RUMOR_REFUSED, "the founder has a table, and this site has none");
    if (train_part(data)->loader->rows < RUMOR_FEWEST_REPORTED) {
        *out = json_null();
        return RUMOR_OK;
    }
    data->bound = false;
    rumor_loader *tables[] = {data->parts[0].loader, data->parts[1].loader};
    return cleaned(rumor_pooling_report(tables, data->part_count, &data->config, request,
                                        &data->job, out, err),
                   err);
}

rumor_status rumor_data_pool(rumor_data *data, const json_t *request, rumor_site_report *reports,
                             size_t count, rumor_warnings *warnings, rumor_error *err) {
    rumor_totals totals;
    data->bound = false;
    rumor_status status =
        rumor_pooling_merge(request, reports, count, &data->own, &totals, warnings, err);
    if (status != RUMOR_OK || totals.sites == 0)
        return cleaned(status, err);
    data->totals = totals;
    return cleaned(complete_proposal(data, err), err);
}

#define SAY(...) rumor_text_append(data->summary, sizeof data->summary, __VA_ARGS__)

static void summarise(rumor_data *data) {
    const rumor_schema *job = &data->job;
    const rumor_data_config *config = &data->config;
    size_t eval_count = rumor_data_eval_count(data);
    data->summary[0] = '\0';
    if (!config->eval_only) {
        SAY("%zu training samples of ", train_part(data)->train.count);
        if (job->input == RUMOR_INPUT_COLUMNS)
            SAY("%zu column%s", job->column_count, rumor_plural(job->column_count));
        else
            SAY("%s", rumor_shape_phrase(&job->shape).text);
        if (config->shard_count > 1)
            SAY(" (shard %u/%u)", config->shard_index, config->shard_count);
        SAY(", ");
        if (data->repeated.count > 0)
            SAY("which class weights make %zu a pass, ", data->repeated.count);
    }
    if (purpose_of(data, 0) != RUMOR_FOR_BOTH)
        SAY("%zu evaluation samples from %s", eval_count, eval_part(data)->loader->path);
    else if (eval_count == 0)
        SAY("too few to hold any out");
    else if (train_part(data)->loader->is_grouped)
        SAY("%zu held out for evaluation, in whole groups", eval_count);
    else
        SAY("%zu held out for evaluation (1 in %d, at most %d)", eval_count, RUMOR_HOLD_OUT_ONE_IN,
            RUMOR_MOST_HELD_OUT);
    SAY("; predicting ");
    if (*job->label)
        SAY("'%s', ", job->label);
    if (job->classes.count > 0)
        SAY("one of %zu classes", job->classes.count);
    else
        SAY("a number (regression)");
    rumor_text_clean(data->summary);
}

static rumor_status bind_text(rumor_data *data, rumor_error *err) {
    RUMOR_TRY(rumor_corpus_bind(data->corpus, &data->job, &data->warnings, err));
    rumor_corpus_summarise(data->corpus, data->summary, sizeof data->summary);
    data->digest = rumor_corpus_digest(data->corpus);
    return RUMOR_OK;
}

static rumor_status repeat_samples(rumor_data *data, rumor_error *err) {
    free(data->repeated.samples);
    free(data->repeated_eval.samples);
    data->repeated = data->repeated_eval = (rumor_subset){0};
    if (!data->job.is_weighted || data->config.eval_only)
        return RUMOR_OK;
    const rumor_selection *train = train_part(data), *eval = eval_part(data);
    RUMOR_TRY(rumor_class_weights_repeat(train, &train->train, &data->job, &data->repeated, err));
    return rumor_class_weights_repeat(eval, &eval->eval, &data->job, &data->repeated_eval, err);
}

static rumor_status bind(rumor_data *data, const json_t *schema, rumor_error *err) {
    const rumor_schema *job = &data->job;
    if (rumor_schema_from_json(schema, &data->job, err) != RUMOR_OK)
        return err->status = RUMOR_REFUSED;
    if (data->corpus)
        return bind_text(data, err);
    if (job->input == RUMOR_INPUT_TOKENS) /* The loader says what its data is instead. */
        return data->parts[0].loader->format->fit(data->parts[0].loader, &data->config, job, NULL,
                                                  err);
    RUMOR_TRY(rumor_requested_match(&data->config, job, err));
    for (size_t i = 0; i < data->part_count; i++) {
        rumor_selection *part = &data->parts[i];
        const rumor_format *format = part->loader->format;
        rumor_data_config config = data->config;
        config.eval_only = purpose_of(data, i) == RUMOR_FOR_EVAL;
        if (format->fit(part->loader, &config, job, &data->warnings, err) != RUMOR_OK)
            return err->status = RUMOR_REFUSED;
        RUMOR_TRY(format->streamed ? rumor_selection_label(part, &config, job, &data->warnings, err)
                                   : load_part(data, i, job, &data->warnings, err));
    }
    if (job->classes.count == 1 && !data->config.eval_only)
        rumor_warn(&data->warnings,
                   "the job has only the class '%s', so there is nothing to learn; "
                   "--classes names those of other sites",
                   job->classes.names[0]);
    if (data->part_count > 1)
        rumor_selection_compare(train_part(data), eval_part(data), job, &data->warnings);
    RUMOR_TRY(repeat_samples(data, err));
    summarise(data);
    RUMOR_TRY(rumor_selection_digest(train_part(data), job, &data->digest, err));
    return rumor_data_check(data, err);
}

rumor_status rumor_data_bind(rumor_data *data, const json_t *schema, rumor_error *err) {
    data->warnings.count = 0;
    rumor_status status = bind(data, schema, err);
    data->bound = status == RUMOR_OK;
    return cleaned(status, err);
}

rumor_table_recipe rumor_data_table_recipe(const rumor_data *data) {
    return rumor_table_recipe_for(data->totals.rows, rumor_shape_features(&data->own.shape),
                                  data->own.classes.count > 0);
}

const char *rumor_data_default_model(const rumor_data *data) {
    if (data->corpus)
        return "gpt:layers=4,heads=4,dim=128,context=64";
    if (rumor_data_is_table(data))
        return rumor_data_table_recipe(data).model;
    /* Few inputs need less width, and most such arrays have too few rows to fill more. */
    enum { FEW_INPUTS = 256 };
    bool small = data->own.input != RUMOR_INPUT_PIXELS &&
                 rumor_shape_features(&data->own.shape) <= FEW_INPUTS;
    return small ? "mlp:64,32" : "mlp:256,128";
}

unsigned rumor_data_default_epochs(const rumor_data *data) {
    if (data->corpus)
        return rumor_corpus_default_epochs(data->corpus);
    /* Ten passes over a few hundred rows are too few steps to learn anything. */
    enum { FEW_ROWS = 2000 };
    return data->totals.rows < FEW_ROWS ? 100 : 10;
}

uint64_t rumor_data_train_count(const rumor_data *data) {
    return data->corpus ? rumor_corpus_train_count(data->corpus) : train_samples(data)->count;
}

uint64_t rumor_data_eval_count(const rumor_data *data) {
    return data->corpus ? rumor_corpus_eval_count(data->corpus) : eval_samples(data)->count;
}

bool rumor_data_weigh_eval(rumor_data *data, bool weighs) {
    return data->weighs_eval = weighs && data->repeated_eval.count > 0;
}

uint64_t rumor_data_digest(const rumor_data *data) {
    return data->digest;
}

rumor_baseline rumor_data_baseline(const rumor_data *data) {
    return rumor_selection_baseline(eval_part(data), rumor_data_job(data));
}

const char *rumor_data_summary(const rumor_data *data) {
    return data->summary;
}

const char *rumor_data_warning(const rumor_data *data, size_t index) {
    return index < data->warnings.count ? data->warnings.lines[index] : NULL;
}

static const rumor_error *find_fault(const rumor_data *data) {
    for (size_t i = 0; i < data->part_count; i++) {
        const rumor_loader *loader = data->parts[i].loader;
        if (loader->format->fault && loader->format->fault(loader))
            return loader->format->fault(loader);
    }
    return NULL;
}

rumor_status rumor_data_check(const rumor_data *data, rumor_error *err) {
    const rumor_error *fault = find_fault(data);
    if (fault)
        *err = *fault;
    return fault ? fault->status : RUMOR_OK;
}

const char *rumor_data_late_warning(const rumor_data *data) {
    const rumor_error *fault = find_fault(data);
    if (fault)
        return fault->message;
    return data->corpus ? rumor_corpus_late_warning(data->corpus) : NULL;
}

const char *rumor_data_eval_file(const rumor_data *data, size_t index) {
    if (data->corpus)
        return NULL;
    const rumor_selection *part = eval_part(data);
    assert(index < part->eval.count);
    return part->loader->files ? part->loader->files[part->rows[part->eval.samples[index]]] : NULL;
}

const rumor_schema *rumor_data_job(const rumor_data *data) {
    assert(data->bound);
    return &data->job;
}

static void take(const rumor_data *data, const rumor_selection *part, size_t sample,
                 rumor_batch *batch, size_t place) {
    const rumor_schema *job = rumor_data_job(data);
    const rumor_loader *loader = part->loader;
    if (job->input == RUMOR_INPUT_PIXELS)
        batch->pixels[place] = loader->format->pixels(loader, sample);
    else
        loader->format->values(loader, sample,
                               batch->values + place * rumor_shape_features(&job->shape));
    if (job->classes.count > 0)
        batch->classes[place] = part->classes[sample];
    else
        batch->targets[place] = part->targets[sample];
}

bool rumor_data_is_chat(const rumor_data *data) {
    return data->corpus && rumor_corpus_chats(data->corpus);
}

size_t rumor_data_longest(const rumor_data *data) {
    const rumor_chat_division *chats = data->corpus ? rumor_corpus_chats(data->corpus) : NULL;
    return chats ? rumor_max(chats->train.longest, chats->eval.longest) : 0;
}

rumor_extent rumor_data_train_extent(const rumor_data *data, uint64_t random_seed,
                                     uint64_t position) {
    const rumor_chat_set *train = &rumor_corpus_chats(data->corpus)->train;
    uint64_t pass_key = rumor_mix(random_seed) + position / train->count;
    return rumor_chat_set_extent(train,
                                 rumor_permute(pass_key, train->count, position % train->count));
}

typedef struct {
    const rumor_subset *subset;
    bool shuffled;
    uint64_t random_seed, position;
    const uint32_t *indices; /* Optional: the whole order. */
} sample_order;

static size_t sample_in_order(const void *context, size_t index) {
    const sample_order *order = context;
    uint64_t count = order->subset->count, position = order->position + index;
    if (order->shuffled)
        position = rumor_permute(rumor_mix(order->random_seed) + position / count, count,
                                 position % count);
    return order->subset->samples[order->indices ? order->indices[index] : position];
}

static void take_rows(const rumor_data *data, const rumor_selection *part,
                      const sample_order *order, size_t remaining, rumor_batch *batch) {
    const rumor_loader *loader = part->loader;
    if (loader->format->fetch)
        loader->format->fetch(loader,
                              &(rumor_fetch){sample_in_order, order, batch->count, remaining});
    for (size_t i = 0; i < batch->count; i++)
        take(data, part, sample_in_order(order, i), batch, i);
}

void rumor_data_train_batch(const rumor_data *data, uint64_t random_seed, uint64_t position,
                            rumor_batch *batch) {
    if (!data->corpus) {
        const rumor_selection *part = train_part(data);
        take_rows(data, part,
                  &(sample_order){train_samples(data), true, random_seed, position, NULL}, SIZE_MAX,
                  batch);
        return;
    }
    uint64_t count = rumor_data_train_count(data);
    for (size_t i = 0; i < batch->count; i++, position++) {
        uint64_t pass_key = rumor_mix(random_seed) + position / count;
        uint64_t index = rumor_permute(pass_key, count, position % count);
        rumor_corpus_take_train(data->corpus, pass_key, index, batch, i);
    }
}

void rumor_data_train_rows(const rumor_data *data, const uint32_t *indices, rumor_batch *batch) {
    const rumor_selection *part = train_part(data);
    take_rows(data, part, &(sample_order){.subset = &part->train, .indices = indices}, 0, batch);
}

bool rumor_data_hold_out_by_lot(rumor_data *data, bool (*toss)(void *context, double chance),
                                void *context) {
    if (data->corpus || purpose_of(data, 0) != RUMOR_FOR_BOTH || data->config.shard_count > 1)
        return false;
    rumor_selection *part = &data->parts[0];
    const rumor_loader *loader = part->loader;
    do {
        part->train.count = part->eval.count = 0;
        for (size_t i = 0; i < part->count; i++) {
            rumor_subset *subset =
                toss(context, 1.0 / RUMOR_HOLD_OUT_ONE_IN) ? &part->eval : &part->train;
            if (!loader->format->is_readable || loader->format->is_readable(loader, i))
                subset->samples[subset->count++] = (uint32_t)i;
        }
    } while (!part->train.count);
    summarise(data);
    return true;
}

void rumor_data_eval_batch(const rumor_data *data, size_t first, rumor_batch *batch) {
    assert(first + batch->count <= rumor_data_eval_count(data));
    if (!data->corpus) {
        const rumor_selection *part = eval_part(data);
        take_rows(data, part, &(sample_order){.subset = eval_samples(data), .position = first},
                  eval_samples(data)->count - first - batch->count, batch);
        return;
    }
    for (size_t i = 0; i < batch->count; i++)
        rumor_corpus_take_eval(data->corpus, first + i, batch, i);
}
