#include <criterion/criterion.h>

#include "gossip/sim/scenarios.h"

TestSuite(sim, .timeout = 600);

#ifdef __SANITIZE_ADDRESS__
enum { SCHEDULES = 20 }; /* Each takes several times as long, and the plain build runs them all. */
#else
enum { SCHEDULES = 150 };
#endif

Test(sim, fault_schedules_keep_every_invariant) {
    for (unsigned seed = 0; seed < SCHEDULES; seed++) {
        const char *broken = rumor_sim_faults(seed, NULL).broken;
        cr_assert_null(broken, "%s; replay with: rumor sim --schedules 1 --random-seed %u", broken,
                       seed);
    }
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
