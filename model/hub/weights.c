#include "model/hub/weights.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/util.h"

static const char head_name[] = "lm_head.weight";

typedef struct {
    void *bytes;
    size_t size;
    rumor_safetensors *tensors;
} shard;

struct rumor_hub_weights {
    size_t count;
    shard shards[RUMOR_HUB_MOST_FILES];
    bool head_was_loaded;
    const char *embedding_name;
    rumor_tensor found;
};

static rumor_status map_shard(const char *path, shard *out, rumor_error *err) {
    struct stat info = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool is_open = file >= 0 && fstat(file, &info) == 0;
    size_t size = (size_t)info.st_size;
    void *bytes = is_open && size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
    int cause = !is_open || bytes == MAP_FAILED ? errno : 0;
    if (file >= 0)
        close(file);
    if (cause)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s", strerror(cause));
    *out = (shard){.bytes = bytes, .size = size};
    return rumor_safetensors_parse(bytes, size, &out->tensors, err);
}

static rumor_status map_shards(rumor_hub_weights *weights, const char *dir,
                               const rumor_hub_files *files, rumor_error *err) {
    for (size_t i = 0; i < files->count; i++) {
        char path[PATH_MAX];
        if (!rumor_path_ends_with(files->names[i], ".safetensors"))
            continue;
        RUMOR_TRY(rumor_path_join(dir, files->names[i], path, err));
        if (map_shard(path, &weights->shards[weights->count++], err) != RUMOR_OK)
            return rumor_wrap(err, "%s", path);
    }
    return weights->count ? RUMOR_OK : rumor_fail(err, RUMOR_BAD_INPUT, "%s has no weights", dir);
}

rumor_status rumor_hub_weights_open(const char *dir, const rumor_hub_files *files,
                                    rumor_hub_weights **out, rumor_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    rumor_status status = map_shards(*out, dir, files, err);
    if (status != RUMOR_OK) {
        rumor_hub_weights_close(*out);
        *out = NULL;
    }
    return status;
}

void rumor_hub_weights_close(rumor_hub_weights *weights) {
    for (size_t i = 0; weights && i < weights->count; i++) {
        rumor_safetensors_free(weights->shards[i].tensors);
        if (weights->shards[i].bytes)
            munmap(weights->shards[i].bytes, weights->shards[i].size);
    }
    free(weights);
}

/* The pages come back from the file if they are touched again, so no pointer goes stale. */
static void give_pages_back(const rumor_hub_weights *weights) {
    for (size_t i = 0; i < weights->count; i++)
        madvise(weights->shards[i].bytes, weights->shards[i].size, MADV_DONTNEED);
}

const rumor_tensor *rumor_hub_weights_at(rumor_hub_weights *weights, size_t index) {
    give_pages_back(weights);
    for (size_t i = 0, count; i < weights->count; i++, index -= count) {
        const rumor_tensor *tensors = rumor_safetensors_tensors(weights->shards[i].tensors, &count);
        if (index < count)
            return &tensors[index];
    }
    return NULL;
}

const char *rumor_hub_weights_metadata(const rumor_hub_weights *weights, const char *key) {
    return rumor_safetensors_metadata(weights->shards[0].tensors, key);
}

static const rumor_tensor *find_exactly(const rumor_hub_weights *weights, const char *name) {
    const rumor_tensor *tensor = NULL;
    for (size_t i = 0; !tensor && i < weights->count; i++)
        tensor = rumor_safetensors_find(weights->shards[i].tensors, name);
    return tensor;
}

/* A model that was saved without its head lacks the first part of each name. */
static const rumor_tensor *find_by_either_name(const rumor_hub_weights *weights, const char *name) {
    const rumor_tensor *tensor = find_exactly(weights, name);
    const char *dot = strchr(name, '.');
    return tensor || !dot ? tensor : find_exactly(weights, dot + 1);
}

const rumor_tensor *rumor_hub_weights_find(void *context, const char *name) {
    static const char *const embeddings[] = {"transformer.wte.weight", "model.embed_tokens.weight"};
    rumor_hub_weights *weights = context;
    give_pages_back(weights);
    const rumor_tensor *tensor = find_by_either_name(weights, name);
    weights->head_was_loaded |= !strcmp(name, head_name);
    for (size_t i = 0; i < RUMOR_COUNT(embeddings); i++) {
        if (strcmp(name, embeddings[i]) != 0)
            continue;
        weights->embedding_name = embeddings[i];
        if (!tensor) /* Of two tied tensors, some writers keep this one. */
            tensor = find_exactly(weights, head_name);
    }
    if (!tensor)
        return NULL;
    weights->found = *tensor;
    weights->found.is_mapped = true;
    return &weights->found;
}

bool rumor_hub_weights_are_bf16(const rumor_hub_weights *weights) {
    bool all = true;
    for (size_t i = 0, count; i < weights->count; i++) {
        const rumor_tensor *tensors = rumor_safetensors_tensors(weights->shards[i].tensors, &count);
        for (size_t j = 0; j < count; j++)
            all &= tensors[j].rank != 2 || tensors[j].dtype == RUMOR_DTYPE_BF16;
    }
    return all;
}

static bool are_equal(const rumor_hub_weights *weights, const rumor_tensor *a,
                      const rumor_tensor *b) {
    enum { PIECE = 16 << 20 };
    bool equal = a->bytes == b->bytes;
    for (size_t at = 0; equal && a != b && at < a->bytes; at += PIECE) {
        equal = !memcmp((const char *)a->data + at, (const char *)b->data + at,
                        rumor_min(PIECE, a->bytes - at));
        give_pages_back(weights);
    }
    return equal;
}

rumor_status rumor_hub_weights_load(rumor_hub_weights *weights, rumor_learner *learner,
                                    rumor_error *err) {
    RUMOR_TRY(rumor_learner_load_base(learner, rumor_hub_weights_find, weights, err));
    give_pages_back(weights);
    const rumor_tensor *head = find_exactly(weights, head_name);
    if (!head || !weights->embedding_name)
        return RUMOR_OK;
    const rumor_tensor *embedding = find_by_either_name(weights, weights->embedding_name);
    if (weights->head_was_loaded && !embedding)
        return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s is missing", weights->embedding_name);
    if (!weights->head_was_loaded && embedding && !are_equal(weights, head, embedding))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s differs from %s, but config.json has them tied; set "
                          "tie_word_embeddings to false",
                          head_name, weights->embedding_name);
    return RUMOR_OK;
}
