#include "model/hub/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/util.h"
#include "model/hub/resnet.h"

#define BAD(...) rumor_fail(err, RUMOR_BAD_INPUT, __VA_ARGS__)

enum { LARGEST_JSON = 4 << 20 };

static const char single_file[] = "model.safetensors";
static const char index_file[] = "model.safetensors.index.json";

static const struct {
    const char *name;
    rumor_hub_role role;
} small_files[] = {
    {RUMOR_HUB_CONFIG, RUMOR_HUB_DEFINITION},       {RUMOR_HUB_TOKENIZER, RUMOR_HUB_DEFINITION},
    {RUMOR_HUB_GENERATION_CONFIG, RUMOR_HUB_EXTRA}, {RUMOR_HUB_TOKENIZER_CONFIG, RUMOR_HUB_EXTRA},
    {RUMOR_HUB_SPECIAL_TOKENS, RUMOR_HUB_EXTRA},    {RUMOR_HUB_CHAT_TEMPLATE, RUMOR_HUB_EXTRA},
};

rumor_hub_role rumor_hub_role_of(const char *name) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    for (size_t i = 0; i < RUMOR_COUNT(small_files); i++)
        if (!strcmp(name, small_files[i].name))
            return small_files[i].role;
    if (!strcmp(name, RUMOR_HUB_PREPROCESSOR))
        return RUMOR_HUB_DEFINITION;
    size_t length = strspn(name, plain);
    if (name[length] || length >= RUMOR_HUB_NAME_SIZE || *name == '.' || *name == '-')
        return RUMOR_HUB_FOREIGN;
    return rumor_path_ends_with(name, ".safetensors") || !strcmp(name, index_file)
               ? RUMOR_HUB_WEIGHTS
               : RUMOR_HUB_FOREIGN;
}

uint64_t rumor_hub_largest_file(rumor_hub_role role) {
    return UINT64_C(1) << (role == RUMOR_HUB_WEIGHTS ? 36 : 26);
}

int rumor_hub_find(const rumor_hub_files *files, const char *name) {
    for (size_t i = 0; i < files->count; i++)
        if (!strcmp(files->names[i], name))
            return (int)i;
    return -1;
}

rumor_status rumor_hub_add(rumor_hub_files *files, const char *name, rumor_error *err) {
    if (rumor_hub_role_of(name) == RUMOR_HUB_FOREIGN)
        return BAD("'%.100s' is not the name of a model's file", name);
    if (rumor_hub_find(files, name) >= 0)
        return RUMOR_OK;
    if (files->count == RUMOR_HUB_MOST_FILES)
        return BAD("a model may have at most %d files", RUMOR_HUB_MOST_FILES);
    snprintf(files->names[files->count++], RUMOR_HUB_NAME_SIZE, "%s", name);
    return RUMOR_OK;
}

/* A link that leads nowhere counts, so that its error can say so. */
static bool has(const char *dir, const char *name) {
    char path[PATH_MAX];
    struct stat info;
    return rumor_path_join(dir, name, path, &(rumor_error){0}) == RUMOR_OK && !lstat(path, &info);
}

/* Opens a regular file of at most `most` bytes, past any byte-order mark. */
static rumor_status open_file(const char *dir, const char *name, uint64_t most, FILE **out,
                              rumor_error *err) {
    static const char pointer[] = "version https://git-lfs";
    char path[PATH_MAX], start[sizeof pointer] = "";
    struct stat info;
    RUMOR_TRY(rumor_path_join(dir, name, path, err));
    if (stat(path, &info)) {
        const char *cause = strerror(errno);
        return has(dir, name) ? BAD("%s is a link that leads nowhere; `cp -rL` copies a folder out "
                                    "of Hugging Face's cache",
                                    path)
                              : BAD("%s: %s", path, cause);
    }
    if (!S_ISREG(info.st_mode))
        return BAD("%s is not a file", path);
    if ((uint64_t)info.st_size > most)
        return BAD("%s is larger than the limit of %" PRIu64 " bytes", path, most);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return BAD("%s: %s", path, strerror(errno));
    if (fread(start, 1, sizeof start - 1, file) && !strcmp(start, pointer)) {
        fclose(file);
        return BAD("%s is only a Git LFS pointer; `git lfs pull` in its folder gets the file",
                   path);
    }
    fseek(file, strncmp(start, "\xef\xbb\xbf", 3) ? 0 : 3, SEEK_SET);
    *out = file;
    return RUMOR_OK;
}

