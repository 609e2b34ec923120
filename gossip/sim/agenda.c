#include "gossip/sim/agenda.h"

#include <stdlib.h>

static bool before(const rumor_appointment *a, const rumor_appointment *b) {
    return a->at_ms != b->at_ms ? a->at_ms < b->at_ms : a->order < b->order;
}

bool rumor_agenda_add(rumor_agenda *agenda, rumor_appointment entry) {
    if (agenda->count == agenda->capacity) {
        size_t capacity = 2 * agenda->capacity + 64;
        rumor_appointment *heap = realloc(agenda->heap, capacity * sizeof *heap);
        if (!heap)
            return false;
        agenda->heap = heap;
        agenda->capacity = capacity;
    }
    entry.order = agenda->added++;
    size_t hole = agenda->count++;
    for (; hole && before(&entry, &agenda->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        agenda->heap[hole] = agenda->heap[(hole - 1) / 2];
    agenda->heap[hole] = entry;
    return true;
}

bool rumor_agenda_take(rumor_agenda *agenda, uint64_t until_ms, rumor_appointment *out) {
    rumor_appointment *heap = agenda->heap;
    if (!agenda->count || heap[0].at_ms > until_ms)
        return false;
    *out = heap[0];
    rumor_appointment last = heap[--agenda->count];
    size_t hole = 0;
    for (size_t child = 1; child < agenda->count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < agenda->count && before(&heap[child + 1], &heap[child]);
        if (!before(&heap[child], &last))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    return true;
}

void rumor_agenda_free(rumor_agenda *agenda) {
    for (size_t i = 0; i < agenda->count; i++)
        free(agenda->heap[i].packet);
    free(agenda->heap);
}
