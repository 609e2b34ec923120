/* `rumor sim`: fault schedules, or one run at scale. */
#include <inttypes.h>

#include "gossip/sim/scenarios.h"
#include "node/commands/commands.h"

static rumor_status run_schedules(uint64_t first_seed, uint64_t count, rumor_error *err) {
    uint64_t failures = 0, simulated_ms = 0, trace = 0;
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
        rumor_world_state end = rumor_sim_faults(seed, count == 1 ? stdout : NULL);
        simulated_ms += end.now_ms;
        trace += end.trace;
        failures += end.broken != NULL;
        if (end.broken)
            printf("%s; replay with: rumor sim --schedules 1 --random-seed %" PRIu64 "\n",
                   end.broken, seed);
    }
    printf("schedules %" PRIu64 ", broken %" PRIu64 ", simulated hours %.1f, trace %016" PRIx64
           "\n",
           count, failures, (double)simulated_ms / 3.6e6, trace);
    return failures ? rumor_fail(err, RUMOR_FAILED, "an invariant was broken") : RUMOR_OK;
}

static rumor_status run_at_scale(const rumor_flags *flags, uint64_t seed, rumor_error *err) {
    uint64_t nodes = 100;
    rumor_world_config config = {.random_seed = seed, .latency_ms = 5, .link_rate = 12.5e6};
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_NODES, 2, RUMOR_MAX_MEMBERS, &nodes, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_LATENCY, 1, 5000, &config.latency_ms, err));
    RUMOR_TRY(rumor_flag_real(flags, RUMOR_FLAG_LOSS, 0, 0.5, &config.loss, err));
    RUMOR_TRY(rumor_flag_real(flags, RUMOR_FLAG_LINK_RATE, 1e3, 1e12, &config.link_rate, err));
    config.nodes = nodes;
    config.jitter_ms = config.latency_ms / 2;
    rumor_scale_result result = rumor_sim_scale(config);
    if (result.broken)
        return rumor_fail(err, RUMOR_FAILED, "%s", result.broken);
    printf("nodes                          %" PRIu64 "\n"
           "seconds until all know all     %.1f\n"
           "seconds for a round            %.2f\n"
           "fp32 models sent per round     %.3f\n"
           "other kB/s sent per node       %.1f\n"
           "kB of tables per node          %.1f\n"
           "live nodes declared dead       %" PRIu64 "\n",
           nodes, result.join_s, result.round_s, result.weight_bytes,
           result.control_bytes_per_s / 1e3, result.table_bytes / 1e3, result.false_deaths);
    return RUMOR_OK;
}

rumor_status rumor_simulate(const rumor_flags *flags, rumor_error *err) {
    static const rumor_flag scale_only[] = {RUMOR_FLAG_NODES, RUMOR_FLAG_LATENCY, RUMOR_FLAG_LOSS,
                                            RUMOR_FLAG_LINK_RATE};
    uint64_t seed = 0, schedules = 0;
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_RANDOM_SEED, 0, UINT32_MAX, &seed, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_SCHEDULES, 1, UINT32_MAX, &schedules, err));
    if (!schedules)
        return run_at_scale(flags, seed, err);
    for (size_t i = 0; i < sizeof scale_only / sizeof *scale_only; i++) {
        if (flags->values[scale_only[i]]) {
            rumor_error_set(err, RUMOR_BAD_INPUT,
                            "a fault schedule draws its own cluster and links");
            return rumor_flag_blame(flags, scale_only[i], err);
        }
    }
    return run_schedules(seed, schedules, err);
}