rumor_status rumor_hub_read_json(const char *dir, const char *name, json_t **out,
                                 rumor_error *err) {
    FILE *file;
    json_error_t problem;
    *out = NULL;
    RUMOR_TRY(open_file(dir, name, LARGEST_JSON, &file, err));
    /* transformers writes 10^30 there, for a length without a limit. */
    size_t flags = strcmp(name, RUMOR_HUB_TOKENIZER_CONFIG) ? 0 : JSON_DECODE_INT_AS_REAL;
    json_t *json = json_loadf(file, flags, &problem);
    fclose(file);
    if (!json)
        return BAD("%s/%s:%d: not JSON: %s", dir, name, problem.line, problem.text);
    if (!json_is_object(json)) {
        json_decref(json);
        return BAD("%s/%s: not a JSON object", dir, name);
    }
    *out = json;
    return RUMOR_OK;
}

static rumor_status explain_no_config(const char *dir, rumor_error *err) {
    struct stat info;
    if (stat(dir, &info) == 0 && !S_ISDIR(info.st_mode))
        return BAD("this is a file; give the folder that holds config.json and the weights");
    if (!rumor_path_is_folder(dir))
        return BAD("no such folder; rumor downloads nothing, so get a model from the Hugging Face "
                   "hub with `hf download NAME --local-dir DIR`, and give DIR");
    if (has(dir, "snapshots"))
        return BAD("this is a model's place in Hugging Face's cache; give a folder in %s/snapshots",
                   dir);
    if (has(dir, RUMOR_HUB_ADAPTER_CONFIG))
        return BAD("it holds adapters, not a whole model; PEFT's merge_and_unload() makes one");
    return BAD("it has no config.json, so it is not a Hugging Face model");
}

static rumor_status add_shards(json_t *index, rumor_hub_files *files, rumor_error *err) {
    json_t *map = json_object_get(index, "weight_map"), *file;
    if (!json_object_size(map))
        return BAD("it has no weight_map");
    size_t first = files->count;
    const char *tensor;
    json_object_foreach(map, tensor, file) {
        const char *name = json_string_value(file);
        if (!name || !rumor_path_ends_with(name, ".safetensors"))
            return BAD("it names no safetensors file for %.100s", tensor);
        RUMOR_TRY(rumor_hub_add(files, name, err));
    }
    qsort(files->names[first], files->count - first, RUMOR_HUB_NAME_SIZE,
          (int (*)(const void *, const void *))strcmp);
    return RUMOR_OK;
}

static rumor_status list_weights(const char *dir, rumor_hub_files *files, rumor_error *err) {
    if (has(dir, single_file))
        return rumor_hub_add(files, single_file, err);
    if (!has(dir, index_file))
        return has(dir, "pytorch_model.bin") || has(dir, "pytorch_model.bin.index.json")
                   ? BAD("its weights are a PyTorch pickle, and rumor reads only safetensors; load "
                         "the model in transformers, and save_pretrained() writes them")
                   : BAD("it has neither %s nor %s", single_file, index_file);
    json_t *index;
    RUMOR_TRY(rumor_hub_add(files, index_file, err));
    RUMOR_TRY(rumor_hub_read_json(dir, index_file, &index, err));
    rumor_status status = add_shards(index, files, err);
    json_decref(index);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", index_file);
}

/* A language model's folder may have the file too, where it means nothing to us. */
static bool needs_preprocessor(const char *dir) {
    json_t *config;
    bool needs =
        rumor_hub_read_json(dir, RUMOR_HUB_CONFIG, &config, &(rumor_error){0}) == RUMOR_OK &&
        rumor_hub_is_transformers_resnet(config);
    json_decref(config);
    return needs;
}

rumor_status rumor_hub_list(const char *dir, rumor_hub_files *out, rumor_error *err) {
    out->count = 0;
    if (!has(dir, RUMOR_HUB_CONFIG))
        return explain_no_config(dir, err);
    if (!has(dir, RUMOR_HUB_TOKENIZER) && (has(dir, "vocab.json") || has(dir, "tokenizer.model")))
        return BAD("its tokenizer is in an older format; load it with transformers' AutoTokenizer, "
                   "and save_pretrained() writes tokenizer.json");
    for (size_t i = 0; i < RUMOR_COUNT(small_files); i++)
        if (has(dir, small_files[i].name))
            RUMOR_TRY(rumor_hub_add(out, small_files[i].name, err));
    if (needs_preprocessor(dir)) {
        if (!has(dir, RUMOR_HUB_PREPROCESSOR))
            return BAD("it has no " RUMOR_HUB_PREPROCESSOR
                       "; the image processor's save_pretrained() writes one");
        RUMOR_TRY(rumor_hub_add(out, RUMOR_HUB_PREPROCESSOR, err));
    }
    RUMOR_TRY(list_weights(dir, out, err));
    for (size_t i = 0; i < out->count; i++) {
        FILE *file;
        const char *name = out->names[i];
        RUMOR_TRY(
            open_file(dir, name, rumor_hub_largest_file(rumor_hub_role_of(name)), &file, err));
        fclose(file);
    }
    return RUMOR_OK;
}
