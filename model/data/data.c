/* Implements model/data.h and model/data/batch.h. */
#include "model/data.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "model/data/batch.h"
#include "model/data/permutation.h"
#include "model/data/samples.h"

struct rumor_data {
    rumor_samples train, eval;
    /* Of whole files, so that the founder of one shard has the classes of all the others. */
    bool label_seen[RUMOR_LABEL_VALUES];
    rumor_schema schema; /* This site's own. */
    bool classes_given;
    bool bound;
    uint32_t class_of_label[RUMOR_LABEL_VALUES]; /* In the schema that the data is bound to. */
    uint64_t digest;
    char summary[512];
};

static rumor_phrase label_name(size_t label) {
    rumor_phrase name;
    snprintf(name.text, sizeof name.text, "%zu", label);
    return name;
}

/* Evaluates on the folder's test files if it has them, or else on its training files. */
static rumor_status load_eval(rumor_data *data, const rumor_folder *folder, rumor_error *err) {
    const rumor_file_pair *files = folder->test.found ? &folder->test : &folder->train;
    rumor_load load = {.eval = &data->eval, .label_seen = data->label_seen};
    RUMOR_TRY(rumor_samples_load(files, &load, err));
    if (data->train.count > 0 && !rumor_shape_equal(&data->eval.shape, &data->train.shape))
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s has %s images, but the training images are %s",
                          files->images, rumor_shape_phrase(&data->eval.shape).text,
                          rumor_shape_phrase(&data->train.shape).text);
    rumor_text_append(data->summary, sizeof data->summary, "%zu evaluation samples from %s",
                      data->eval.count, files->images);
    return RUMOR_OK;
}

static rumor_status load_train(rumor_data *data, const rumor_data_config *config,
                               const rumor_file_pair *files, bool hold_out, rumor_error *err) {
    if (!files->found)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: only test files; train-images-idx3-ubyte (or .gz) is missing",
                          config->path);
    rumor_load load = {.shard = config,
                       .hold_out = hold_out,
                       .train = &data->train,
                       .eval = &data->eval,
                       .label_seen = data->label_seen};
    RUMOR_TRY(rumor_samples_load(files, &load, err));
    if (data->train.count == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: shard %u/%u is empty; use fewer shards or another --split",
                          config->path, config->shard_index, config->shard_count);

    rumor_text_append(data->summary, sizeof data->summary, "%zu training samples of %s",
                      data->train.count, rumor_shape_phrase(&data->train.shape).text);
    if (config->shard_count > 1)
        rumor_text_append(data->summary, sizeof data->summary, " (shard %u/%u)",
                          config->shard_index, config->shard_count);
    rumor_text_append(data->summary, sizeof data->summary, ", ");
    return RUMOR_OK;
}

static rumor_status load_samples(rumor_data *data, const rumor_data_config *config,
                                 rumor_error *err) {
    rumor_folder folder;
    RUMOR_TRY(rumor_folder_scan(config->path, &folder, err));
    if (config->eval_only)
        return load_eval(data, &folder, err);
    rumor_folder eval_folder = folder;
    if (config->eval_path)
        RUMOR_TRY(rumor_folder_scan(config->eval_path, &eval_folder, err));

    bool hold_out = !config->eval_path && !folder.test.found;
    RUMOR_TRY(load_train(data, config, &folder.train, hold_out, err));
    if (!hold_out)
        return load_eval(data, &eval_folder, err);
    if (data->eval.count == 0)
        rumor_text_append(data->summary, sizeof data->summary, "too few to hold any out");
    else
        rumor_text_append(data->summary, sizeof data->summary,
                          "%zu held out for evaluation (1 in %d, at most %d)", data->eval.count,
                          RUMOR_HOLD_OUT_ONE_IN, RUMOR_MOST_HELD_OUT);
    return RUMOR_OK;
}

/* Matches the labels of the samples that are kept to `classes`, by name. Returns a label that has
 * no class, or -1. */
static int match_labels(const rumor_data *data, const rumor_classes *classes,
                        uint32_t class_of_label[RUMOR_LABEL_VALUES]) {
    bool kept[RUMOR_LABEL_VALUES] = {false};
    for (size_t i = 0; i < data->train.count; i++)
        kept[data->train.labels[i]] = true;
    for (size_t i = 0; i < data->eval.count; i++)
        kept[data->eval.labels[i]] = true;
    for (size_t label = 0; label < RUMOR_LABEL_VALUES; label++) {
        int index = kept[label] ? rumor_classes_find(classes, label_name(label).text) : 0;
        if (index < 0)
            return (int)label;
        class_of_label[label] = (uint32_t)index;
    }
    return -1;
}

