#include "gossip/peer/options.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/util.h"
#include "gossip/files/file.h"
#include "gossip/net/bandwidth.h"

static rumor_status read_dialled(const char *text, rumor_address *out, rumor_error *err) {
    bool is_number = !text[strspn(text, "0123456789")];
    if (!is_number)
        RUMOR_TRY(rumor_address_parse(text, out, err));
    if (is_number || rumor_address_is_wildcard(out) || !out->port)
        return rumor_fail(err, RUMOR_BAD_INPUT, "expected a member's HOST:PORT, not '%s'", text);
    return RUMOR_OK;
}

rumor_status rumor_read_seeds(const char *list, rumor_peer_options *out, rumor_error *err) {
    static const char separators[] = ", ";
    size_t *count = &out->config.seed_count;
    out->config.seeds = out->seeds;
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        char text[2 * RUMOR_MAX_ADDRESS];
        size_t length = strcspn(list, separators);
        rumor_span_copy((rumor_span){list, length}, text, sizeof text);
        list += length;
        if (*count == RUMOR_MAX_SEEDS)
            return rumor_fail(err, RUMOR_BAD_INPUT, "more than %d seeds", RUMOR_MAX_SEEDS);
        rumor_address address;
        RUMOR_TRY(read_dialled(text, &address, err));
        if (*count == 0)
            out->first_seed = address;
        out->dials_beyond_loopback |= !rumor_address_is_loopback(&address);
        rumor_address_format(&address, out->seed_texts[*count]);
        out->seeds[*count] = out->seed_texts[*count];
        ++*count;
    }
    return RUMOR_OK;
}

rumor_status rumor_read_listen(const char *text, rumor_peer_options *out, rumor_error *err) {
    rumor_address address;
    RUMOR_TRY(rumor_address_parse_or_port(text, &address, err));
    out->listens_beyond_loopback = !rumor_address_is_loopback(&address);
    rumor_address_format(&address, out->listen);
    out->config.listen = out->listen;
    return RUMOR_OK;
}

rumor_status rumor_read_advertise(const char *text, rumor_peer_options *out, rumor_error *err) {
    rumor_address address;
    RUMOR_TRY(read_dialled(text, &address, err));
    out->listens_beyond_loopback |= !rumor_address_is_loopback(&address);
    rumor_address_format(&address, out->advertise);
    out->config.advertise = out->advertise;
    return RUMOR_OK;
}

rumor_status rumor_read_name(const char *text, rumor_peer_options *out, rumor_error *err) {
    if (strlen(text) > RUMOR_MAX_NAME)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a name is at most %d bytes", RUMOR_MAX_NAME);
    rumor_span_copy(rumor_span_of(text), out->name, sizeof out->name);
    out->config.name = out->name;
    return RUMOR_OK;
}

rumor_status rumor_read_bandwidth(const char *text, rumor_peer_options *out, rumor_error *err) {
    return rumor_bandwidth_parse(text, &out->config.bandwidth, err);
}

static void forget(rumor_text_file *text) {
    if (text->bytes)
        sodium_memzero(text->bytes, text->size);
    free(text->bytes);
}

/* Forget `text` even after a failure. What is past `most` bytes is not read. */
static rumor_status read_secret(const char *path, const char *verb, size_t most,
                                rumor_text_file *text, rumor_error *err) {
    FILE *file = fopen(path, "re");
    if (!file && (strstr(path, RUMOR_INVITATION_MARK "1-") || strchr(path, '\n'))) /* A secret. */
        return rumor_fail(err, RUMOR_BAD_INPUT, "save the invitation as a file, and give its path");
    if (!file)
        return rumor_file_fail(err, RUMOR_BAD_INPUT, verb, path);
    if ((text->bytes = malloc(most + 1)))
        text->size = fread(text->bytes, 1, most, file);
    rumor_status status =
        ferror(file) ? rumor_file_fail(err, RUMOR_BAD_INPUT, verb, path) : RUMOR_OK;
    fclose(file);
    RUMOR_TRY(status);
    return text->bytes ? rumor_text_file_decode(text, path, err) : rumor_out_of_memory(err);
}

rumor_status rumor_read_key_file(const char *path, rumor_key *key, rumor_error *err) {
    enum { LARGEST = 4096 };
    rumor_text_file text = {0};
    rumor_status status = read_secret(path, "open the key file", LARGEST, &text, err);
    if (status == RUMOR_OK && rumor_key_parse(text.bytes, key, err) != RUMOR_OK)
        status = rumor_wrap(err, "%s", path);
    forget(&text);
    return status;
}

rumor_status rumor_read_invitation_file(const char *path, rumor_invitation *out, rumor_error *err) {
    enum { LARGEST = 256 * 1024 }; /* It may be a whole mail. */
    rumor_text_file text = {0};
    rumor_status status = read_secret(path, "open the invitation", LARGEST, &text, err);
    if (status == RUMOR_OK && rumor_invitation_parse(text.bytes, out, err) != RUMOR_OK)
        status = rumor_wrap(err, "%s", path);
    forget(&text);
    return status;
}

rumor_status rumor_read_invite(const char *path, rumor_peer_options *out, rumor_error *err) {
    RUMOR_TRY(rumor_read_invitation_file(path, &out->invitation, err));
    out->config.invitation = &out->invitation;
    if (!out->config.name)
        out->config.name = out->invitation.name;
    return rumor_read_seeds(out->invitation.seeds, out, err);
}

rumor_status rumor_read_map_port(const char *text, rumor_peer_options *out, rumor_error *err) {
    return rumor_read_switch(text, &out->config.maps_port, err);
}

rumor_status rumor_read_switch(const char *text, bool *on, rumor_error *err) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < RUMOR_COUNT(words); i++) {
        *on = i % 2;
        if (!strcasecmp(text, words[i]))
            return RUMOR_OK;
    }
    return rumor_fail(err, RUMOR_BAD_INPUT, "expected 1 or 0, or true or false, not '%s'", text);
}

rumor_variable rumor_option_variable(const char *option) {
    rumor_variable variable;
    snprintf(variable.text, sizeof variable.text, "RUMOR_%s", option);
    for (char *c = variable.text; *c; c++) /* Not by toupper, which follows the caller's locale. */
        *c = (char)(*c == '-' ? '_' : *c >= 'a' ? *c - 'a' + 'A' : *c);
    return variable;
}
