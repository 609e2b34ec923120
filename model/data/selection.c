#include "model/data/selection.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"
#include "model/data/common/shard.h"
#include "model/data/labels.h"

enum { MOST_DIGESTED_BYTES = 1 << 26 }; /* A mapped array may take hours to read in full. */

static void release_arrays(rumor_selection *s) {
    free(s->rows);
    free(s->classes);
    free(s->targets);
    free(s->train.samples);
    free(s->eval.samples);
    *s = (rumor_selection){.loader = s->loader};
}

static rumor_baseline mean_baseline(const rumor_selection *selection, const rumor_schema *job) {
    const rumor_subset *eval = &selection->eval;
    double mean = 0, variance = 0;
    for (size_t i = 0; i < eval->count; i++)
        mean += selection->targets[eval->samples[i]];
    mean /= (double)eval->count;
    for (size_t i = 0; i < eval->count; i++)
        variance += pow(selection->targets[eval->samples[i]] - mean, 2) / (double)eval->count;
    return (rumor_baseline){variance, NAN, sqrt(variance) * job->target.scale};
}

rumor_baseline rumor_selection_baseline(const rumor_selection *selection, const rumor_schema *job) {
    if (job->classes.count == 0)
        return mean_baseline(selection, job);
    size_t counts[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < selection->eval.count; i++)
        counts[selection->classes[selection->eval.samples[i]]]++;
    rumor_baseline baseline = {.rmse = NAN};
    for (size_t i = 0; i < job->classes.count; i++) {
        double share = (double)counts[i] / (double)selection->eval.count;
        baseline.loss -= counts[i] ? share * log(share) : 0;
        baseline.accuracy = fmax(baseline.accuracy, share);
    }
    return baseline;
}

void rumor_selection_free(rumor_selection *selection) {
    rumor_loader_close(selection->loader); /* First, because its threads may be reading the rows. */
    selection->loader = NULL;
    release_arrays(selection);
}

/* The number by which a split deals out each row. An unknown class is refused later. */
static void number_classes(rumor_loader *loader, const rumor_schema *job, uint8_t *numbers) {
    for (size_t row = 0; row < loader->rows; row++) {
        rumor_label label = loader->format->label(loader, row);
        int number = loader->format->streamed
                         ? (int)label.number
                         : rumor_classes_find(&job->classes, rumor_label_name(label).text);
        numbers[row] = (uint8_t)(number < 0 ? 0 : number);
    }
}

static void keep(rumor_selection *s, size_t row, rumor_subset *subset) {
    subset->samples[subset->count++] = (uint32_t)s->count;
    s->rows[s->count++] = (uint32_t)row;
}

