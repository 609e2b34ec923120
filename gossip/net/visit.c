#include "gossip/net/visit.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "gossip/identity/envelope.h"
#include "gossip/net/handshake.h"
#include "gossip/net/transport.h"

struct rumor_visit {
    void *socket;
    const rumor_visitor *visitor;
    uint64_t sender;   /* Of the last envelope, whose badge is sound... */
    rumor_box_key key; /* ...and gave this. */
    char opened[RUMOR_MAX_FRAME];
    zmq_msg_t frame;
    rumor_message message;
    rumor_record records[RUMOR_MAX_RECORDS];
};

rumor_visitor rumor_visitor_make(void *context, const rumor_keyring *keys) {
    rumor_visitor visitor = {.context = context, .has_keys = keys != NULL};
    randombytes_buf(&visitor.id, sizeof visitor.id);
    visitor.id |= 1;
    if (keys) {
        visitor.keys = *keys;
        visitor.id = rumor_identity_begin(&visitor.keys.identity, visitor.id);
    }
    return visitor;
}

static const rumor_key_pair *curve_of(const rumor_visitor *visitor) {
    return visitor->has_keys ? &visitor->keys.curve : NULL;
}

rumor_visit *rumor_visit_open(const rumor_visitor *visitor, const rumor_address *numeric) {
    rumor_visit *visit = malloc(sizeof *visit);
    if (!visit)
        return NULL;
    visit->socket = zmq_socket(visitor->context, ZMQ_DEALER);
    visit->visitor = visitor;
    visit->sender = 0;
    zmq_msg_init(&visit->frame);
    if (!visit->socket || !rumor_socket_prepare(visit->socket, ZMQ_DEALER, curve_of(visitor))) {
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
    const rumor_visitor *visitor = visit->visitor;
    char frame[RUMOR_MAX_FRAME];
    message.from = visitor->id;
    size_t size = visitor->has_keys ? rumor_envelope_close(&visitor->keys.identity,
                                                           (rumor_sealing){0}, message, frame)
                                    : rumor_wire_encode(&message, frame, sizeof frame);
    zmq_send(visit->socket, frame, size, ZMQ_DONTWAIT);
}

static bool read_frame(rumor_visit *visit) {
    const rumor_identity *own = &visit->visitor->keys.identity;
    rumor_message *message = &visit->message;
    rumor_wire_result result =
        rumor_wire_decode(rumor_span_of_part(&visit->frame), message, visit->records);
    if (result != RUMOR_WIRE_OK || !visit->visitor->has_keys)
        return result != RUMOR_WIRE_MALFORMED;
    if (!rumor_is_envelope(message) || !message->envelope.serial)
        return false;
    rumor_span badge = message->envelope.badge;
    if (message->from != visit->sender) {
        rumor_box_key key = {0};
        if (!rumor_badge_is_sound(own, badge, message->from) ||
            !rumor_box_key_make(&key, own, badge))
            return false;
        visit->sender = message->from;
        visit->key = key;
    }
    return rumor_envelope_open(own, badge, &visit->key, message, visit->opened, visit->records);
}

const rumor_message *rumor_visit_receive(rumor_visit *visit, uint64_t timeout_ms) {
    uint64_t deadline_ms = rumor_clock_ms() + timeout_ms;
    do {
        zmq_pollitem_t item = {.socket = visit->socket, .events = ZMQ_POLLIN};
        if (zmq_poll(&item, 1, (long)rumor_excess(deadline_ms, rumor_clock_ms())) > 0 &&
            zmq_msg_recv(&visit->frame, visit->socket, ZMQ_DONTWAIT) >= 0 && read_frame(visit))
            return &visit->message;
    } while (rumor_clock_ms() < deadline_ms);
    return NULL;
}

/* ---- Errands: one connection, made for one question ---- */

enum { PROBE_AFTER_MS = 1000, ANSWER_MS = 8000, REFRESH_MS = 400, MOST_ADDRESSES = 4 };

typedef struct {
    rumor_visit *visit;
    char address[RUMOR_MAX_ADDRESS + 1];
    bool has_answered;
} call;

typedef rumor_status errand(call *c, void *context, rumor_error *err);

static bool says_we_are_revoked(const rumor_visitor *visitor, const rumor_message *answer) {
    rumor_revocation revocation;
    if (answer->type != RUMOR_MSG_REVOCATIONS || !visitor->has_keys ||
        answer->revocations.list.size != sizeof revocation)
        return false;
    memcpy(&revocation, answer->revocations.list.data, sizeof revocation);
    const rumor_identity *own = &visitor->keys.identity;
    return rumor_revocation_is_genuine(own, &revocation) &&
           rumor_span_equal(rumor_span_of(revocation.name),
                            rumor_badge_name(rumor_identity_badge(own)));
}

static rumor_status ask(call *c, rumor_message question, const rumor_message **answer,
                        rumor_error *err) {
    const rumor_visitor *visitor = c->visit->visitor;
    rumor_visit_send(c->visit, question);
    *answer = rumor_visit_receive(c->visit, PROBE_AFTER_MS);
    uint64_t began_ms = rumor_clock_ms();
    if (!*answer && !c->has_answered)
        RUMOR_TRY(rumor_handshake_probe(c->address, curve_of(visitor), NULL, err));
    /* On a slow link, the first answer takes twice as long as that probe. */
    if (!*answer &&
        !(*answer = rumor_visit_receive(c->visit, ANSWER_MS + 2 * (rumor_clock_ms() - began_ms))))
        return rumor_fail(err, RUMOR_FAILED, "it takes connections but does not answer");
    c->has_answered = true;
    if ((*answer)->version != RUMOR_PROTOCOL_VERSION)
        return rumor_fail(err, RUMOR_REFUSED,
                          "it speaks protocol version %u and this program speaks version %d",
                          (unsigned)(*answer)->version, RUMOR_PROTOCOL_VERSION);
    if (says_we_are_revoked(visitor, *answer))
        return rumor_fail(err, RUMOR_REFUSED, "the owner has revoked this invitation");
    return RUMOR_OK;
}

static rumor_status call_one(const rumor_visitor *visitor, const rumor_address *numeric,
                             errand *run, void *context, rumor_error *err) {
    call c = {.visit = rumor_visit_open(visitor, numeric)};
    if (!c.visit)
        return rumor_fail(err, RUMOR_FAILED, "cannot make a socket: %s", zmq_strerror(errno));
    rumor_address_format(numeric, c.address);
    rumor_status status = run(&c, context, err);
    rumor_visit_close(c.visit);
    return status;
}

static rumor_status call_on(const char *address, const rumor_keyring *keys, errand *run,
                            void *context, rumor_error *err) {
    rumor_address name, numeric[MOST_ADDRESSES];
    size_t count;
    RUMOR_TRY(rumor_address_parse(address, &name, err));
    if (!*name.host)
        name = (rumor_address){"127.0.0.1", name.port};
    RUMOR_TRY(rumor_address_resolve(&name, numeric, MOST_ADDRESSES, &count, err));
    rumor_pump pump = {.context = sodium_init() < 0 ? NULL : zmq_ctx_new(), .listening = -1};
    if (!pump.context)
        return rumor_fail(err, RUMOR_FAILED, "cannot start the network: %s", zmq_strerror(errno));
    rumor_visitor visitor = rumor_visitor_make(pump.context, keys);
    rumor_status status = RUMOR_FAILED;
    for (size_t i = 0; i < count && status == RUMOR_FAILED; i++)
        status = call_one(&visitor, &numeric[i], run, context, err);
    rumor_pump_finish(&pump);
    sodium_memzero(&visitor, sizeof visitor);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", address);
}

static rumor_status hand_over(call *c, void *revocation, rumor_error *err) {
    const rumor_message *answer;
    rumor_span list = {revocation, sizeof(rumor_revocation)};
    RUMOR_TRY(ask(c, (rumor_message){.type = RUMOR_MSG_REVOCATIONS, .revocations = {list, true}},
                  &answer, err));
    if (answer->type == RUMOR_MSG_REVOCATIONS &&
        memmem(answer->revocations.list.data, answer->revocations.list.size, list.data, list.size))
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_FAILED, "it has no room for more revocations");
}

