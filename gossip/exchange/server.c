#include "gossip/exchange/server.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REQUESTS = 4 * RUMOR_MAX_MEMBERS, MOST_READS = 4 * RUMOR_MOST_IN_FLIGHT };

typedef struct {
    uint64_t key, asker, serial;
    rumor_item item;
    size_t first, count;
    uint64_t digests[RUMOR_MOST_IN_FLIGHT];
    rumor_route route; /* All zeros if it was relayed. */
} request;

rumor_server rumor_server_empty(void) {
    return (rumor_server){.requests = {.item_size = sizeof(request), .limit = MOST_REQUESTS}};
}

/* ---- A member's state ---- */

bool rumor_state_has_optimizer(const rumor_plan_head *head) {
    return !head->is_local && head->kind != RUMOR_ROUND_ENDED && !head->origin;
}

static const rumor_array state_arrays[] = {RUMOR_WEIGHTS, RUMOR_BEST_WEIGHTS, RUMOR_OPTIMIZER};

static size_t values_of(const rumor_traits *traits, const rumor_round_plan *plan,
                        rumor_array array) {
    if (array == RUMOR_OPTIMIZER)
        return rumor_state_has_optimizer(&plan->head) ? traits->optimizer : 0;
    bool has_best =
        traits->regime != RUMOR_REGIME_LOOP && rumor_counters_has_older_best(&plan->counters);
    return array == RUMOR_WEIGHTS || has_best ? traits->parameters : 0;
}

size_t rumor_state_chunks(const rumor_traits *traits, const rumor_round_plan *plan) {
    size_t chunks = 0;
    for (size_t i = 0; i < RUMOR_COUNT(state_arrays); i++)
        chunks += rumor_divide_up(values_of(traits, plan, state_arrays[i]), RUMOR_FRAGMENT);
    return chunks;
}

void rumor_state_locate(const rumor_traits *traits, const rumor_round_plan *plan, size_t chunk,
                        rumor_task *task) {
    for (size_t i = 0; i < RUMOR_COUNT(state_arrays) && !task->count; i++) {
        size_t values = values_of(traits, plan, state_arrays[i]);
        task->array = state_arrays[i];
        task->offset = chunk * RUMOR_FRAGMENT;
        task->count = rumor_min(RUMOR_FRAGMENT, rumor_excess(values, task->offset));
        chunk -= rumor_divide_up(values, RUMOR_FRAGMENT);
    }
}

/* ---- What there is ---- */

static bool is_of_next_round(const rumor_exchange *x, const rumor_item *item) {
    return x->tree.depth && item->parent == x->tree.history;
}

static rumor_availability find_delta(const rumor_exchange *x, const rumor_item *item,
                                     rumor_delta **delta) {
    if (item->history == x->tree.history)
        return rumor_tree_find(&x->tree, item, delta);
    if (item->history == x->last_tree.history)
        return rumor_tree_find(&x->last_tree, item, delta);
    uint64_t target = x->admission.target.history;
    bool may_be_mine = item->is_new && x->admission.stage && !x->admission.is_adopted &&
                       (item->history == target || item->parent == target);
    return is_of_next_round(x, item) || may_be_mine ? RUMOR_PENDING : RUMOR_NEVER_READY;
}

/* The weights stand still while a new member copies them, since the round needs its delta. */
static rumor_availability find_plan(const rumor_exchange *x, uint64_t asker) {
    const rumor_seat *seat = rumor_plan_seat(&x->plan, asker);
    if (!x->has_weights || x->is_stuck)
        return RUMOR_NEVER_READY;
    bool is_final = x->plan.head.kind == RUMOR_ROUND_ENDED && x->budget == x->plan.counters.budget;
    return is_final || (seat && seat->flags & RUMOR_SEAT_NEW) ? RUMOR_READY : RUMOR_PENDING;
}

static rumor_availability find(const rumor_exchange *x, const request *r, rumor_delta **delta) {
    if (r->item.kind == RUMOR_ITEM_DELTA)
        return find_delta(x, &r->item, delta);
    if (r->item.kind == RUMOR_ITEM_PLAN)
        return find_plan(x, r->asker);
    if (x->has_weights && r->item.history == x->plan.head.history)
        return RUMOR_READY;
    return is_of_next_round(x, &r->item) ? RUMOR_PENDING : RUMOR_NEVER_READY;
}

/* ---- Answers ---- */

static void reply(rumor_exchange *x, uint64_t asker, const rumor_route *route,
                  rumor_message message) {
    if (route->caller)
        rumor_send_via(x->group, route, asker, message);
    else
        rumor_send_bulk(x->group, asker, message);
}

static void send_status(rumor_exchange *x, const request *r, rumor_availability availability) {
    reply(x, r->asker, &r->route,
          (rumor_message){.type = RUMOR_MSG_STATUS, .status = {r->serial, availability}});
}

static void send_bytes(rumor_exchange *x, const request *r, rumor_span bytes) {
    for (size_t i = r->first; i < r->first + r->count && i * RUMOR_CHUNK < bytes.size; i++) {
        size_t at = i * RUMOR_CHUNK;
        reply(
            x, r->asker, &r->route,
            (rumor_message){.type = RUMOR_MSG_CHUNK,
                            .chunk = {r->serial,
                                      i,
                                      bytes.size,
                                      {bytes.data + at, rumor_min(RUMOR_CHUNK, bytes.size - at)}}});
    }
}