static int ascending(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Groups whose hashes are below `*limit` are held out: enough for `wanted` rows, but not most rows.
 * So sites that share a group mostly agree on it. */
static rumor_status limit_groups(const rumor_loader *loader, size_t wanted, uint64_t *limit,
                                 rumor_warnings *warnings, rumor_error *err) {
    uint64_t *hashes = calloc(loader->rows, sizeof *hashes);
    if (!hashes)
        return rumor_out_of_memory(err);
    for (size_t row = 0; row < loader->rows; row++)
        hashes[row] = loader->format->group(loader, row);
    qsort(hashes, loader->rows, sizeof *hashes, ascending);
    uint64_t last = hashes[wanted - 1];
    *limit = last + (last != hashes[loader->rows / 2]);
    if (hashes[0] >= *limit)
        rumor_warn(warnings,
                   "%s: most rows are of one group, and none is held out; give --eval-data, or "
                   "another --group",
                   loader->path);
    free(hashes);
    return RUMOR_OK;
}

/* Until the samples are labelled, `classes` lends its room to the numbers of all rows. */
static rumor_status deal_rows(rumor_selection *s, rumor_purpose purpose,
                              const rumor_data_config *config, const rumor_schema *job,
                              rumor_warnings *warnings, rumor_error *err) {
    rumor_loader *loader = s->loader;
    size_t tenth = rumor_min(loader->rows / RUMOR_HOLD_OUT_ONE_IN, RUMOR_MOST_HELD_OUT);
    size_t held_out = purpose == RUMOR_FOR_EVAL   ? loader->rows
                      : purpose == RUMOR_FOR_BOTH ? tenth
                                                  : 0;
    if (purpose != RUMOR_FOR_EVAL && config->split != RUMOR_SPLIT_IID)
        number_classes(loader, job, s->classes);
    uint64_t group_limit = 0;
    if (loader->is_grouped && held_out > 0) {
        RUMOR_TRY(limit_groups(loader, held_out, &group_limit, warnings, err));
        held_out = 0;
    }
    rumor_shard shard;
    rumor_shard_plan(&shard, config, s->classes, loader->rows, held_out);

    size_t unlabelled = 0;
    for (size_t row = 0; row < loader->rows; row++) {
        rumor_row_use use = rumor_shard_use(&shard, row, s->classes[row]);
        if (group_limit && loader->format->group(loader, row) < group_limit)
            use = RUMOR_ROW_EVAL;
        if (use == RUMOR_ROW_SKIP)
            continue;
        if (!config->unlabelled && rumor_label_is_missing(loader->format->label(loader, row)))
            unlabelled++;
        else
            keep(s, row, use == RUMOR_ROW_TRAIN ? &s->train : &s->eval);
    }
    memset(s->classes, 0, loader->rows);
    if (unlabelled > 0)
        rumor_warn(warnings, "%s: left out %zu sample%s without a label", loader->path, unlabelled,
                   rumor_plural(unlabelled));
    return RUMOR_OK;
}

rumor_status rumor_selection_choose(rumor_selection *selection, rumor_purpose purpose,
                                    const rumor_data_config *config, const rumor_schema *job,
                                    rumor_warnings *warnings, rumor_error *err) {
    rumor_selection *s = selection;
    size_t rows = s->loader->rows;
    if (config->split != RUMOR_SPLIT_IID && config->shard_count > 1 && job->classes.count == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "this --split goes by class, but the job predicts a number; use iid");
    release_arrays(s);
    /* Room for every row costs little: pages that stay untouched take no memory. */
    s->rows = calloc(rows, sizeof *s->rows);
    s->classes = calloc(rows, sizeof *s->classes);
    s->targets = calloc(rows, sizeof *s->targets);
    s->train.samples = calloc(rows, sizeof *s->train.samples);
    s->eval.samples = calloc(rows, sizeof *s->eval.samples);
    if (!s->rows || !s->classes || !s->targets || !s->train.samples || !s->eval.samples)
        return rumor_out_of_memory(err);
    RUMOR_TRY(deal_rows(s, purpose, config, job, warnings, err));

    if ((purpose == RUMOR_FOR_EVAL ? s->eval.count : s->train.count) > 0)
        return RUMOR_OK;
    if (purpose == RUMOR_FOR_EVAL || config->shard_count <= 1)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no row has a label", s->loader->path);
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s: shard %u/%u is empty; use fewer shards or another --split",
                      s->loader->path, config->shard_index, config->shard_count);
}

static rumor_status refuse_class(const char *name, const rumor_data_config *config,
                                 const rumor_schema *job, rumor_error *err) {
    rumor_phrase classes = rumor_classes_phrase(&job->classes);
    if (config->classes)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the data has class %s, which --classes %s leaves out", name,
                          classes.text);
    return rumor_fail(err, RUMOR_REFUSED,
                      "the data has class %s, but the job's classes are %s; found the job with "
                      "--classes naming every site's classes",
                      name, classes.text);
}

/* Among many samples, a class with just one is likely a slip of the hand. */
static void warn_of_lone_classes(const rumor_selection *s, const rumor_classes *classes,
                                 rumor_warnings *warnings) {
    enum { MANY_PER_CLASS = 10 };
    size_t counts[RUMOR_MAX_CLASSES] = {0};
    for (size_t i = 0; i < s->count; i++)
        counts[s->classes[i]]++;
    for (size_t i = 0; i < classes->count; i++)
        if (counts[i] == 1 && s->count >= MANY_PER_CLASS * classes->count)
            rumor_warn(warnings, "%s: class '%s' has only one sample; is it misspelt?",
                       s->loader->path, classes->names[i]);
}

