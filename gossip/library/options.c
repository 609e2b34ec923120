#include "gossip/library/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/peer/options.h"

enum { MOST_NUMBER = 1000000 };
#define MOST_ROWS UINT64_C(1000000000000)

/* An option that is set hides the variables of its whole group. */
enum { ALONE, ACCESS, LISTENING };

static const struct {
    const char *name;
    int group;
    rumor_option_reader *read; /* If `rumor run` has the option too. */
} table[RUMOR_OPTIONS] = {
    [RUMOR_OPTION_SEED] = {"seed", ALONE, rumor_read_seeds},
    [RUMOR_OPTION_KEY] = {"key", ACCESS, NULL},
    [RUMOR_OPTION_KEY_FILE] = {"key-file", ACCESS, NULL},
    [RUMOR_OPTION_INVITE] = {"invite", ACCESS, rumor_read_invite},
    [RUMOR_OPTION_INSECURE] = {"insecure", ACCESS, NULL},
    [RUMOR_OPTION_LISTEN] = {"listen", LISTENING, rumor_read_listen},
    [RUMOR_OPTION_ADVERTISE] = {"advertise", ALONE, rumor_read_advertise},
    [RUMOR_OPTION_NO_LISTEN] = {"no-listen", LISTENING, NULL},
    [RUMOR_OPTION_MAP_PORT] = {"map-port", ALONE, rumor_read_map_port},
    [RUMOR_OPTION_NAME] = {"name", ALONE, rumor_read_name},
    [RUMOR_OPTION_BANDWIDTH] = {"bandwidth", ALONE, rumor_read_bandwidth},
    [RUMOR_OPTION_DEVICE] = {"device", ALONE, NULL},
    [RUMOR_OPTION_WAIT_FOR] = {"wait-for", ALONE, NULL},
    [RUMOR_OPTION_TIMEOUT] = {"timeout", ALONE, NULL},
    [RUMOR_OPTION_EXCHANGE_EVERY] = {"exchange-every", ALONE, NULL},
    [RUMOR_OPTION_ROWS] = {"rows", ALONE, NULL},
};

static void forget(char **text) {
    if (*text) /* It may be the key. */
        sodium_memzero(*text, strlen(*text));
    free(*text);
    *text = NULL;
}

rumor_status rumor_options_set(rumor_options *options, const char *name, const char *value,
                               rumor_error *err) {
    char names[256] = "";
    for (size_t i = 0; i < RUMOR_OPTIONS; i++) {
        if (!strcmp(name, table[i].name)) {
            forget(&options->texts[i]);
            return (options->texts[i] = strdup(value)) ? RUMOR_OK : rumor_out_of_memory(err);
        }
        rumor_text_append(names, sizeof names, "%s%s", i ? ", " : "", table[i].name);
    }
    return rumor_fail(err, RUMOR_BAD_INPUT, "unknown option '%s'; there are %s", name, names);
}

void rumor_options_clear(rumor_options *options) {
    for (size_t i = 0; i < RUMOR_OPTIONS; i++)
        forget(&options->texts[i]);
}

static const char *text_of(const rumor_options *options, rumor_option option) {
    const char *text = options->texts[option];
    return text && *text ? text : NULL;
}

/* Leaves `*out` as it is if the option is not given. */
static rumor_status read_number(const rumor_options *options, rumor_option option, uint64_t most,
                                uint64_t *out, rumor_error *err) {
    const char *text = text_of(options, option);
    if (!text)
        return RUMOR_OK;
    char *end;
    *out = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || *out < 1 || *out > most)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: expected a whole number from 1 to %" PRIu64 ", not '%s'",
                          table[option].name, most, text);
    return RUMOR_OK;
}

static rumor_status read_switch(const rumor_options *options, rumor_option option, bool *out,
                                rumor_error *err) {
    const char *text = text_of(options, option);
    *out = false;
    return !text || rumor_read_switch(text, out, err) == RUMOR_OK
               ? RUMOR_OK
               : rumor_wrap(err, "%s", table[option].name);
}

static bool is_in_force(const rumor_options *options, rumor_option option) {
    bool on;
    rumor_error not_a_switch;
    return read_switch(options, option, &on, &not_a_switch) != RUMOR_OK || on;
}

static rumor_status read_environment(rumor_options *options, rumor_error *err) {
    bool hidden[LISTENING + 1] = {0};
    for (size_t i = 0; i < RUMOR_OPTIONS; i++)
        hidden[table[i].group] |= table[i].group != ALONE && is_in_force(options, (rumor_option)i);
    for (size_t i = 0; i < RUMOR_OPTIONS; i++) {
        const char *value = getenv(rumor_option_variable(table[i].name).text);
        if (value && !options->texts[i] && !hidden[table[i].group])
            RUMOR_TRY(rumor_options_set(options, table[i].name, value, err));
    }
    return RUMOR_OK;
}

