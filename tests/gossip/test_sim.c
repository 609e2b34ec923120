#include "gossip/sim/scenarios.h"
#include "tests/gossip/clusters.h"

TestSuite(sim, .timeout = 600);

Test(sim, fault_schedules_keep_every_invariant) {
    FOR_SEEDS_UP_TO(150) {
        const char *broken = rumor_sim_faults(seed, NULL).broken;
        cr_assert_null(broken, "%s; replay with: rumor sim --schedules 1 --random-seed %u", broken,
                       seed);
    }
}

/* 1194: a node crashes just after it has met the only other site. 1337: members that only dial out
 * would use up the cap of a listener. */
Test(sim, rare_schedules_keep_them_too) {
    cr_assert_null(rumor_sim_faults(1194, NULL).broken);
    cr_assert_null(rumor_sim_faults(1337, NULL).broken);
}

Test(sim, a_seed_replays_exactly) {
    uint64_t trace = rumor_sim_faults(7, NULL).trace;
    cr_assert_eq(rumor_sim_faults(7, NULL).trace, trace);
    cr_assert_neq(rumor_sim_faults(8, NULL).trace, trace);
}

Test(sim, weight_traffic_per_node_grows_with_the_logarithm_of_the_cluster) {
    rumor_scale_result few = rumor_sim_scale((rumor_world_config){.nodes = 12, .latency_ms = 5});
    rumor_scale_result many = rumor_sim_scale((rumor_world_config){.nodes = 144, .latency_ms = 5});
    cr_assert(!few.broken && !many.broken);
    cr_assert_lt(many.weight_bytes, 2.5 * few.weight_bytes);
    cr_assert_lt(many.round_s, 1.1 * few.round_s);
}
