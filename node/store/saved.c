#include "node/store/saved.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "node/system/files.h"

#define LARGEST_FILE ((size_t)1 << 38)
static const char cluster_tensor[] = "rumor.cluster";

/* Each is a metadata entry of its own, in decimal. */
static const struct {
    const char *key;
    size_t offset;
} standing_fields[] = {
    {"step", offsetof(rumor_standing, step)},
    {"samples", offsetof(rumor_standing, samples)},
    {"cluster_samples", offsetof(rumor_standing, cluster_samples)},
    {"data_seed", offsetof(rumor_standing, cursor.random_seed)},
    {"data_position", offsetof(rumor_standing, cursor.position)},
    {"data_digest", offsetof(rumor_standing, data_digest)},
    {"site", offsetof(rumor_standing, site)},
    {"budget", offsetof(rumor_standing, budget)},
    {"members", offsetof(rumor_standing, members)},
    {"finished", offsetof(rumor_standing, finished)},
    {"place", offsetof(rumor_standing, place)},
    {"unserved", offsetof(rumor_standing, unserved)},
    {"keeps_last", offsetof(rumor_standing, keeps_last)},
    {"wait_for", offsetof(rumor_standing, wait_for)},
    {"dp_epsilon_millionths", offsetof(rumor_standing, dp_epsilon)},
    {"dp_spent_millionths", offsetof(rumor_standing, dp_spent)},
};

uint64_t rumor_millionths(double value) {
    return (uint64_t)ceil(value * 1e6);
}

static size_t count_fields(uint64_t format) {
    enum { FORMAT_1_FIELDS = 10, FORMAT_2_FIELDS = 14 };
    return format == 1   ? FORMAT_1_FIELDS
           : format == 2 ? FORMAT_2_FIELDS
                         : RUMOR_COUNT(standing_fields);
}

static uint64_t *standing_field(rumor_standing *standing, size_t index) {
    return (uint64_t *)((char *)standing + standing_fields[index].offset);
}

static rumor_hash finish_hash(crypto_generichash_state *state) {
    unsigned char bytes[crypto_generichash_BYTES];
    crypto_generichash_final(state, bytes, sizeof bytes);
    rumor_hash hash;
    sodium_bin2hex(hash.text, sizeof hash.text, bytes, sizeof bytes);
    return hash;
}

rumor_hash rumor_model_hash(const rumor_snapshot *weights) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES);
    for (size_t i = 0; i < weights->count; i++)
        crypto_generichash_update(&state, weights->tensors[i].data, weights->tensors[i].bytes);
    return finish_hash(&state);
}

static rumor_hash checksum(uint64_t format, const char *job, rumor_standing standing,
                           const rumor_tensor *tensors, size_t count) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES);
    crypto_generichash_update(&state, (const void *)job, strlen(job) + 1);
    for (size_t i = 0; i < count_fields(format); i++)
        crypto_generichash_update(&state, (const void *)standing_field(&standing, i),
                                  sizeof(uint64_t));
    for (const rumor_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        crypto_generichash_update(&state, (const void *)tensor->name, strlen(tensor->name) + 1);
        crypto_generichash_update(&state, &(unsigned char){(unsigned char)tensor->dtype}, 1);
        for (size_t i = 0; i < tensor->rank; i++)
            crypto_generichash_update(&state, (const void *)&(uint64_t){tensor->shape[i]},
                                      sizeof(uint64_t));
        crypto_generichash_update(&state, tensor->data, tensor->bytes);
    }
    return finish_hash(&state);
}

static bool set_number(json_t *metadata, const char *key, uint64_t value) {
    return json_object_set_new(metadata, key, json_sprintf("%" PRIu64, value)) == 0;
}

static json_t *common_metadata(unsigned format, const char *job) {
    return json_pack("{ss so ss}", "format", "pt", "rumor_format", json_sprintf("%u", format),
                     "job", job);
}

typedef struct {
    const rumor_snapshot *weights;
    const char *job;
} model_file;

static rumor_status write_model(FILE *file, const void *context, rumor_error *err) {
    const model_file *model = context;
    json_t *metadata = common_metadata(RUMOR_MODEL_FORMAT, model->job);
    if (!metadata)
        return rumor_out_of_memory(err);
    rumor_status status = rumor_safetensors_write(file, model->weights->tensors,
                                                  model->weights->count, metadata, err);
    json_decref(metadata);
    return status;
}

rumor_status rumor_model_write(const char *path, const rumor_snapshot *weights, const char *job,
                               rumor_error *err) {
    return rumor_file_replace(path, NULL, 0666, write_model, &(model_file){weights, job}, err);
}

