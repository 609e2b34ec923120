/* As msgpack: [version, lineage, rounds, budget, ended, elapsed_ms, sites, [address, ...]], and
 * from version 2 on also [..., samples, best]. */
#include "gossip/progress/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEMORY_VERSION = 2, FIELDS = 10, VERSION_1_FIELDS = 8 };

char *rumor_memory_write(rumor_memory memory, const rumor_counters *counters,
                         const rumor_group *group, size_t *size) {
    char addresses[RUMOR_REMEMBERED][RUMOR_MAX_ADDRESS + 1];
    size_t address_count = rumor_join_addresses(group, addresses);
    rumor_span sites = rumor_counters_sites(counters);
    rumor_writer out = {.capacity = sites.size + 2 * sizeof addresses};
    if (!(out.data = malloc(out.capacity)))
        return NULL;
    rumor_write_array(&out, FIELDS);
    rumor_write_number(&out, MEMORY_VERSION);
    rumor_write_number(&out, memory.lineage);
    rumor_write_number(&out, rumor_min(memory.rounds, RUMOR_MAX_COUNT));
    rumor_write_number(&out, counters->budget);
    rumor_write_number(&out, counters->closed_budget);
    rumor_write_number(&out, rumor_min(counters->elapsed_ms, RUMOR_MAX_COUNT));
    rumor_write_bytes(&out, sites);
    rumor_write_array(&out, address_count);
    for (size_t i = 0; i < address_count; i++)
        rumor_write_bytes(&out, rumor_span_of(addresses[i]));
    rumor_write_number(&out, rumor_min(counters->samples, RUMOR_MAX_COUNT));
    rumor_write_bytes(&out, (rumor_span){(const char *)&counters->best, sizeof counters->best});
    *size = out.size;
    return out.data;
}

/* Version 1 has a counter for each process of a site, and knows no names. */
static bool read_version_1_sites(rumor_counters *counters, rumor_span bytes) {
    struct {
        uint64_t id, site, rows, samples;
    } counter;
    for (size_t at = 0; at + sizeof counter <= bytes.size; at += sizeof counter) {
        memcpy(&counter, bytes.data + at, sizeof counter);
        if (rumor_max(counter.rows, counter.samples) > RUMOR_MAX_COUNT)
            return false;
        counters->samples = rumor_min(counters->samples + counter.samples, RUMOR_MAX_COUNT);
        const rumor_site *known = rumor_table_find(&counters->sites, counter.site);
        rumor_site *site = rumor_counters_enrol(counters, counter.site,
                                                rumor_max(counter.rows, known ? known->rows : 0));
        if (!site)
            continue;
        site->samples += (double)counter.samples;
        site->flags = RUMOR_SITE_SERVED;
        snprintf(site->name, sizeof site->name, "site-%04x", (unsigned)(site->id >> 48));
    }
    counters->best.spends_all = true;
    return bytes.size % sizeof counter == 0;
}

static void read_addresses(rumor_reader *in, rumor_group *group) {
    for (size_t left = rumor_read_array(in, RUMOR_REMEMBERED); left > 0; left--) {
        rumor_span list = rumor_read_bytes(in, RUMOR_MAX_ADDRESS);
        char address[RUMOR_MAX_ADDRESS + 1];
        if (rumor_wire_address_ok(list) && rumor_next_address(&list, address))
            rumor_join_add_seed(group, address, RUMOR_SEED_REMEMBERED);
    }
}

rumor_status rumor_memory_read(rumor_span stored, rumor_memory *out, rumor_counters *counters,
                               rumor_group *group, rumor_error *err) {
    rumor_reader in;
    rumor_reader_open(&in, stored);
    size_t fields = rumor_read_array(&in, FIELDS);
    uint64_t version = rumor_read_number(&in, MEMORY_VERSION);
    in.failed |= !version || fields != (version == 1 ? VERSION_1_FIELDS : FIELDS);
    out->lineage = rumor_read_number(&in, UINT64_MAX);
    out->rounds = rumor_read_number(&in, RUMOR_MAX_COUNT);
    uint64_t budget = rumor_read_number(&in, RUMOR_MAX_COUNT);
    counters->budget = rumor_max(counters->budget, budget);
    counters->closed_budget = rumor_read_number(&in, budget);
    counters->elapsed_ms = rumor_read_number(&in, RUMOR_MAX_COUNT);
    rumor_span sites = rumor_read_bytes(&in, RUMOR_MAX_SITES * sizeof(rumor_site));
    read_addresses(&in, group);
    if (version == 1) {
        in.failed |= !read_version_1_sites(counters, sites);
    } else {
        counters->samples = rumor_read_number(&in, RUMOR_MAX_COUNT);
        in.failed |=
            !rumor_counters_read(counters, sites, rumor_read_bytes(&in, sizeof counters->best));
    }
    /* The trainer may not yet have kept the weights that the score is of, so it is taken again. */
    counters->best.panel = 0;
    if (!rumor_reader_close(&in) || !out->lineage)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the stored cluster state is malformed");
    return RUMOR_OK;
}