static rumor_status find_classes(rumor_selection *s, const rumor_data_config *config,
                                 const rumor_schema *job, rumor_warnings *warnings,
                                 rumor_error *err) {
    bool warned = false;
    for (size_t i = 0; i < s->count; i++) {
        rumor_phrase name = rumor_label_name(s->loader->format->label(s->loader, s->rows[i]));
        int found = rumor_classes_find(&job->classes, name.text);
        if (found < 0) {
            refuse_class(name.text, config, job, err);
            return rumor_loader_blame(s->loader, s->rows[i], err);
        }
        s->classes[i] = (uint8_t)found;
        if (!warned && strcmp(name.text, job->classes.names[found]) != 0) {
            rumor_warn(warnings,
                       "%s: '%s' counts as class '%s'; letter case makes no difference, unless the "
                       "job is founded with --case-sensitive",
                       s->loader->path, name.text, job->classes.names[found]);
            warned = true;
        }
    }
    if (s->train.count > 0 && config->shard_count <= 1)
        warn_of_lone_classes(s, &job->classes, warnings);
    return RUMOR_OK;
}

/* Whole numbers that each recur may as well name classes. */
static void warn_of_numbered_classes(const rumor_selection *s, rumor_warnings *warnings) {
    enum { ROWS_PER_CLASS = 3 };
    float values[RUMOR_MAX_CLASSES];
    size_t count = 0;
    for (size_t i = 0; i < s->count; i++) {
        size_t place = 0;
        while (place < count && values[place] != s->targets[i])
            place++;
        if (place == RUMOR_MAX_CLASSES)
            return;
        values[place] = s->targets[i];
        count += place == count;
    }
    if (s->count >= ROWS_PER_CLASS * count)
        rumor_warn(warnings,
                   "%s: the label has %zu whole numbers that recur, and is predicted as an amount; "
                   "found the job with --task classification if they name classes, or give --task "
                   "regression",
                   s->loader->path, count);
}

static rumor_status scale_targets(rumor_selection *s, const rumor_data_config *config,
                                  const rumor_schema *job, rumor_warnings *warnings,
                                  rumor_error *err) {
    rumor_tally here = {0};
    for (size_t i = 0; i < s->count; i++) {
        rumor_label label = s->loader->format->label(s->loader, s->rows[i]);
        if (isnan(label.number)) {
            rumor_error_set(err, RUMOR_REFUSED, "the label is '%s', but the job predicts a number",
                            rumor_label_name(label).text);
            return rumor_loader_blame(s->loader, s->rows[i], err);
        }
        s->targets[i] = rumor_scale(job->target, label.number);
        rumor_tally_add(&here, label.number);
    }
    if (config->task == RUMOR_TASK_AUTO && s->train.count > 0 && !here.fractional)
        warn_of_numbered_classes(s, warnings);
    if (rumor_tally_is_far(&here, job->target))
        rumor_warn(warnings, "%s: the label averages %g here and %g in the job; same units?",
                   s->loader->path, here.mean, job->target.mean);
    return RUMOR_OK;
}

rumor_status rumor_selection_label(rumor_selection *selection, const rumor_data_config *config,
                                   const rumor_schema *job, rumor_warnings *warnings,
                                   rumor_error *err) {
    if (config->unlabelled)
        return RUMOR_OK;
    return job->classes.count > 0 ? find_classes(selection, config, job, warnings, err)
                                  : scale_targets(selection, config, job, warnings, err);
}

static void drop_unreadable(const rumor_loader *loader, rumor_subset *subset) {
    size_t kept = 0;
    for (size_t i = 0; i < subset->count; i++)
        if (loader->format->is_readable(loader, subset->samples[i]))
            subset->samples[kept++] = subset->samples[i];
    subset->count = kept;
}