rumor_status rumor_checkpoint_write(FILE *file, const rumor_checkpoint *checkpoint,
                                    const rumor_snapshot *state, rumor_error *err) {
    size_t count = state->count + 1;
    rumor_tensor *tensors = malloc(count * sizeof *tensors);
    if (!tensors)
        return rumor_out_of_memory(err);
    memcpy(tensors, state->tensors, state->count * sizeof *tensors);
    rumor_span cluster = checkpoint->cluster;
    tensors[state->count] = (rumor_tensor){cluster_tensor, RUMOR_DTYPE_U8, .rank = 1,
                                           {cluster.size}, cluster.data,   .bytes = cluster.size};

    rumor_standing standing = checkpoint->standing;
    unsigned format = standing.dp_epsilon ? RUMOR_CHECKPOINT_FORMAT : RUMOR_CHECKPOINT_FORMAT - 1;
    rumor_hash sum = checksum(format, checkpoint->job, standing, tensors, count);
    json_t *metadata = common_metadata(format, checkpoint->job);
    bool whole = json_object_set_new(metadata, "checksum", json_string(sum.text)) == 0;
    for (size_t i = 0; i < count_fields(format); i++)
        whole &= set_number(metadata, standing_fields[i].key, *standing_field(&standing, i));
    rumor_status status = whole ? rumor_safetensors_write(file, tensors, count, metadata, err)
                                : rumor_out_of_memory(err);
    json_decref(metadata);
    free(tensors);
    return status;
}

static rumor_status get_number(const rumor_saved *saved, const char *key, uint64_t *out,
                               rumor_error *err) {
    const char *text = rumor_safetensors_metadata(saved->tensors, key);
    if (!text || !*text || text[strspn(text, "0123456789")])
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "its metadata has no number '%s', as rumor's files do", key);
    errno = 0;
    *out = strtoull(text, NULL, 10);
    return errno ? rumor_fail(err, RUMOR_BAD_INPUT, "its '%s' is out of range", key) : RUMOR_OK;
}

/* A checkpoint can be read as a model too. */
static rumor_status parse_model(rumor_span bytes, rumor_saved *out, rumor_error *err) {
    RUMOR_TRY(rumor_safetensors_parse(bytes.data, bytes.size, &out->tensors, err));
    RUMOR_TRY(get_number(out, "rumor_format", &out->format, err));
    if (!out->format || out->format > RUMOR_CHECKPOINT_FORMAT)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "it has format %" PRIu64 ", and this rumor reads formats 1 to %d",
                          out->format, RUMOR_CHECKPOINT_FORMAT);
    const char *job = rumor_safetensors_metadata(out->tensors, "job");
    return rumor_job_parse(rumor_span_of(job ? job : ""), &out->job, err);
}

rumor_status rumor_checkpoint_parse(rumor_span bytes, rumor_saved *out, rumor_error *err) {
    rumor_checkpoint *checkpoint = &out->checkpoint;
    RUMOR_TRY(parse_model(bytes, out, err));
    for (size_t i = 0; i < count_fields(out->format); i++)
        RUMOR_TRY(
            get_number(out, standing_fields[i].key, standing_field(&checkpoint->standing, i), err));
    size_t count;
    const rumor_tensor *tensors = rumor_safetensors_tensors(out->tensors, &count);
    const rumor_tensor *cluster = rumor_safetensors_find(out->tensors, cluster_tensor);
    const char *sum = rumor_safetensors_metadata(out->tensors, "checksum");
    if (!cluster || !sum ||
        strcmp(sum,
               checksum(out->format, out->job.text, checkpoint->standing, tensors, count).text) !=
            0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its checksum does not match");
    if (out->format == 1) /* There a site is always named after its place and its present data. */
        checkpoint->standing.place = checkpoint->standing.site ^ checkpoint->standing.data_digest;
    checkpoint->job = out->job.text;
    checkpoint->cluster = (rumor_span){cluster->data, cluster->bytes};
    return RUMOR_OK;
}

static rumor_status read_file(const char *path,
                              rumor_status (*parse)(rumor_span, rumor_saved *, rumor_error *),
                              rumor_saved *out, rumor_error *err) {
    size_t size;
    *out = (rumor_saved){0};
    RUMOR_TRY(rumor_file_read(path, LARGEST_FILE, &out->bytes, &size, err));
    return parse((rumor_span){out->bytes, size}, out, err) == RUMOR_OK
               ? RUMOR_OK
               : rumor_wrap(err, "%s", path);
}

rumor_status rumor_model_read(const char *path, rumor_saved *out, rumor_error *err) {
    return read_file(path, parse_model, out, err);
}

rumor_status rumor_checkpoint_read(const char *path, rumor_saved *out, rumor_error *err) {
    return read_file(path, rumor_checkpoint_parse, out, err);
}

void rumor_saved_drop_tensors(rumor_saved *saved) {
    rumor_safetensors_free(saved->tensors);
    free(saved->bytes);
    *saved = (rumor_saved){.job = saved->job};
}

void rumor_saved_free(rumor_saved *saved) {
    rumor_saved_drop_tensors(saved);
    rumor_job_free(&saved->job);
}
