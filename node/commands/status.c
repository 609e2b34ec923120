/* `rumor status`: asks one member for its snapshot of the cluster, and prints it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/net/address.h"
#include "gossip/net/visit.h"
#include "node/commands/commands.h"
#include "node/settings/access.h"
#include "node/watch/overview.h"
#include "node/watch/status_table.h"
#include "node/watch/terminal.h"
#include "node/watch/whereabouts.h"

typedef struct {
    char address[RUMOR_MAX_ADDRESS + 1]; /* Of the member to ask. */
    const rumor_keyring *keys;
    rumor_cluster_snapshot *snapshot; /* The latest. */
    bool as_json, is_watching;
} client;

static rumor_status read_address(client *in, const char *given, rumor_error *err) {
    rumor_address address;
    if (strchr(given, '/') && rumor_path_exists(given))
        return rumor_fail(err, RUMOR_BAD_INPUT, "expected HOST:PORT; for a directory, --dir %s",
                          given);
    if (rumor_address_parse_or_port(given, &address, err) != RUMOR_OK)
        return rumor_wrap(err, "%s", given);
    if (rumor_address_is_wildcard(&address))
        snprintf(address.host, sizeof address.host, "127.0.0.1");
    rumor_address_format(&address, in->address);
    return RUMOR_OK;
}

/* Without an address, the node of --dir is meant, or else an invitation's seeds, or else a node on
 * this machine's default port. The address stays "" for the seeds. */
static rumor_status choose_member(client *in, const rumor_flags *flags,
                                  const rumor_settings *settings, rumor_error *err) {
    const char *dir = settings->dir;
    if (flags->word_count > 1)
        return rumor_fail(err, RUMOR_BAD_INPUT, "give one HOST:PORT; any member knows of all");
    if (flags->word_count)
        return read_address(in, flags->words[0], err);
    rumor_path log = rumor_log_path(dir), first = rumor_first_node_path(dir);
    if (!rumor_path_exists(log.text) && *first.text) /* A demo's folder, which has the key too. */
        log = rumor_log_path(first.text);
    rumor_whereabouts node = {0};
    if (flags->sources[RUMOR_FLAG_DIR] == RUMOR_FROM_LINE ||
        (rumor_path_exists(log.text) && flags->sources[RUMOR_FLAG_INVITE] != RUMOR_FROM_LINE))
        RUMOR_TRY(rumor_whereabouts_read(log.text, &node, err));
    memcpy(in->address, node.here, sizeof in->address);
    if (*node.here || settings->peer.config.seed_count)
        return RUMOR_OK;
    if (node.has_run)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the node of %s only dials out; give the HOST:PORT of one that listens",
                          dir);
    snprintf(in->address, sizeof in->address, "127.0.0.1:%d", RUMOR_DEFAULT_PORT);
    return RUMOR_OK;
}

static rumor_status ask_first(client *in, const rumor_peer_config *config, rumor_error *err) {
    if (*in->address)
        return rumor_ask_for_snapshot_with(in->address, in->keys, &in->snapshot, err);
    rumor_status status = RUMOR_FAILED;
    for (size_t i = 0; i < config->seed_count && status != RUMOR_OK; i++) {
        snprintf(in->address, sizeof in->address, "%s", config->seeds[i]);
        status = rumor_ask_for_snapshot_with(in->address, in->keys, &in->snapshot, err);
    }
    return status;
}

static rumor_status print_json(const json_t *overview, rumor_error *err) {
    char *text = rumor_overview_text(overview);
    if (!text)
        return rumor_out_of_memory(err);
    puts(text);
    free(text);
    return RUMOR_OK;
}

static void print_table(const json_t *overview, bool is_watching) {
    bool is_redrawn = is_watching && rumor_terminal_of_stdout().can_redraw;
    if (is_redrawn)
        fputs("\033[H\033[J", stdout);
    rumor_status_table_print(overview, is_redrawn);
    if (is_watching && !is_redrawn)
        putchar('\n');
}

static rumor_status show(const client *in, rumor_error *err) {
    json_t *overview = rumor_overview(in->snapshot);
    if (!overview)
        return rumor_out_of_memory(err);
    rumor_status status = RUMOR_OK;
    if (in->as_json)
        status = print_json(overview, err);
    else
        print_table(overview, in->is_watching);
    json_decref(overview);
    if (status == RUMOR_OK && fflush(stdout))
        return rumor_fail(err, RUMOR_FAILED, "cannot write the output");
    return status;
}

/* If the member has gone, a few others of the last snapshot are tried. */
static bool ask_again(client *in, rumor_error *err) {
    enum { MOST_OTHERS = 3 };
    rumor_cluster_snapshot *fresh = NULL;
    rumor_status status = rumor_ask_for_snapshot_with(in->address, in->keys, &fresh, err);
    for (size_t i = 1, tried = 0; status != RUMOR_OK && i < in->snapshot->count; i++) {
        const rumor_member_snapshot *other = &in->snapshot->nodes[i];
        if (other->state != RUMOR_ALIVE || !*other->address || tried++ >= MOST_OTHERS)
            continue;
        memcpy(in->address, other->address, sizeof in->address);
        status = rumor_ask_for_snapshot_with(in->address, in->keys, &fresh, err);
    }
    if (status != RUMOR_OK)
        return false;
    free(in->snapshot);
    in->snapshot = fresh;
    return true;
}

static rumor_status follow(client *in, rumor_error *err) {
    RUMOR_TRY(show(in, err));
    while (in->is_watching) {
        sleep(1);
        if (!ask_again(in, err)) {
            fputs("no member answers any more: the job has ended, or is out of reach\n", stderr);
            break;
        }
        RUMOR_TRY(show(in, err));
    }
    return RUMOR_OK;
}

rumor_status rumor_show_status(const rumor_flags *flags, rumor_error *err) {
    char *const *values = flags->values;
    rumor_settings settings = {.dir = values[RUMOR_FLAG_DIR] ? values[RUMOR_FLAG_DIR]
                                                             : RUMOR_DEFAULT_DIR,
                               .key_file = values[RUMOR_FLAG_KEY_FILE],
                               .peer.config.insecure = values[RUMOR_FLAG_INSECURE]};
    client in = {.as_json = values[RUMOR_FLAG_JSON], .is_watching = values[RUMOR_FLAG_WATCH]};
    rumor_access access;
    RUMOR_TRY(rumor_access_read_flags(flags, &settings, err));
    RUMOR_TRY(choose_member(&in, flags, &settings, err));
    RUMOR_TRY(rumor_access_find(&settings, &access, err));
    in.keys = access.origin == RUMOR_KEY_NONE ? NULL : &access.keys;
    RUMOR_TRY(ask_first(&in, &settings.peer.config, err));
    /* A whole table at a time: it does not flicker, and Ctrl-C leaves the terminal as it was. */
    static char output[64 * 1024];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    rumor_status status = follow(&in, err);
    free(in.snapshot);
    return status;
}
