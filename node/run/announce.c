#include "node/run/announce.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "node/run/report.h"

static void print_join_command(const rumor_launch *l) {
    const rumor_settings *settings = &l->node.settings;
    const rumor_data_config *data = &settings->data;
    char shard[160] = "";
    if (data->shard_count > 1)
        rumor_text_append(shard, sizeof shard, " --shard %" PRIu32 "/%" PRIu32 "%s%s",
                          (data->shard_index + 1) % data->shard_count, data->shard_count,
                          settings->split ? " --split " : "",
                          settings->split ? settings->split : "");
    rumor_log_say(l->node.log, "to join: rumor run --data PATH%s --seed %s%s", shard,
                  rumor_peer_address(l->node.peer),
                  settings->peer.config.insecure       ? " --insecure"
                  : l->access.origin != RUMOR_KEY_NONE ? " --key-file cluster.key"
                                                       : " --listen 127.0.0.1:0 --dir DIR");
}

static void print_ways_to_join(const rumor_launch *l) {
    const rumor_node *node = &l->node;
    const char *address = rumor_peer_address(node->peer);
    if (l->access.origin == RUMOR_KEY_INVITED)
        return;
    print_join_command(l);
    if (l->access.origin != RUMOR_KEY_NONE)
        rumor_log_say(node->log,
                      "or, without sharing the key: rumor invite NAME --dir %s --to FILE",
                      node->settings.dir);
    if (rumor_text_is_private_address(address))
        rumor_log_say(node->log, "%s " RUMOR_PRIVATE_ADDRESS_ADVICE, address);
}

static void warn_if_insecure(rumor_log *log, const rumor_settings *settings) {
    if (settings->peer.config.insecure)
        rumor_log_warn(
            log, "--insecure: anyone who can reach this node can read and change its weights");
}

void rumor_announce_relay(rumor_log *log, const rumor_peer *peer, const rumor_settings *settings) {
    rumor_report_start(log, peer, NULL);
    warn_if_insecure(log, settings);
}

static void print_job(const rumor_launch *l) {
    static const char *const verbs[] = {[RUMOR_START_FOUND] = "founding",
                                        [RUMOR_START_JOIN] = "joining",
                                        [RUMOR_START_RESUME] = "resuming"};
    const rumor_node *node = &l->node;
    const rumor_job_terms *terms = &node->job.terms;
    rumor_log_say(node->log, "%s a job: %s, %s, %s", verbs[l->start], terms->model,
                  rumor_recipe_in_words(terms).text,
                  rumor_budget_in_words(terms->unit, node->standing.budget).text);
    char batch[48] = "";
    if (node->batch)
        rumor_text_append(batch, sizeof batch, "; %" PRIu64 " samples a step", node->batch);
    rumor_log_say(node->log, "data: %s%s", rumor_data_summary(node->data), batch);
    for (size_t i = 0; rumor_data_warning(node->data, i); i++)
        rumor_log_warn(node->log, "%s", rumor_data_warning(node->data, i));
}

static void print_access(const rumor_launch *l, uint64_t wait_for) {
    const rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    warn_if_insecure(node->log, settings);
    if (settings->peer.listens_beyond_loopback &&
        !strncmp(rumor_peer_address(node->peer), "127.", 4))
        rumor_log_warn(node->log,
                       "%s leads only to loopback, so no other machine can reach this node",
                       settings->peer.config.listen);
    if (l->access.origin == RUMOR_KEY_NEW)
        rumor_log_say(node->log,
                      "wrote a new key to %s; whoever has a copy can join, invite and revoke",
                      l->access.path.text);
    if (l->is_unlocked)
        rumor_log_warn(
            node->log,
            "%s cannot be locked on its file system, so take care that no other node uses it",
            settings->dir);
    if (l->start != RUMOR_START_JOIN && settings->peer.config.listen && !node->was_finished &&
        !l->has_invited)
        print_ways_to_join(l);
    if (wait_for > 1)
        rumor_log_say(node->log, "waiting for %" PRIu64 " members%s", wait_for,
                      settings->wait_for ? "" : "; --wait-for 1 trains alone");
}

void rumor_announce_start(const rumor_launch *l, uint64_t wait_for) {
    rumor_report_start(l->node.log, l->node.peer, l->node.learner);
    print_job(l);
    print_access(l, wait_for);
}

void rumor_announce_gathering(const rumor_launch *l, uint64_t wait_for) {
    rumor_report_start(l->node.log, l->node.peer, l->node.learner);
    print_access(l, wait_for);
}

void rumor_announce_gathered(const rumor_launch *l, size_t parameters) {
    if (rumor_learner_parameters(l->node.learner) != parameters)
        rumor_report_start(l->node.log, l->node.peer, l->node.learner);
    print_job(l);
}

static void warn_of_other_job(rumor_node *node, const rumor_notice *notice) {
    rumor_node_job other;
    rumor_error why;
    if (rumor_job_parse(notice->job, &other, &why) == RUMOR_OK &&
        rumor_job_check(&node->job.terms, false, &other.terms, "its", &other.terms.budget, &why) ==
            RUMOR_OK)
        rumor_error_set(&why, RUMOR_REFUSED,
                        "its data has another shape, or other columns, scaling or classes");
    rumor_log_warn(
        node->log,
        "%s runs another job, so the two stay apart: here, %s; a new --dir could join it",
        notice->address, why.message);
    rumor_job_free(&other);
}

void rumor_announce_notice(void *context, const rumor_notice *notice) {
    rumor_node *node = context;
    if (notice->kind == RUMOR_NOTICE_OTHER_JOB)
        warn_of_other_job(node, notice);
    else
        rumor_report_notice(node->log, notice);
}
