#include "gossip/library/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/net/address.h"
#include "gossip/net/bandwidth.h"

enum { MOST_NUMBER = 1000000 };

/* An option that is set hides the variables of its whole group. */
enum { ALONE, ACCESS, LISTENING };

static const struct {
    const char *name;
    int group;
} table[RUMOR_OPTIONS] = {
    [RUMOR_OPTION_SEED] = {"seed", ALONE},
    [RUMOR_OPTION_KEY] = {"key", ACCESS},
    [RUMOR_OPTION_KEY_FILE] = {"key-file", ACCESS},
    [RUMOR_OPTION_INSECURE] = {"insecure", ACCESS},
    [RUMOR_OPTION_LISTEN] = {"listen", LISTENING},
    [RUMOR_OPTION_ADVERTISE] = {"advertise", ALONE},
    [RUMOR_OPTION_NO_LISTEN] = {"no-listen", LISTENING},
    [RUMOR_OPTION_NAME] = {"name", ALONE},
    [RUMOR_OPTION_BANDWIDTH] = {"bandwidth", ALONE},
    [RUMOR_OPTION_DEVICE] = {"device", ALONE},
    [RUMOR_OPTION_WAIT_FOR] = {"wait-for", ALONE},
    [RUMOR_OPTION_TIMEOUT] = {"timeout", ALONE},
    [RUMOR_OPTION_EXCHANGE_EVERY] = {"exchange-every", ALONE},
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
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    const char *text = text_of(options, option);
    for (size_t i = 0; i < RUMOR_COUNT(words); i++) {
        *out = i % 2;
        if (!text || !strcasecmp(text, words[i]))
            return RUMOR_OK;
    }
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: expected 1 or 0, not '%s'", table[option].name,
                      text);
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
        char variable[32];
        snprintf(variable, sizeof variable, "RUMOR_%s", table[i].name);
        for (char *c = variable; *c; c++) /* Not by toupper, which follows the caller's locale. */
            *c = (char)(*c == '-' ? '_' : *c >= 'a' ? *c - 'a' + 'A' : *c);
        const char *value = getenv(variable);
        if (value && !options->texts[i] && !hidden[table[i].group])
            RUMOR_TRY(rumor_options_set(options, table[i].name, value, err));
    }
    return RUMOR_OK;
}

static rumor_status read_key_file(const char *path, rumor_key *key, rumor_error *err) {
    FILE *file = fopen(path, "re");
    if (!file)
        return rumor_file_fail(err, RUMOR_BAD_INPUT, "open the key file", path);
    char text[4096];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    rumor_status status = rumor_key_parse(text, key, err);
    sodium_memzero(text, sizeof text);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", path);
}

/* All that a peer's configuration points to. */
typedef struct {
    rumor_peer_config config;
    rumor_key key;
    char addresses[RUMOR_MAX_SEEDS][RUMOR_MAX_ADDRESS + 1], advertise[RUMOR_MAX_ADDRESS + 1];
    const char *seeds[RUMOR_MAX_SEEDS];
    rumor_address first_seed;
    bool dials_beyond_loopback;
} plan;

static rumor_status read_access(const rumor_options *options, plan *p, rumor_error *err) {
    const char *key = text_of(options, RUMOR_OPTION_KEY);
    const char *path = text_of(options, RUMOR_OPTION_KEY_FILE);
    RUMOR_TRY(read_switch(options, RUMOR_OPTION_INSECURE, &p->config.insecure, err));
    if (p->config.insecure && (key || path))
        return rumor_fail(err, RUMOR_BAD_INPUT, "an insecure node has no use for a key");
    if (path)
        RUMOR_TRY(read_key_file(path, &p->key, err));
    else if (key)
        RUMOR_TRY(rumor_key_parse(key, &p->key, err));
    p->config.key = key || path ? &p->key : NULL;
    return RUMOR_OK;
}