/* What does not fit in the trainer's queue is asked for again. */
static void read_state(rumor_exchange *x, const request *r) {
    size_t end = rumor_min(r->first + r->count, rumor_state_chunks(&x->job.traits, &x->plan));
    for (size_t i = r->first; i < end && x->server.reads < MOST_READS; i++) {
        rumor_task task = {.kind = RUMOR_TASK_READ,
                           .serial = r->serial,
                           .peer = r->asker,
                           .chunk = i,
                           .held = r->digests[i - r->first],
                           .reply = r->route};
        rumor_state_locate(&x->job.traits, &x->plan, i, &task);
        task.from_shared = task.array == RUMOR_WEIGHTS && rumor_plan_keeps_shared(&x->plan.head);
        x->server.reads++;
        rumor_submit(x, task);
    }
}

void rumor_server_on_read(rumor_exchange *x, const rumor_task *task) {
    x->server.reads--;
    x->server.read_ms = rumor_now_ms(x->group);
    if (!task->failed)
        reply(x, task->peer, &task->reply,
              (rumor_message){.type = RUMOR_MSG_CHUNK,
                              .chunk = {task->serial,
                                        task->chunk,
                                        task->is_held ? RUMOR_CHUNK_IS_HELD : 0,
                                        {task->output, task->output_size}}});
}

static void serve(rumor_exchange *x, const request *r, const rumor_delta *delta) {
    x->server.served_ms = rumor_now_ms(x->group);
    if (delta) {
        send_bytes(x, r, delta->bytes);
    } else if (r->item.kind == RUMOR_ITEM_STATE) {
        read_state(x, r);
    } else {
        size_t size = 0;
        char *plan = rumor_plan_write(&x->plan, &size);
        send_bytes(x, r, (rumor_span){plan, size});
        free(plan);
    }
}

void rumor_server_on_want(rumor_exchange *x, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    const rumor_item *item = &message->want.item;
    request r = {.key =
                     rumor_mix(message->from + (item->kind << 32 | item->low << 16 | item->high)),
                 .asker = message->from,
                 .serial = message->want.serial,
                 .item = *item,
                 .first = message->want.first,
                 .count = message->want.count};
    if (message->want.digests.size)
        memcpy(r.digests, message->want.digests.data, message->want.digests.size);
    if (!message->relayed)
        r.route = *in->origin;
    r.key += item->history;
    rumor_delta *delta = NULL;
    rumor_availability availability = find(x, &r, &delta);
    request *waiting;
    if (availability == RUMOR_PENDING && (waiting = rumor_table_put(&x->server.requests, r.key)))
        *waiting = r;
    if (availability == RUMOR_READY && !message->want.again)
        serve(x, &r, delta);
    else if (availability == RUMOR_READY && item->kind == RUMOR_ITEM_STATE && x->server.reads)
        send_status(x, &r, RUMOR_PENDING);
    else if (availability == RUMOR_NEVER_READY || message->want.again)
        send_status(x, &r, availability);
}

static bool is_gone(const rumor_exchange *x, uint64_t id) {
    const rumor_record *record = rumor_group_find(x->group, id);
    return record && !rumor_record_is_live(record);
}

void rumor_server_tick(rumor_exchange *x) {
    rumor_table *requests = &x->server.requests;
    x->server.is_donating =
        x->server.reads ||
        (x->server.read_ms && !rumor_due(x->group, x->server.read_ms + rumor_timeout_ms(x->group)));
    if (x->server.changes == x->changes)
        return;
    x->server.changes = x->changes;
    for (size_t i = requests->count; i-- > 0;) {
        const request *r = rumor_table_at(requests, i);
        rumor_delta *delta = NULL;
        rumor_availability availability =
            is_gone(x, r->asker) ? RUMOR_NEVER_READY : find(x, r, &delta);
        if (availability == RUMOR_READY)
            serve(x, r, delta);
        else if (availability == RUMOR_NEVER_READY)
            send_status(x, r, availability);
        if (availability != RUMOR_PENDING)
            rumor_table_remove(requests, r->key);
    }
}

/* ---- Who waits ---- */

static const rumor_record *applicant(const rumor_exchange *x, const request *r) {
    const rumor_record *record =
        r->item.kind == RUMOR_ITEM_PLAN ? rumor_group_find(x->group, r->asker) : NULL;
    return record && rumor_record_is_live(record) && record->rows ? record : NULL;
}

bool rumor_server_is_awaited(const rumor_exchange *x) {
    for (size_t i = 0; i < x->server.requests.count; i++) {
        const request *r = rumor_table_at(&x->server.requests, i);
        rumor_delta *delta = NULL;
        if ((applicant(x, r) || r->item.history == x->tree.history) &&
            find(x, r, &delta) == RUMOR_PENDING)
            return true;
    }
    return false;
}

void rumor_server_admit_applicants(const rumor_exchange *x, rumor_round_report *report) {
    for (size_t i = 0; i < x->server.requests.count; i++) {
        const request *r = rumor_table_at(&x->server.requests, i);
        const rumor_record *record = applicant(x, r);
        if (!record || find_plan(x, r->asker) != RUMOR_PENDING)
            continue;
        rumor_seat seat = rumor_seat_of(record);
        seat.flags |= RUMOR_SEAT_NEW;
        rumor_report_amend(report, seat);
    }
}