static rumor_status read_access(const rumor_options *options, rumor_peer_config *config,
                                rumor_key *key, rumor_error *err) {
    const char *text = text_of(options, RUMOR_OPTION_KEY);
    const char *path = text_of(options, RUMOR_OPTION_KEY_FILE);
    RUMOR_TRY(read_switch(options, RUMOR_OPTION_INSECURE, &config->insecure, err));
    if (!text && !path)
        return RUMOR_OK;
    if (config->insecure)
        return rumor_fail(err, RUMOR_BAD_INPUT, "an insecure node has no use for a key");
    config->key = key;
    return path ? rumor_read_key_file(path, key, err) : rumor_key_parse(text, key, err);
}

/* Whichever process gets the first seed's port on that seed's machine is the seed. So one program,
 * with the same options, can be started any number of times on any machines. */
static rumor_status open_on_default_port(const rumor_peer_options *p, rumor_peer **out,
                                         rumor_error *err) {
    rumor_peer_config config = p->config;
    rumor_address address = p->first_seed;
    bool goes_beyond = config.seed_count ? p->dials_beyond_loopback
                                         : config.key || config.invitation || config.insecure;
    if (!config.seed_count)
        address.port = RUMOR_DEFAULT_PORT;
    else if (config.invitation && !goes_beyond && !config.advertise)
        address.port = 0; /* Its seed is another program here, which may start later. */
    if (goes_beyond || config.advertise || config.maps_port)
        *address.host = '\0';
    else if (!rumor_address_is_numeric(&address))
        strcpy(address.host, "127.0.0.1");
    char listen[RUMOR_MAX_ADDRESS + 1];
    config.listen = listen;
    rumor_address_format(&address, listen);
    if (rumor_peer_open(&config, out, err) == RUMOR_OK)
        return RUMOR_OK;
    if (!config.seed_count || config.advertise)
        return err->status;
    address.port = 0;
    rumor_address_format(&address, listen);
    return rumor_peer_open(&config, out, err);
}

static rumor_status open_peer(const rumor_options *options, rumor_peer_options *p, rumor_key *key,
                              rumor_peer **out, rumor_error *err) {
    rumor_peer_config *config = &p->config;
    bool no_listen;
    RUMOR_TRY(read_access(options, config, key, err));
    RUMOR_TRY(read_switch(options, RUMOR_OPTION_NO_LISTEN, &no_listen, err));
    for (rumor_option i = 0; i < RUMOR_OPTIONS; i++)
        if (table[i].read && text_of(options, i) &&
            table[i].read(options->texts[i], p, err) != RUMOR_OK)
            return rumor_wrap(err, "%s", table[i].name);
    if (p->dials_beyond_loopback && !config->key && !config->invitation && !config->insecure)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a seed beyond loopback needs the cluster's key: make one with 'rumor "
                          "keygen', and give its path in RUMOR_KEY_FILE or as the key-file option");
    if (no_listen && (config->listen || config->advertise || !config->seed_count))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "no-listen needs a seed, and goes with neither listen nor advertise");
    return no_listen || config->listen ? rumor_peer_open(config, out, err)
                                       : open_on_default_port(p, out, err);
}

rumor_status rumor_options_open_peer(rumor_options *options, rumor_peer_config config,
                                     rumor_terms *terms, rumor_peer **out, rumor_error *err) {
    *terms = (rumor_terms){0};
    RUMOR_TRY(read_environment(options, err));
    RUMOR_TRY(
        read_number(options, RUMOR_OPTION_WAIT_FOR, RUMOR_MAX_MEMBERS, &terms->wait_for, err));
    RUMOR_TRY(read_number(options, RUMOR_OPTION_TIMEOUT, MOST_NUMBER, &terms->timeout_s, err));
    RUMOR_TRY(read_number(options, RUMOR_OPTION_EXCHANGE_EVERY, MOST_NUMBER, &terms->exchange_every,
                          err));
    RUMOR_TRY(read_number(options, RUMOR_OPTION_ROWS, MOST_ROWS, &terms->rows, err));
    const char *device = text_of(options, RUMOR_OPTION_DEVICE);
    snprintf(terms->device, sizeof terms->device, "%s", device ? device : "librumor");

    rumor_peer_options p = {.config = config};
    rumor_key key;
    rumor_status status = open_peer(options, &p, &key, out, err);
    terms->has_seeds = p.config.seed_count > 0;
    sodium_memzero(&key, sizeof key);
    sodium_memzero(&p.invitation, sizeof p.invitation);
    return status;
}