static rumor_status take_classes_from_labels(rumor_data *data, rumor_error *err) {
    for (size_t label = 0; label < RUMOR_LABEL_VALUES; label++) {
        rumor_phrase name = label_name(label);
        if (data->label_seen[label])
            RUMOR_TRY(
                rumor_classes_append(&data->schema.classes, name.text, strlen(name.text), err));
    }
    return RUMOR_OK;
}

static rumor_status fill(rumor_data *data, const rumor_data_config *config, rumor_error *err) {
    rumor_classes *classes = &data->schema.classes;
    RUMOR_TRY(rumor_shard_check(config, err));
    data->classes_given = config->classes != NULL;
    if (data->classes_given && rumor_classes_parse(config->classes, classes, err) != RUMOR_OK)
        return rumor_wrap(err, "--classes");

    RUMOR_TRY(load_samples(data, config, err));
    rumor_text_clean(data->summary);
    data->schema.shape = config->eval_only ? data->eval.shape : data->train.shape;
    data->digest = rumor_samples_digest(&data->train);
    if (!data->classes_given)
        return take_classes_from_labels(data, err);

    int stray = match_labels(data, classes, data->class_of_label);
    if (stray >= 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s has class %d, which --classes %s leaves out; the classes of IDX "
                          "data are its label numbers",
                          config->path, stray, rumor_classes_phrase(classes).text);
    return RUMOR_OK;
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
    return status;
}

void rumor_data_close(rumor_data *data) {
    if (!data)
        return;
    rumor_samples_free(&data->train);
    rumor_samples_free(&data->eval);
    free(data);
}

json_t *rumor_data_schema(const rumor_data *data) {
    return rumor_schema_to_json(&data->schema);
}

rumor_status rumor_data_bind(rumor_data *data, const json_t *schema, rumor_error *err) {
    const rumor_schema *own = &data->schema;
    rumor_schema job;
    if (rumor_schema_from_json(schema, &job, err) != RUMOR_OK)
        return err->status = RUMOR_REFUSED;
    if (!rumor_shape_equal(&own->shape, &job.shape))
        return rumor_fail(err, RUMOR_REFUSED, "the data's shape is %s, but the job's is %s",
                          rumor_shape_phrase(&own->shape).text,
                          rumor_shape_phrase(&job.shape).text);
    if (data->classes_given && !rumor_classes_equal(&own->classes, &job.classes))
        return rumor_fail(err, RUMOR_REFUSED, "--classes is %s here, but %s in the job",
                          rumor_classes_phrase(&own->classes).text,
                          rumor_classes_phrase(&job.classes).text);

    uint32_t class_of_label[RUMOR_LABEL_VALUES];
    int stray = match_labels(data, &job.classes, class_of_label);
    if (stray >= 0)
        return rumor_fail(err, RUMOR_REFUSED,
                          "the data has class %d, but the job's classes are %s; found the job with "
                          "--classes naming every site's classes",
                          stray, rumor_classes_phrase(&job.classes).text);
    memcpy(data->class_of_label, class_of_label, sizeof class_of_label);
    data->bound = true;
    return RUMOR_OK;
}

const char *rumor_data_default_model(const rumor_data *data) {
    (void)data; /* All data is images. */
    return "mlp:256,128";
}

uint64_t rumor_data_train_count(const rumor_data *data) {
    return data->train.count;
}

uint64_t rumor_data_eval_count(const rumor_data *data) {
    return data->eval.count;
}

uint64_t rumor_data_digest(const rumor_data *data) {
    return data->digest;
}

const char *rumor_data_summary(const rumor_data *data) {
    return data->summary;
}

static void take(const rumor_data *data, const rumor_samples *set, size_t row, rumor_batch *batch,
                 size_t place) {
    assert(data->bound && row < set->count);
    batch->pixels[place] = set->pixels + row * rumor_shape_features(&set->shape);
    batch->classes[place] = data->class_of_label[set->labels[row]];
}

void rumor_data_train_batch(const rumor_data *data, uint64_t random_seed, uint64_t position,
                            rumor_batch *batch) {
    size_t rows = data->train.count;
    for (size_t i = 0; i < batch->count; i++, position++) {
        uint64_t pass_key = rumor_mix(random_seed) + position / rows;
        take(data, &data->train, rumor_permute(pass_key, rows, position % rows), batch, i);
    }
}

void rumor_data_eval_batch(const rumor_data *data, size_t first, rumor_batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        take(data, &data->eval, first + i, batch, i);
}
