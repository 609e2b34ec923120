#include "node/run/base_files.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"

enum { SPEAK_EVERY_S = 2 };

typedef struct {
    rumor_log *log;
    const char *name;
    double spoke_s;
} fetching;

static void on_progress(void *context, uint64_t done, uint64_t size, const char *source) {
    fetching *f = context;
    if (rumor_seconds() - f->spoke_s < SPEAK_EVERY_S || done == size)
        return;
    f->spoke_s = rumor_seconds();
    rumor_log_say(f->log, "fetching %s: %.0f%% of %.1f MB, %s%s", f->name,
                  floor(100.0 * (double)done / (double)size), (double)size / 1e6,
                  *source ? "from " : "looking for a member that has it", source);
}

static rumor_status fetch(rumor_node *node, size_t index, const char *path, bool *complete,
                          rumor_error *err) {
    const rumor_manifest *base = node->job.terms.base;
    double began_s = rumor_seconds();
    fetching f = {.log = node->log, .name = base->files.names[index], .spoke_s = began_s};
    RUMOR_TRY(
        rumor_peer_fetch(node->peer, path, &base->ids[index], on_progress, &f, complete, err));
    if (*complete)
        rumor_log_say(node->log, "fetched %s (%.3f MB) in %.1f s, and its hash is right", f.name,
                      (double)base->ids[index].size / 1e6, rumor_seconds() - began_s);
    return RUMOR_OK;
}

static rumor_status gather_file(rumor_node *node, size_t index, bool may_fetch, bool *complete,
                                rumor_error *err) {
    const rumor_settings *settings = &node->settings;
    const rumor_manifest *base = node->job.terms.base;
    const char *name = base->files.names[index];
    rumor_path dir = rumor_base_path(settings->dir), path = rumor_path_in(dir.text, name);
    bool is_given = rumor_manifest_shares(base, index, settings->requested.base);
    rumor_path given = rumor_path_in(is_given ? settings->model_dir : "", name);
    if ((is_given && rumor_path_is_same_file(given.text, path.text)) ||
        rumor_manifest_verify(base, index, path.text, err) == RUMOR_OK)
        return rumor_peer_offer(node->peer, path.text, &base->ids[index], err);

    if (!is_given && !may_fetch) {
        rumor_text_append(err->message, sizeof err->message,
                          "; give --model with the original folder, or copy a member's file");
        return err->status;
    }
    RUMOR_TRY(rumor_dir_make(dir.text, err));
    RUMOR_TRY(rumor_node_set_aside(node, path.text, err));
    if (!is_given)
        return fetch(node, index, path.text, complete, err);
    /* Editors and save_pretrained() rewrite the small files in place, and a link would follow. */
    RUMOR_TRY(rumor_path_ends_with(name, ".safetensors")
                  ? rumor_file_link(given.text, path.text, err)
                  : rumor_file_copy(given.text, path.text, err));
    return rumor_peer_offer(node->peer, path.text, &base->ids[index], err);
}

rumor_status rumor_base_gather(rumor_node *node, rumor_base_part part, bool may_fetch,
                               bool *complete, rumor_error *err) {
    const rumor_job_terms *terms = &node->job.terms;
    bool with_weights = part == RUMOR_BASE_WHOLE && rumor_job_freezes(terms);
    *complete = true;
    for (size_t i = 0; *complete && terms->base && i < terms->base->files.count; i++) {
        bool is_weights = rumor_hub_role_of(terms->base->files.names[i]) == RUMOR_HUB_WEIGHTS;
        if (node->has_base_file[i] || (is_weights && !with_weights))
            continue;
        RUMOR_TRY(gather_file(node, i, may_fetch, complete, err));
        node->has_base_file[i] = *complete;
    }
    return RUMOR_OK;
}