static rumor_status read_dialled(const char *text, rumor_address *out, rumor_error *err) {
    RUMOR_TRY(rumor_address_parse(text, out, err));
    if (!text[strspn(text, "0123456789")] || !*out->host || !out->port ||
        rumor_address_is_wildcard(out))
        return rumor_fail(err, RUMOR_BAD_INPUT, "expected a member's HOST:PORT, not '%s'", text);
    return RUMOR_OK;
}

static rumor_status read_seeds(char *list, plan *p, rumor_error *err) {
    p->config.seeds = p->seeds;
    char *rest, *text = list ? strtok_r(list, ", ", &rest) : NULL;
    for (size_t i = 0; text; text = strtok_r(NULL, ", ", &rest), i++) {
        rumor_address address;
        if (i == RUMOR_MAX_SEEDS)
            return rumor_fail(err, RUMOR_BAD_INPUT, "more than %d seeds", RUMOR_MAX_SEEDS);
        if (read_dialled(text, &address, err) != RUMOR_OK)
            return rumor_wrap(err, "seed");
        if (i == 0)
            p->first_seed = address;
        rumor_address_format(&address, p->addresses[i]);
        p->seeds[p->config.seed_count++] = p->addresses[i];
        p->dials_beyond_loopback |= !rumor_address_is_loopback(&address);
    }
    if (p->dials_beyond_loopback && !p->config.key && !p->config.insecure)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a seed beyond loopback needs the cluster's key: make one with 'rumor "
                          "keygen', and give its path in RUMOR_KEY_FILE or as the key-file option");
    return RUMOR_OK;
}

/* Whichever process gets the first seed's port on that seed's machine is the seed. So one program,
 * with the same options, can be started any number of times on any machines. */
static rumor_status open_on_default_port(plan *p, rumor_peer **out, rumor_error *err) {
    rumor_peer_config config = p->config;
    rumor_address address = p->first_seed;
    bool goes_beyond = config.seed_count ? p->dials_beyond_loopback : config.key || config.insecure;
    if (goes_beyond || config.advertise)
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

static rumor_status open_peer(rumor_options *options, plan *p, rumor_peer **out, rumor_error *err) {
    rumor_peer_config *config = &p->config;
    const char *advertise = text_of(options, RUMOR_OPTION_ADVERTISE);
    rumor_address advertised;
    bool no_listen;
    RUMOR_TRY(read_access(options, p, err));
    RUMOR_TRY(read_seeds(options->texts[RUMOR_OPTION_SEED], p, err));
    RUMOR_TRY(read_switch(options, RUMOR_OPTION_NO_LISTEN, &no_listen, err));
    config->name = text_of(options, RUMOR_OPTION_NAME);
    config->listen = text_of(options, RUMOR_OPTION_LISTEN);
    const char *bandwidth = text_of(options, RUMOR_OPTION_BANDWIDTH);
    if (bandwidth && rumor_bandwidth_parse(bandwidth, &config->bandwidth, err) != RUMOR_OK)
        return rumor_wrap(err, "bandwidth");
    if (config->name && strlen(config->name) > RUMOR_MAX_NAME)
        return rumor_fail(err, RUMOR_BAD_INPUT, "name: over %d bytes", RUMOR_MAX_NAME);
    if (no_listen && (config->listen || advertise || !config->seed_count))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "no-listen needs a seed, and goes with neither listen nor advertise");
    if (advertise) {
        if (read_dialled(advertise, &advertised, err) != RUMOR_OK)
            return rumor_wrap(err, "advertise");
        rumor_address_format(&advertised, p->advertise);
        config->advertise = p->advertise;
    }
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
    const char *device = text_of(options, RUMOR_OPTION_DEVICE);
    snprintf(terms->device, sizeof terms->device, "%s", device ? device : "librumor");

    plan p = {.config = config, .first_seed.port = RUMOR_DEFAULT_PORT};
    rumor_status status = open_peer(options, &p, out, err);
    terms->has_seeds = p.config.seed_count > 0;
    sodium_memzero(&p.key, sizeof p.key);
    return status;
}
