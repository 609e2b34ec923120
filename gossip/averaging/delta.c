/* A delta's bytes are its values, its changes, its head, the number of changes, and a signature or
 * zeros. */
#include "gossip/averaging/delta.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"

rumor_seat rumor_seat_of(const rumor_record *record) {
    enum { OWN_FLAGS = RUMOR_SEAT_GRADIENTS | RUMOR_SEAT_INSISTS | RUMOR_SEAT_SPENDS_ALL };
    rumor_seat seat = {.id = record->id,
                       .flags = record->seat & OWN_FLAGS,
                       .site = record->site,
                       .rows = record->rows,
                       .held_out = record->held_out,
                       .batch = record->batch,
                       .wait_for = record->wait_for};
    rumor_span_copy(record->name, seat.name, sizeof seat.name);
    return seat;
}

rumor_table rumor_seats_empty(void) {
    return (rumor_table){.item_size = sizeof(rumor_seat), .limit = RUMOR_MAX_MEMBERS};
}

bool rumor_seats_read(rumor_table *seats, rumor_span bytes) {
    for (size_t at = 0; at + sizeof(rumor_seat) <= bytes.size; at += sizeof(rumor_seat)) {
        rumor_seat seat;
        memcpy(&seat, bytes.data + at, sizeof seat);
        rumor_seat *place = rumor_table_put(seats, seat.id);
        if (!place || !seat.id || seat.name[RUMOR_MAX_NAME] ||
            (seat.rows | seat.held_out | seat.batch | seat.wait_for) >= 2 * RUMOR_MAX_COUNT ||
            ((seat.flags & RUMOR_SEAT_NEW) && !seat.rows))
            return false;
        *place = seat;
    }
    return bytes.size % sizeof(rumor_seat) == 0;
}

rumor_round_report rumor_report_empty(void) {
    return (rumor_round_report){.head.exchange_ms = RUMOR_MAX_COUNT,
                                .changes = rumor_seats_empty()};
}

void rumor_report_amend(rumor_round_report *report, rumor_seat change) {
    rumor_seat *known = rumor_table_put(&report->changes, change.id);
    if (!known)
        return;
    uint64_t flags = known->flags | change.flags;
    if (change.flags & RUMOR_SEAT_NEW)
        *known = change;
    if (change.flags & RUMOR_SEAT_UNLIKE)
        known->signature = change.signature;
    known->flags = flags;
}

void rumor_report_merge(rumor_round_report *into, const rumor_round_report *part) {
    rumor_report_head *a = &into->head;
    const rumor_report_head *b = &part->head;
    a->nonce = rumor_mix(a->nonce + b->nonce);
    a->rows = rumor_min(a->rows + b->rows, RUMOR_MAX_COUNT);
    a->samples = rumor_min(a->samples + b->samples, RUMOR_MAX_COUNT);
    a->scored_rows = rumor_min(a->scored_rows + b->scored_rows, RUMOR_MAX_COUNT);
    a->loss = fmin(a->loss + b->loss, DBL_MAX);
    a->best_loss = fmin(a->best_loss + b->best_loss, DBL_MAX);
    a->waited_ms = rumor_max(a->waited_ms, b->waited_ms);
    a->budget = rumor_max(a->budget, b->budget);
    a->elapsed_ms = rumor_max(a->elapsed_ms, b->elapsed_ms);
    a->slowest = b->compute_us > a->compute_us ? b->slowest : a->slowest;
    a->compute_us = rumor_max(a->compute_us, b->compute_us);
    a->coding_us = rumor_max(a->coding_us, b->coding_us);
    a->exchange_ms = rumor_min(a->exchange_ms, b->exchange_ms);
    for (size_t i = 0; i < part->changes.count; i++)
        rumor_report_amend(into, *(const rumor_seat *)rumor_table_at(&part->changes, i));
}

static rumor_delta *wrap(rumor_round_report *report, char *bytes, size_t size, size_t values) {
    rumor_delta *delta = bytes ? malloc(sizeof *delta) : NULL;
    if (delta) {
        *delta = (rumor_delta){1, *report, {bytes, size}, {bytes, values}};
        *report = rumor_report_empty();
    } else {
        free(bytes);
        rumor_table_clear(&report->changes);
    }
    return delta;
}

rumor_delta *rumor_delta_make(rumor_round_report *report, char *values, size_t size) {
    uint32_t count = (uint32_t)report->changes.count;
    size_t changes = count * sizeof(rumor_seat);
    size_t total = size + changes + sizeof report->head + sizeof count + RUMOR_SIGNATURE_BYTES;
    char *bytes = realloc(values, total);
    if (!bytes) {
        free(values);
    } else {
        char *at = count ? mempcpy(bytes + size, report->changes.items, changes) : bytes + size;
        at = mempcpy(mempcpy(at, &report->head, sizeof report->head), &count, sizeof count);
        memset(at, 0, RUMOR_SIGNATURE_BYTES);
    }
    return wrap(report, bytes, total, size);
}

static bool is_sound(const rumor_report_head *head) {
    uint64_t counts[] = {head->rows,        head->samples,   head->budget,      head->elapsed_ms,
                         head->compute_us,  head->coding_us, head->exchange_ms, head->steps,
                         head->scored_rows, head->waited_ms};
    bool sound = isfinite(head->norm + rumor_fingerprint_norm(&head->weights)) && head->norm >= 0 &&
                 isfinite(head->loss) && isfinite(head->best_loss);
    for (size_t i = 0; i < RUMOR_COUNT(counts); i++)
        sound &= counts[i] <= RUMOR_MAX_COUNT;
    return sound;
}

/* Returns the size of the values, or SIZE_MAX. */
static size_t read_report(rumor_round_report *report, const char *bytes, size_t size) {
    uint32_t count;
    if (size < sizeof report->head + sizeof count + RUMOR_SIGNATURE_BYTES)
        return SIZE_MAX;
    size -= sizeof report->head + sizeof count + RUMOR_SIGNATURE_BYTES;
    memcpy(&report->head, bytes + size, sizeof report->head);
    memcpy(&count, bytes + size + sizeof report->head, sizeof count);
    size_t changes = count * sizeof(rumor_seat);
    bool sound = changes <= size && is_sound(&report->head) &&
                 rumor_seats_read(&report->changes, (rumor_span){bytes + size - changes, changes});
    return sound ? size - changes : SIZE_MAX;
}

rumor_delta *rumor_delta_read(char *bytes, size_t size) {
    rumor_round_report report = rumor_report_empty();
    size_t values = read_report(&report, bytes, size);
    if (values == SIZE_MAX) {
        free(bytes);
        bytes = NULL;
    }
    return wrap(&report, bytes, size, values);
}

rumor_delta *rumor_delta_hold(rumor_delta *delta) {
    if (delta)
        delta->holders++;
    return delta;
}

void rumor_delta_release(rumor_delta *delta) {
    if (!delta || --delta->holders)
        return;
    rumor_table_clear(&delta->report.changes);
    free((char *)delta->bytes.data);
    free(delta);
}
