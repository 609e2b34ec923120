#include "node/store/manifest.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "model/hub/chat.h"
#include "node/system/files.h"

typedef struct {
    char text[2 * RUMOR_FILE_HASH_BYTES + 1];
} hex;

static hex hex_of(const rumor_file_id *id) {
    hex hash;
    sodium_bin2hex(hash.text, sizeof hash.text, id->hash, sizeof id->hash);
    return hash;
}

static bool are_equal(const rumor_file_id *a, const rumor_file_id *b) {
    return a->size == b->size && !memcmp(a->hash, b->hash, sizeof a->hash);
}

static rumor_status keep_if_sound(rumor_status status, rumor_manifest **manifest) {
    if (status != RUMOR_OK) {
        free(*manifest);
        *manifest = NULL;
    }
    return status;
}

rumor_status rumor_manifest_make(const char *dir, const rumor_hub_files *files,
                                 rumor_manifest **out, rumor_error *err) {
    if (!(*out = calloc(1, sizeof **out)))
        return rumor_out_of_memory(err);
    (*out)->files = *files;
    rumor_status status = RUMOR_OK;
    for (size_t i = 0; status == RUMOR_OK && i < files->count; i++)
        status =
            rumor_file_identify(rumor_path_in(dir, files->names[i]).text, &(*out)->ids[i], err);
    return keep_if_sound(status, out);
}

static rumor_status add_entry(rumor_manifest *manifest, const json_t *entry, rumor_error *err) {
    const char *name = json_string_value(json_object_get(entry, "name"));
    const char *hash = json_string_value(json_object_get(entry, "hash"));
    json_int_t size = json_integer_value(json_object_get(entry, "size"));
    size_t index = manifest->files.count, length = 0;
    RUMOR_TRY(rumor_hub_add(&manifest->files, name ? name : "", err));
    if (manifest->files.count == index)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s is listed twice", name);
    rumor_file_id *id = &manifest->ids[index];
    id->size = (uint64_t)size;
    if (id->size > rumor_hub_largest_file(rumor_hub_role_of(manifest->files.names[index])) ||
        !hash || sodium_hex2bin(id->hash, sizeof id->hash, hash, strlen(hash), "", &length, NULL) ||
        length != sizeof id->hash)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s has an impossible size or hash", name);
    return RUMOR_OK;
}

static rumor_status add_entries(rumor_manifest *manifest, const json_t *json, rumor_error *err) {
    for (size_t i = 0; i < json_array_size(json); i++)
        RUMOR_TRY(add_entry(manifest, json_array_get(json, i), err));
    return rumor_hub_find(&manifest->files, RUMOR_HUB_CONFIG) >= 0
               ? RUMOR_OK
               : rumor_fail(err, RUMOR_BAD_INPUT, "it has no " RUMOR_HUB_CONFIG);
}

rumor_status rumor_manifest_from_json(const json_t *json, rumor_manifest **out, rumor_error *err) {
    if (!(*out = calloc(1, sizeof **out)))
        return rumor_out_of_memory(err);
    return keep_if_sound(add_entries(*out, json, err), out);
}

json_t *rumor_manifest_to_json(const rumor_manifest *manifest) {
    json_t *list = json_array();
    for (size_t i = 0; i < manifest->files.count; i++) {
        const rumor_file_id *id = &manifest->ids[i];
        json_t *entry = json_pack("{ss sI ss}", "name", manifest->files.names[i], "size",
                                  (json_int_t)id->size, "hash", hex_of(id).text);
        if (json_array_append_new(list, entry)) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static const rumor_file_id *id_of(const rumor_manifest *manifest, const char *name) {
    int index = manifest ? rumor_hub_find(&manifest->files, name) : -1;
    return index < 0 ? NULL : &manifest->ids[index];
}

bool rumor_manifest_shares(const rumor_manifest *manifest, size_t index,
                           const rumor_manifest *other) {
    const rumor_file_id *id = id_of(other, manifest->files.names[index]);
    return id && are_equal(id, &manifest->ids[index]);
}

static const char *first_unshared(const rumor_manifest *manifest, const rumor_manifest *other) {
    for (size_t i = 0; i < manifest->files.count; i++)
        if (rumor_hub_role_of(manifest->files.names[i]) != RUMOR_HUB_EXTRA &&
            !rumor_manifest_shares(manifest, i, other))
            return manifest->files.names[i];
    return NULL;
}

rumor_status rumor_manifest_check(const rumor_manifest *own, const rumor_manifest *job,
                                  const char *whose, rumor_error *err) {
    const char *name = first_unshared(job, own);
    if (!name && !(name = first_unshared(own, job)))
        return RUMOR_OK;
    const rumor_file_id *here = id_of(own, name), *there = id_of(job, name);
    return rumor_fail(
        err, RUMOR_BAD_INPUT,
        "--model conflicts with %s job: the hash of %s is %.12s here and %.12s in the "
        "job; without --model, a node uses the job's files",
        whose, name, here ? hex_of(here).text : "missing", there ? hex_of(there).text : "missing");
}

rumor_status rumor_manifest_check_chat(const rumor_manifest *own, const rumor_manifest *job,
                                       rumor_error *err) {
    for (const char *const *name = rumor_hub_chat_files; *name; name++) {
        int index = rumor_hub_find(&job->files, *name);
        if (index < 0 ? id_of(own, *name) != NULL : !rumor_manifest_shares(job, (size_t)index, own))
            return rumor_fail(
                err, RUMOR_REFUSED,
                "--model and the job differ in %s, so conversations might be written otherwise "
                "here; without --model, a node uses the job's files",
                *name);
    }
    return RUMOR_OK;
}

rumor_status rumor_manifest_verify(const rumor_manifest *manifest, size_t index, const char *path,
                                   rumor_error *err) {
    rumor_file_id id;
    if (rumor_file_identify(path, &id, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    return are_equal(&id, &manifest->ids[index])
               ? RUMOR_OK
               : rumor_fail(err, RUMOR_BAD_INPUT, "%s has changed since the job began", path);
}
