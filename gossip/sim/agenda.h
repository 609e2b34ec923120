/* gossip/sim/agenda.h: the simulator's future, as a heap. Entries due at the same time come out in
 * the order that they went in, which is what makes a run repeatable. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t at_ms, order;
    uint32_t node, kind;
    uint64_t process; /* Which of the node's processes it is for; 0 for whichever is running. */
    void *packet;
} rumor_appointment;

/* All zeros is empty. */
typedef struct {
    rumor_appointment *heap;
    size_t count, capacity;
    uint64_t added;
} rumor_agenda;

bool rumor_agenda_add(rumor_agenda *agenda, rumor_appointment entry); /* False without memory. */
bool rumor_agenda_take(rumor_agenda *agenda, uint64_t until_ms, rumor_appointment *out);
void rumor_agenda_free(rumor_agenda *agenda); /* And its packets. */
