#include "gossip/net/visit.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/util.h"
#include "gossip/core.h"
#include "gossip/net/handshake.h"
#include "gossip/net/transport.h"

struct rumor_visit {
    void *socket;
    uint64_t id;
    zmq_msg_t frame;
    rumor_message message;
    rumor_record records[RUMOR_MAX_RECORDS];
};

rumor_visit *rumor_visit_open(const rumor_visitor *visitor, const rumor_address *numeric) {
    rumor_visit *visit = malloc(sizeof *visit);
    if (!visit)
        return NULL;
    visit->socket = zmq_socket(visitor->context, ZMQ_DEALER);
    visit->id = visitor->id;
    zmq_msg_init(&visit->frame);
    if (!visit->socket || !rumor_socket_prepare(visit->socket, ZMQ_DEALER, visitor->keys)) {
        rumor_visit_close(visit);
        return NULL;
    }
    rumor_socket_connect(visit->socket, numeric);
    return visit;
}

void rumor_visit_close(rumor_visit *visit) {
    if (!visit)
        return;
    zmq_msg_close(&visit->frame);
    if (visit->socket) {
        zmq_setsockopt(visit->socket, ZMQ_LINGER, &(int){0}, sizeof(int));
        zmq_close(visit->socket);
    }
    free(visit);
}

void rumor_visit_send(rumor_visit *visit, rumor_message message) {
    char frame[256]; /* A visitor only asks. */
    message.from = visit->id;
    zmq_send(visit->socket, frame, rumor_wire_encode(&message, frame, sizeof frame), ZMQ_DONTWAIT);
}

const rumor_message *rumor_visit_receive(rumor_visit *visit, uint64_t timeout_ms) {
    uint64_t deadline_ms = rumor_clock_ms() + timeout_ms;
    do {
        zmq_pollitem_t item = {.socket = visit->socket, .events = ZMQ_POLLIN};
        if (zmq_poll(&item, 1, (long)rumor_excess(deadline_ms, rumor_clock_ms())) > 0 &&
            zmq_msg_recv(&visit->frame, visit->socket, ZMQ_DONTWAIT) >= 0 &&
            rumor_wire_decode(rumor_span_of_part(&visit->frame), &visit->message, visit->records) !=
                RUMOR_WIRE_MALFORMED)
            return &visit->message;
    } while (rumor_clock_ms() < deadline_ms);
    return NULL;
}

/* ---- The snapshot ---- */

enum { PROBE_AFTER_MS = 1000, PAGE_MS = 8000, MOST_ADDRESSES = 4 };

/* Every page begins with the member that sends it. */
static rumor_status add_page(rumor_cluster_snapshot **snapshot, const rumor_message *page,
                             rumor_error *err) {
    size_t known = *snapshot ? (*snapshot)->count : 0, skipped = known ? 1 : 0;
    if (page->type != RUMOR_MSG_SNAPSHOT || !page->record_count || known > RUMOR_MAX_MEMBERS)
        return rumor_fail(err, RUMOR_FAILED, "its answer is malformed");
    size_t count = known + page->record_count - skipped;
    rumor_cluster_snapshot *grown =
        realloc(*snapshot, sizeof *grown + count * sizeof(rumor_member_snapshot));
    if (!grown)
        return rumor_out_of_memory(err);
    *snapshot = grown;
    grown->absence = rumor_absence_read(page->snapshot.absence);
    grown->count = count;
    for (size_t i = known; i < count; i++)
        grown->nodes[i] = rumor_member_snapshot_of(&page->records[i - known + skipped]);

    rumor_reader in;
    rumor_reader_open(&in, page->snapshot.summaries);
    for (rumor_dated_summary dated; rumor_wire_read_summary(&in, &dated);)
        for (size_t i = known; i < count; i++)
            if (grown->nodes[i].id == dated.id)
                rumor_member_snapshot_add_summary(&grown->nodes[i], &dated);
    return rumor_reader_close(&in) ? RUMOR_OK
                                   : rumor_fail(err, RUMOR_FAILED, "its answer is malformed");
}

static rumor_status read_pages(rumor_visit *visit, const char *address, const rumor_key_pair *keys,
                               rumor_cluster_snapshot **out, rumor_error *err) {
    enum { MOST_PAGES = RUMOR_MAX_MEMBERS / (RUMOR_MAX_RECORDS - 1) + 1 };
    uint64_t first_id = 0;
    for (size_t pages = 0; pages < MOST_PAGES && (!pages || first_id); pages++) {
        rumor_visit_send(visit, (rumor_message){.type = RUMOR_MSG_ASK_SNAPSHOT,
                                                .ask_snapshot.first_id = first_id});
        const rumor_message *page = rumor_visit_receive(visit, PROBE_AFTER_MS);
        if (!page && !pages)
            RUMOR_TRY(rumor_handshake_probe(address, keys, err));
        if (!page && !(page = rumor_visit_receive(visit, PAGE_MS)))
            return rumor_fail(err, RUMOR_FAILED, "it takes connections but does not answer");
        if (page->version != RUMOR_PROTOCOL_VERSION)
            return rumor_fail(err, RUMOR_REFUSED,
                              "it speaks protocol version %u and this program speaks version %d",
                              (unsigned)page->version, RUMOR_PROTOCOL_VERSION);
        RUMOR_TRY(add_page(out, page, err));
        first_id = page->snapshot.next_id;
    }
    return RUMOR_OK;
}

static rumor_status ask_one(const rumor_visitor *visitor, const rumor_address *numeric,
                            rumor_cluster_snapshot **out, rumor_error *err) {
    char address[RUMOR_MAX_ADDRESS + 1];
    rumor_address_format(numeric, address);
    rumor_visit *visit = rumor_visit_open(visitor, numeric);
    if (!visit)
        return rumor_fail(err, RUMOR_FAILED, "cannot make a socket: %s", zmq_strerror(errno));
    rumor_status status = read_pages(visit, address, visitor->keys, out, err);
    rumor_visit_close(visit);
    if (status != RUMOR_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

rumor_status rumor_ask_for_snapshot(const char *address, const rumor_key *key,
                                    rumor_cluster_snapshot **out, rumor_error *err) {
    rumor_address name, numeric[MOST_ADDRESSES];
    size_t count;
    *out = NULL;
    RUMOR_TRY(rumor_address_parse(address, &name, err));
    if (!*name.host)
        name = (rumor_address){"127.0.0.1", name.port};
    RUMOR_TRY(rumor_address_resolve(&name, numeric, MOST_ADDRESSES, &count, err));
    rumor_pump pump = {.context = sodium_init() < 0 ? NULL : zmq_ctx_new()};
    if (!pump.context)
        return rumor_fail(err, RUMOR_FAILED, "cannot start the network: %s", zmq_strerror(errno));
    rumor_key_pair keys = key ? rumor_key_derive(key) : (rumor_key_pair){0};
    rumor_visitor visitor = {.context = pump.context, .keys = key ? &keys : NULL, .id = 1};
    rumor_status status = RUMOR_FAILED;
    for (size_t i = 0; i < count && status == RUMOR_FAILED; i++)
        status = ask_one(&visitor, &numeric[i], out, err);
    rumor_pump_finish(&pump);
    sodium_memzero(&keys, sizeof keys);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", address);
}
