#include "gossip/averaging/parameters.h"

const rumor_parameters rumor_rule = {
    .regimes =
        {
            [RUMOR_REGIME_ADAPTIVE] = {.fewest_rounds = 500, .most_lr_scale = 2},
            [RUMOR_REGIME_LARGE_BATCH] = {.fewest_rounds = 70, .most_lr_scale = 1},
            [RUMOR_REGIME_PRETRAINING] = {.fewest_rounds = 250, .most_lr_scale = 1},
            [RUMOR_REGIME_FIXED_RATE] = {.fewest_rounds = 500, .most_lr_scale = 1},
            [RUMOR_REGIME_LOOP] = {.fewest_rounds = 1, .most_lr_scale = 1},
        },

    .most_batches = 128,
    .rounds_exponent = 0.75,
    .trivial_ms = 10000,
    .smoothing = 0.25,
    .least_bits = 4,
    .first_bits = 5,
    .most_bits = 6,
    .patient_ms = 500,

    .exchange_share = 0.25,
    .least_steps = 10,
    .most_loop_steps = 200,
    .fewest_local_rounds = 50,
    .least_site = 0.25,
    .link_margin = 1.5,
    .coding_share = 0.02,
    .loop_coding_share = 0.01,
    .local_bits = 4,
    .weights_every = 16,
    .most_local_rate = 2,

    .density = 1.0 / 64,
    .least_sends = 2,
    .outer_rate = 1.1,
    .most_outer_rate = 3,
    .inner_rate = 0.55,
    .lookahead = 0.65,
    .keep = 0.97,

    .tiny_model = 4096,
    .fine_bits = 12,
    .relay_bits = 2,

    .skew_readings = 16,
    .least_readings = 4,
    .gradient_threshold = 0.1,
    .local_threshold = 0.4,
    .most_threshold = 0.6,
    .drowned_share = 0.25,
    .least_samples = 16,
    .comparing_share = 0.2,
    .most_overlap = 0.25,
    .overlap_margin = 1.5,

    .weights_tolerance = 0.1,
    .gradient_limit = 30,
    .local_limit = 5,
};
