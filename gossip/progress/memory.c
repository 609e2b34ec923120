/* As msgpack: [version, lineage, rounds, budget, ended, elapsed_ms, counters, [address, ...]] */
#include "gossip/progress/memory.h"

#include <stdlib.h>
#include <string.h>

enum { MEMORY_VERSION = 1, FIELDS = 8 };

/* A site may have several, and the job's samples are the sum of all. */
typedef struct {
    uint64_t id, site, rows, samples;
} counter;

char *rumor_memory_write(rumor_memory memory, const rumor_ledger *ledger, const rumor_group *group,
                         size_t *size) {
    char addresses[RUMOR_REMEMBERED][RUMOR_MAX_ADDRESS + 1];
    size_t address_count = rumor_join_addresses(group, addresses), sites = ledger->sites.count;
    counter *counters = calloc(sites, sizeof *counters);
    rumor_writer out = {.capacity = sites * sizeof *counters + 2 * sizeof addresses};
    if (!counters || !(out.data = malloc(out.capacity))) {
        free(counters);
        return NULL;
    }
    for (size_t i = 0; i < sites; i++) {
        const rumor_site_rows *site = rumor_table_at(&ledger->sites, i);
        counters[i] = (counter){site->id, site->id, site->rows,
                                i ? 0 : rumor_min(ledger->samples, RUMOR_MAX_COUNT)};
    }
    rumor_write_array(&out, FIELDS);
    rumor_write_number(&out, MEMORY_VERSION);
    rumor_write_number(&out, memory.lineage);
    rumor_write_number(&out, rumor_min(memory.rounds, RUMOR_MAX_COUNT));
    rumor_write_number(&out, ledger->budget);
    rumor_write_number(&out, memory.has_ended ? ledger->budget : 0);
    rumor_write_number(&out, rumor_min(ledger->elapsed_ms, RUMOR_MAX_COUNT));
    rumor_write_bytes(&out, (rumor_span){(const char *)counters, sites * sizeof *counters});
    rumor_write_array(&out, address_count);
    for (size_t i = 0; i < address_count; i++)
        rumor_write_bytes(&out, rumor_span_of(addresses[i]));
    free(counters);
    *size = out.size;
    return out.data;
}

static bool read_counters(rumor_span counters, rumor_ledger *ledger) {
    for (size_t at = 0; at + sizeof(counter) <= counters.size; at += sizeof(counter)) {
        counter one;
        memcpy(&one, counters.data + at, sizeof one);
        if (rumor_max(one.rows, one.samples) > RUMOR_MAX_COUNT)
            return false;
        rumor_ledger_enrol(ledger, (rumor_site_rows){one.site, one.rows});
        ledger->samples = rumor_min(ledger->samples + one.samples, RUMOR_MAX_COUNT);
    }
    return counters.size % sizeof(counter) == 0;
}

rumor_status rumor_memory_read(rumor_span stored, rumor_memory *out, rumor_ledger *ledger,
                               rumor_group *group, rumor_error *err) {
    rumor_reader in;
    rumor_reader_open(&in, stored);
    in.failed |= rumor_read_array(&in, FIELDS) != FIELDS;
    in.failed |= rumor_read_number(&in, MEMORY_VERSION) != MEMORY_VERSION;
    out->lineage = rumor_read_number(&in, UINT64_MAX);
    out->rounds = rumor_read_number(&in, RUMOR_MAX_COUNT);
    uint64_t budget = rumor_read_number(&in, RUMOR_MAX_COUNT);
    ledger->budget = rumor_max(ledger->budget, budget);
    out->has_ended = rumor_read_number(&in, budget) == ledger->budget;
    ledger->elapsed_ms = rumor_read_number(&in, RUMOR_MAX_COUNT);
    rumor_span counters = rumor_read_bytes(&in, RUMOR_MAX_SITES * sizeof(counter));
    in.failed |= !read_counters(counters, ledger);
    for (size_t left = rumor_read_array(&in, RUMOR_REMEMBERED); left > 0; left--) {
        rumor_span list = rumor_read_bytes(&in, RUMOR_MAX_ADDRESS);
        char address[RUMOR_MAX_ADDRESS + 1];
        if (rumor_wire_address_ok(list) && rumor_next_address(&list, address))
            rumor_join_add_seed(group, address, false);
    }
    if (!rumor_reader_close(&in) || !out->lineage)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the stored cluster state is malformed");
    return RUMOR_OK;
}