rumor_status rumor_selection_load(rumor_selection *selection, rumor_warnings *warnings,
                                  rumor_error *err) {
    rumor_loader *loader = selection->loader;
    RUMOR_TRY(loader->format->load(loader, selection->rows, selection->count, warnings, err));
    if (!loader->format->is_readable)
        return RUMOR_OK;
    bool trains = selection->train.count > 0;
    drop_unreadable(loader, &selection->train);
    drop_unreadable(loader, &selection->eval);
    if (trains && selection->train.count == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no training sample can be read", loader->path);
    return RUMOR_OK;
}

void rumor_selection_compare(const rumor_selection *train, const rumor_selection *eval,
                             const rumor_schema *job, rumor_warnings *warnings) {
    bool unseen[RUMOR_MAX_CLASSES] = {0};
    size_t count = 0;
    for (size_t i = 0; job->classes.count > 0 && i < eval->count; i++) {
        count += !unseen[eval->classes[i]];
        unseen[eval->classes[i]] = true;
    }
    rumor_loader *loader = train->loader;
    for (size_t row = 0; count > 0 && row < loader->rows; row++) {
        rumor_label label = loader->format->label(loader, row);
        int found = rumor_classes_find(&job->classes, rumor_label_name(label).text);
        if (found >= 0 && unseen[found]) {
            unseen[found] = false;
            count--;
        }
    }
    char names[200] = "";
    for (size_t i = 0; i < job->classes.count; i++)
        if (unseen[i])
            rumor_text_append(names, sizeof names, "%s'%s'", *names ? ", " : "",
                              job->classes.names[i]);
    if (count > 0)
        rumor_warn(warnings,
                   "the evaluation samples have the class%s %s, which no training sample here has; "
                   "unless another site does, they will all be scored as wrong; compare %s with %s",
                   count == 1 ? "" : "es", names, eval->loader->path, loader->path);
}

typedef struct {
    const uint32_t *samples;
    size_t step;
} spaced_samples;

static size_t spaced_sample(const void *context, size_t index) {
    const spaced_samples *spaced = context;
    return spaced->samples[index * spaced->step];
}

static uint64_t absorb(uint64_t digest, const void *start, size_t size) {
    const uint8_t *bytes = start;
    uint64_t word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        digest = rumor_mix(digest ^ word);
    }
    for (size_t i = 0; i < size; i++)
        digest = rumor_mix(digest ^ bytes[i]);
    return digest;
}

rumor_status rumor_selection_digest(const rumor_selection *selection, const rumor_schema *job,
                                    uint64_t *out, rumor_error *err) {
    const rumor_loader *loader = selection->loader;
    const rumor_subset *train = &selection->train;
    size_t features = rumor_shape_features(&job->shape);
    float *values = calloc(features, sizeof *values);
    if (!values)
        return rumor_out_of_memory(err);
    bool pixels = job->input == RUMOR_INPUT_PIXELS;
    size_t bytes = pixels ? features : features * sizeof *values;
    size_t every = train->count * bytes / MOST_DIGESTED_BYTES + 1;
    uint64_t digest = rumor_mix(train->count);
    for (size_t i = 0; i < train->count; i += every) {
        size_t sample = train->samples[i];
        if (loader->format->fetch)
            loader->format->fetch(
                loader, &(rumor_fetch){.sample = spaced_sample,
                                       .context = &(spaced_samples){train->samples + i, every},
                                       .count = 1,
                                       .remaining = (train->count - 1 - i) / every});
        if (!pixels)
            loader->format->values(loader, sample, values);
        digest = absorb(
            digest, pixels ? (const void *)loader->format->pixels(loader, sample) : values, bytes);
        digest = absorb(digest, &selection->classes[sample], sizeof *selection->classes);
        digest = absorb(digest, &selection->targets[sample], sizeof *selection->targets);
    }
    free(values);
    *out = digest;
    return RUMOR_OK;
}
