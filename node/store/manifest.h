/* node/store/manifest.h: a pretrained model as a job knows it: the name, size and hash of each
 * file, and no path. Any thread. */
#pragma once

#include "gossip/peer/peer.h"
#include "model/hub/folder.h"

typedef struct {
    rumor_hub_files files;
    rumor_file_id ids[RUMOR_HUB_MOST_FILES];
} rumor_manifest;

/* These two give a manifest from malloc, or NULL after a failure. */
rumor_status rumor_manifest_make(const char *dir, const rumor_hub_files *files,
                                 rumor_manifest **out, rumor_error *err);
/* `json` may come from a peer. */
rumor_status rumor_manifest_from_json(const json_t *json, rumor_manifest **out, rumor_error *err);
json_t *rumor_manifest_to_json(const rumor_manifest *manifest); /* A new reference, or NULL. */

/* True if `other`, which may be NULL, has that file of `manifest`, with the same name and bytes. */
bool rumor_manifest_shares(const rumor_manifest *manifest, size_t index,
                           const rumor_manifest *other);
/* Fails at the first file that bears on training and is not the same in both. `whose` is as in
 * "the cluster's". */
rumor_status rumor_manifest_check(const rumor_manifest *own, const rumor_manifest *job,
                                  const char *whose, rumor_error *err);
/* Likewise for those that bear on conversations. */
rumor_status rumor_manifest_check_chat(const rumor_manifest *own, const rumor_manifest *job,
                                       rumor_error *err);
/* Fails unless the file at `path` has the bytes of that one. */
rumor_status rumor_manifest_verify(const rumor_manifest *manifest, size_t index, const char *path,
                                   rumor_error *err);
