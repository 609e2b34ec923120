/* Putting a peer together and taking it apart: its name, its addresses, its sockets and its core.
 */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "gossip/peer/state.h"

enum { GIVE_UP_FETCH_MS = 60000 };

static void choose_name(rumor_peer *peer, const char *given, unsigned port, uint64_t random) {
    char host[256] = "node";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    if (given)
        rumor_text_append(peer->name, sizeof peer->name, "%s", given);
    else if (!port)
        rumor_text_append(peer->name, sizeof peer->name, "%.50s-%04x", host,
                          (unsigned)(random >> 48));
    else if (port == RUMOR_DEFAULT_PORT)
        rumor_text_append(peer->name, sizeof peer->name, "%s", host);
    else
        rumor_text_append(peer->name, sizeof peer->name, "%.50s:%u", host, port);
}

static rumor_status open_core(rumor_peer *peer, const rumor_address *bound, rumor_error *err) {
    const rumor_peer_config *config = &peer->config;
    char addresses[RUMOR_MAX_ADDRESSES + 1] = "";
    bool wildcard = bound->port && !config->advertise && rumor_address_is_wildcard(bound);
    if (wildcard)
        rumor_address_interfaces(bound, addresses);
    else if (bound->port)
        rumor_text_append(addresses, sizeof addresses, "%s",
                          config->advertise ? config->advertise : peer->listen);
    rumor_span_copy((rumor_span){addresses, strcspn(addresses, ",")}, peer->address,
                    sizeof peer->address);

    uint64_t seed;
    randombytes_buf(&seed, sizeof seed);
    choose_name(peer, config->invitation ? config->invitation->name : config->name, bound->port,
                seed);
    peer->core = rumor_loop_new_core(
        peer,
        (rumor_group_config){.name = peer->name,
                             .addresses = addresses,
                             .wildcard_port = wildcard ? bound->port : 0,
                             .seeds = config->seeds,
                             .seed_count = config->seed_count,
                             .bandwidth = config->bandwidth,
                             .identity =
                                 peer->transport.encrypted ? &peer->transport.keys.identity : NULL,
                             .is_relay = config->is_relay,
                             .only_joins = config->only_joins},
        seed);
    return peer->core ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status open_files(rumor_peer *peer, rumor_error *err) {
    const rumor_transport *transport = &peer->transport;
    rumor_fetcher *fetcher = &peer->fetcher;
    *fetcher = (rumor_fetcher){
        .visitor = rumor_visitor_make(transport->pump.context,
                                      transport->encrypted ? &transport->keys : NULL),
        .loopback_only = transport->loopback_only,
        .give_up_ms = GIVE_UP_FETCH_MS,
        .bandwidth = peer->config.bandwidth,
        .stop = &peer->leaving,
        .received = &peer->received};
    for (size_t i = 0; i < peer->config.seed_count; i++)
        rumor_fetcher_add_source(fetcher, peer->config.seeds[i]);
    peer->file_server = rumor_file_server_new(&peer->loop, rumor_loop_send_file, peer);
    return peer->file_server ? RUMOR_OK : rumor_out_of_memory(err);
}

static void on_mapping(void *context, const char *address, const char *text) {
    rumor_peer *peer = context;
    if (address && !peer->has_asked_router && !peer->config.advertise)
        rumor_span_copy(rumor_span_of(address), peer->address, sizeof peer->address);
    peer->has_asked_router = true;
    if (address)
        rumor_loop_mail(peer, &(rumor_letter){.event.kind = RUMOR_EVENT_MAPPED},
                        rumor_span_of(address));
    rumor_loop_mail(
        peer,
        &(rumor_letter){.is_notice = true,
                        .notice_kind = address ? RUMOR_NOTICE_INFO : RUMOR_NOTICE_WARNING},
        rumor_span_of(text));
}

static rumor_status map_port(rumor_peer *peer, const rumor_address *bound, rumor_error *err) {
    if (!bound->port || rumor_address_is_loopback(bound))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--map-port needs a node that listens beyond loopback");
    peer->mapper = rumor_port_mapper_open(bound->port, on_mapping, peer);
    return peer->mapper ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status open_transport(rumor_peer *peer, rumor_error *err) {
    const rumor_peer_config *config = &peer->config;
    rumor_transport *transport = &peer->transport;
    transport->encrypted = config->key || config->invitation;
    transport->loopback_only = !transport->encrypted && !config->insecure;
    if (!rumor_pump_open(&transport->pump, &peer->loop) || sodium_init() < 0 ||
        !(peer->dialer = rumor_dialer_new(transport)))
        return rumor_fail(err, RUMOR_FAILED, "cannot start the network: %s", zmq_strerror(errno));
    if (transport->encrypted)
        transport->keys =
            config->invitation ? config->invitation->keyring : rumor_keyring_of(config->key);

    rumor_address bound = {0};
    if (config->listen) {
        RUMOR_TRY(rumor_address_parse(config->listen, &bound, err));
        if (transport->loopback_only && !rumor_address_is_loopback(&bound))
            return rumor_fail(err, RUMOR_BAD_INPUT, "listening beyond loopback needs a key");
        RUMOR_TRY(rumor_listener_open(transport, &bound, &peer->listener, err));
        rumor_address shown = bound;
        if (!*shown.host)
            strcpy(shown.host, "0.0.0.0");
        rumor_address_format(&shown, peer->listen);
    }
    RUMOR_TRY(open_core(peer, &bound, err));
    RUMOR_TRY(open_files(peer, err));
    return config->maps_port ? map_port(peer, &bound, err) : RUMOR_OK;
}

static rumor_status check_config(const rumor_peer_config *config, rumor_error *err) {
    const rumor_invitation *invitation = config->invitation;
    if (invitation && config->name && strcmp(config->name, invitation->name) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the invitation names this node %s, so it cannot be named %s",
                          invitation->name, config->name);
    if (invitation && (config->key || config->insecure))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "an invitation goes with neither a key nor insecure");
    return RUMOR_OK;
}

rumor_status rumor_peer_open(const rumor_peer_config *config, rumor_peer **out, rumor_error *err) {
    *out = NULL;
    RUMOR_TRY(check_config(config, err));
    rumor_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return rumor_out_of_memory(err);
    if (rumor_loop_open(peer, err) != RUMOR_OK) {
        free(peer);
        return err->status;
    }
    peer->config = *config;
    uv_mutex_init(&peer->core_lock);
    uv_mutex_init(&peer->mail.lock);
    uv_cond_init(&peer->mail.changed);
    rumor_status status = open_transport(peer, err);
    if (status == RUMOR_OK)
        *out = peer;
    else
        rumor_peer_close(peer);
    return status;
}

void rumor_peer_close(rumor_peer *peer) {
    if (!peer)
        return;
    rumor_peer_leave(peer); /* The router may take a while. */
    rumor_port_mapper_close(peer->mapper);
    rumor_loop_close(peer);
    rumor_file_server_free(peer->file_server);
    rumor_core_free(peer->core);
    rumor_replica_free(peer->replica);
    rumor_task_free_all(&peer->mail.to_run);
    rumor_task_free_all(&peer->mail.done);
    free((char *)peer->mail.finding.description.data);
    for (rumor_hearing *heard; (heard = rumor_peer_hear(peer));)
        free(heard);
    uv_cond_destroy(&peer->mail.changed);
    uv_mutex_destroy(&peer->mail.lock);
    uv_mutex_destroy(&peer->core_lock);
    sodium_memzero(&peer->transport.keys, sizeof peer->transport.keys);
    sodium_memzero(&peer->fetcher.visitor, sizeof peer->fetcher.visitor);
    free(peer);
}

const char *rumor_peer_name(const rumor_peer *peer) {
    return peer->name;
}

const char *rumor_peer_listen(const rumor_peer *peer) {
    return peer->listen;
}

const char *rumor_peer_address(const rumor_peer *peer) {
    return peer->address;
}
