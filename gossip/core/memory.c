/* What the core keeps across a restart, as msgpack:
 * [version, lineage, depth, budget, ended, elapsed_ms, counters, [address, ...]] */
#include <stdlib.h>

#include "gossip/core/state.h"

enum { MEMORY_VERSION = 1, FIELDS = 8 };

/* Live members first, then dead ones, which may only have been cut off. A node that has met nobody
 * since its own restart passes on what it remembered. */
static size_t gather_addresses(const rumor_core *core, char out[][RUMOR_MAX_ADDRESS + 1]) {
    size_t count = 0, total = core->members.table.count;
    size_t start = rumor_table_rank(&core->members.table, core->self.id); /* Differs by node. */
    for (uint64_t state = RUMOR_ALIVE; state <= RUMOR_LEFT; state++) {
        for (size_t i = 0; i < total && count < RUMOR_REMEMBERED; i++) {
            const rumor_member *member = rumor_members_at(core, (start + i) % total);
            if (member->record.state == state && !member->record.dial_out)
                rumor_member_address(member, out[count++]);
        }
    }
    for (size_t i = 0; i < core->join.seed_count && count < RUMOR_REMEMBERED; i++) {
        const rumor_seed *seed = &core->join.seeds[i];
        if (!seed->is_me && !seed->has_answered)
            rumor_span_copy(rumor_span_of(seed->address), out[count++], RUMOR_MAX_ADDRESS + 1);
    }
    return count;
}

char *rumor_core_memory(rumor_core *core, const rumor_work *work, size_t *size) {
    rumor_core_count_work(core, work);
    if (!rumor_has_weights(core))
        return NULL;
    const rumor_ledger *ledger = &core->ledger;
    char addresses[RUMOR_REMEMBERED][RUMOR_MAX_ADDRESS + 1];
    size_t address_count = gather_addresses(core, addresses);
    rumor_span counters = {ledger->counters.items, ledger->counters.count * sizeof(rumor_counter)};
    rumor_writer out = {.capacity = counters.size + 2 * sizeof addresses};
    if (!(out.data = malloc(out.capacity)))
        return NULL;

    rumor_write_array(&out, FIELDS);
    rumor_write_number(&out, MEMORY_VERSION);
    rumor_write_number(&out, core->lineage.id);
    rumor_write_number(&out, rumor_min(core->lineage.depth, RUMOR_MAX_COUNT));
    rumor_write_number(&out, ledger->budget);
    rumor_write_number(&out, ledger->ended);
    rumor_write_number(&out, rumor_min(ledger->elapsed_ms, RUMOR_MAX_COUNT));
    rumor_write_bytes(&out, counters);
    rumor_write_array(&out, address_count);
    for (size_t i = 0; i < address_count; i++)
        rumor_write_bytes(&out, rumor_span_of(addresses[i]));
    *size = out.size;
    return out.data;
}

rumor_status rumor_memory_restore(rumor_core *core, rumor_span memory, rumor_error *err) {
    rumor_ledger *ledger = &core->ledger;
    rumor_reader in;
    rumor_reader_open(&in, memory);
    in.failed |= rumor_read_array(&in, FIELDS) != FIELDS;
    in.failed |= rumor_read_number(&in, MEMORY_VERSION) != MEMORY_VERSION;
    core->lineage.id = rumor_read_number(&in, UINT64_MAX);
    core->lineage.depth = rumor_read_number(&in, RUMOR_MAX_COUNT);
    uint64_t budget = rumor_read_number(&in, RUMOR_MAX_COUNT);
    ledger->budget = rumor_max(ledger->budget, budget);
    ledger->ended = rumor_read_number(&in, budget);
    ledger->clock_ms = ledger->elapsed_ms = rumor_read_number(&in, RUMOR_MAX_COUNT);
    rumor_span counters = rumor_read_bytes(&in, RUMOR_MAX_COUNTERS * sizeof(rumor_counter));
    in.failed |= !rumor_ledger_merge(core, counters);
    for (size_t left = rumor_read_array(&in, RUMOR_REMEMBERED); left > 0; left--) {
        rumor_span list = rumor_read_bytes(&in, RUMOR_MAX_ADDRESS);
        char address[RUMOR_MAX_ADDRESS + 1];
        if (rumor_wire_address_ok(list) && rumor_next_address(&list, address))
            rumor_join_add_seed(core, address, false);
    }
    if (!rumor_reader_close(&in) || !core->lineage.id)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the stored cluster state is malformed");
    return RUMOR_OK;
}