rumor_status rumor_deliver_revocation(const char *address, const rumor_keyring *keys,
                                      const rumor_revocation *revocation, rumor_error *err) {
    rumor_revocation copy = *revocation;
    return call_on(address, keys, hand_over, &copy, err);
}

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

static rumor_status read_pages(call *c, rumor_cluster_snapshot **out, rumor_error *err) {
    enum { MOST_PAGES = RUMOR_MAX_MEMBERS / (RUMOR_MAX_RECORDS - 1) + 1 };
    rumor_message question = {.type = RUMOR_MSG_ASK_SNAPSHOT};
    const rumor_message *page;
    for (size_t pages = 0; pages < MOST_PAGES && (!pages || question.ask_snapshot.first_id);
         pages++) {
        RUMOR_TRY(ask(c, question, &page, err));
        if (!pages && page->type == RUMOR_MSG_SNAPSHOT && page->snapshot.is_stale) {
            uv_sleep(REFRESH_MS); /* It is asking the members for their figures. */
            RUMOR_TRY(ask(c, question, &page, err));
        }
        RUMOR_TRY(add_page(out, page, err));
        question.ask_snapshot.first_id = page->snapshot.next_id;
    }
    return RUMOR_OK;
}

static rumor_status take_snapshot(call *c, void *context, rumor_error *err) {
    rumor_cluster_snapshot **out = context;
    rumor_status status = read_pages(c, out, err);
    if (status != RUMOR_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

rumor_status rumor_ask_for_snapshot_with(const char *address, const rumor_keyring *keys,
                                         rumor_cluster_snapshot **out, rumor_error *err) {
    *out = NULL;
    return call_on(address, keys, take_snapshot, out, err);
}

rumor_status rumor_ask_for_snapshot(const char *address, const rumor_key *key,
                                    rumor_cluster_snapshot **out, rumor_error *err) {
    rumor_keyring keys = key ? rumor_keyring_of(key) : (rumor_keyring){0};
    rumor_status status = rumor_ask_for_snapshot_with(address, key ? &keys : NULL, out, err);
    sodium_memzero(&keys, sizeof keys);
    return status;
}
