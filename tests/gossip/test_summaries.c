#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/gossip/clusters.h"

TestSuite(summaries, .timeout = 600);

/* A simulated node is named n<index>, and gives its index as its loss. */
static size_t index_of(const rumor_member_snapshot *entry) {
    return strtoul(entry->name + 1, NULL, 10);
}

static uint64_t oldest_in_snapshot(const rumor_world *world, size_t viewer) {
    rumor_cluster_snapshot *snapshot = rumor_world_snapshot(world, viewer);
    cr_assert_eq(snapshot->count, rumor_world_size(world));
    cr_assert_eq(index_of(snapshot->nodes), viewer);
    uint64_t oldest_ms = 0;
    for (size_t i = 0; i < snapshot->count; i++) {
        const rumor_member_snapshot *node = &snapshot->nodes[i];
        const rumor_summary *summary = &node->summary;
        cr_assert(node->has_summary && summary->loss == (double)index_of(node), "%s", node->name);
        cr_assert(isnan(summary->accuracy) && summary->phase == RUMOR_PHASE_TRAINING);
        /* A step takes 100 ms, so the steps that it lacks tell its true age. The core's
         * clock may be half a second stale. */
        uint64_t missed = rumor_world_node(world, index_of(node)).work.steps - summary->step;
        cr_assert_float_eq((double)missed * 100, (double)node->age_ms, 700, "%s", node->name);
        oldest_ms = rumor_max(oldest_ms, node->age_ms);
    }
    free(snapshot);
    return oldest_ms;
}

Test(summaries, every_member_sees_every_other_with_its_true_age) {
    FOR_SEEDS_UP_TO(5) {
        rumor_world_config config = lan(10, seed);
        config.loss = 0.05;
        config.is_watched = true;
        config.exchange_every = 100; /* So that no step waits for a round. */
        rumor_world *world = form(config, 9, (rumor_sim_node_config){0});
        rumor_world_start(world, 9, (rumor_sim_node_config){.no_listen = true});
        pass(world, 20 * SECOND);
        for (size_t viewer = 0; viewer < 10; viewer++)
            cr_assert_lt(oldest_in_snapshot(world, viewer), 8 * SECOND, "seed %u", seed);
        finish(world, seed);
    }
}

static uint64_t summary_bytes_per_node(size_t nodes) {
    rumor_world_config config = lan(nodes, 1);
    config.exchange_every = 50;
    config.is_watched = true;
    rumor_world *world = form_all(config);
    pass(world, 40 * SECOND);
    cr_assert_lt(oldest_in_snapshot(world, 0), 40 * SECOND);
    uint64_t bytes = 0;
    for (size_t i = 0; i < nodes; i++)
        bytes += rumor_world_node(world, i).summary_bytes;
    finish(world, 1);
    return bytes / nodes;
}

Test(summaries, their_cost_to_a_node_does_not_grow_with_the_cluster) {
    uint64_t few = summary_bytes_per_node(32), many = summary_bytes_per_node(96);
    cr_assert(few > 0 && many < few * 11 / 10, "%lu and %lu", few, many);
}

Test(summaries, the_departed_keep_their_last_words_until_their_site_runs_again) {
    rumor_world *world = form_all(lan(3, 1));
    pass(world, 5 * SECOND);
    rumor_world_stop(world, 1);
    uint64_t steps = rumor_world_node(world, 1).work.steps;
    rumor_world_crash(world, 2);
    pass(world, 20 * SECOND);
    rumor_cluster_snapshot *snapshot = rumor_world_snapshot(world, 0);
    cr_assert_eq(snapshot->count, 3);
    for (const rumor_member_snapshot *node = snapshot->nodes + 1; node < snapshot->nodes + 3;
         node++) {
        cr_assert(node->has_summary && node->age_ms >= 19 * SECOND);
        cr_assert_eq(node->state, index_of(node) == 1 ? RUMOR_LEFT : RUMOR_DEAD);
        cr_assert(index_of(node) == 2 ||
                  (node->summary.phase == RUMOR_PHASE_STOPPED && node->summary.step == steps));
    }
    free(snapshot);

    rumor_world_start(world, 1, (rumor_sim_node_config){0});
    rumor_world_start(world, 2, (rumor_sim_node_config){0});
    pass(world, 10 * SECOND);
    cr_assert_lt(oldest_in_snapshot(world, 0), 8 * SECOND);
    finish(world, 1);
}

Test(summaries, the_largest_fits_its_bound_and_survives_the_wire) {
    rumor_dated_summary sent, got;
    memset(&sent, 0xfe, sizeof sent); /* Counts past their limits, and a name without an end. */
    sent.summary.phase = RUMOR_PHASE_STRANDED;
    sent.summary.agreement = RUMOR_AGREEMENT_POOR;
    sent.summary.loss = 0.25;
    char buffer[RUMOR_MAX_SUMMARY_BYTES];
    rumor_writer out = {.data = buffer, .capacity = sizeof buffer};
    rumor_wire_write_summary(&out, &sent);
    cr_assert_not(out.failed);
    rumor_reader in;
    rumor_reader_open(&in, (rumor_span){buffer, out.size});
    cr_assert(rumor_wire_read_summary(&in, &got) && rumor_reader_close(&in));
    cr_assert(got.summary.loss == 0.25 && got.summary.step == RUMOR_MAX_COUNT);
    cr_assert_eq(strlen(got.summary.device), RUMOR_MAX_DEVICE);
}
