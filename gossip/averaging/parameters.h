/* gossip/averaging/parameters.h: the tuned numbers of the averaging rule. docs/averaging.md gives
 * the formulas that they go into. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "gossip/wire/wire.h"

/* Members must take the same decisions from the same facts, so any change to the rule or to its
 * numbers raises this. Peers of another protocol version are refused. */
enum { RUMOR_RULE_VERSION = 4 };
_Static_assert((int)RUMOR_RULE_VERSION == RUMOR_PROTOCOL_VERSION, "a new rule is a new protocol");

/* How a job's optimizer responds to larger batches and to local steps. */
typedef enum {
    RUMOR_REGIME_ADAPTIVE,    /* A classifier with AdamW. */
    RUMOR_REGIME_LARGE_BATCH, /* A classifier with Muon, which does best in few, large steps. */
    RUMOR_REGIME_PRETRAINING, /* A new language model with Muon. */
    RUMOR_REGIME_FIXED_RATE,  /* Any other, whose learning rate is not to be raised. */
    RUMOR_REGIME_LOOP,        /* Someone else's loop, which gossip cannot pace. */
    RUMOR_REGIMES,
} rumor_regime;

/* What the rule knows of a job. It is the same on every member. */
typedef struct {
    rumor_regime regime;
    size_t parameters;
    size_t trainable; /* The first so many have gradients; normalisation statistics follow. */
    size_t fixed;     /* The last so many may hold any bits: they are copied, and never averaged. */
    size_t optimizer; /* Values in the optimizer's state. */
    uint64_t batch;   /* The model's usual batch. */
    uint64_t exchange_every; /* Steps in a round, or 0 to choose them. */
    bool has_noisy_scores;   /* A held-out sample is one row of a table, and so says little. */
} rumor_traits;

typedef struct {
    struct {
        uint64_t fewest_rounds; /* The batch stops growing where a job would have fewer. */
        double most_lr_scale;   /* The rate follows the square root of that batch, up to this. */
    } regimes[RUMOR_REGIMES];

    /* Gradient rounds. */
    uint64_t most_batches;  /* The largest batch, as a multiple of the model's usual one. */
    double rounds_exponent; /* A large-batch rate falls as this power of the rounds. */
    double trivial_ms;      /* Overhead of the whole job that is not worth any loss of quality. */
    double smoothing;       /* The weight of the latest timing. */
    unsigned least_bits, first_bits, most_bits; /* For each value. */
    double patient_ms; /* If an exchange outlasts this and the computing, values get a bit fewer. */

    /* Local rounds. */
    double exchange_share; /* Of a step. A quicker exchange costs less than local steps lose. */
    uint64_t least_steps, most_loop_steps, fewest_local_rounds;
    double least_site; /* Over the mean rows. A smaller site would all but vanish in local steps. */
    double link_margin;       /* A round lasts this many exchanges... */
    double coding_share;      /* ...and long enough that coding takes no more of it than this. */
    double loop_coding_share; /* The same for a loop, whose hooks cost something too. */
    unsigned local_bits;
    uint64_t weights_every; /* Rounds, for loops that share their gradients in the others. */
    double most_local_rate; /* In pretraining, the rate grows as the members' root, up to this. */

    /* Sparse local rounds in pretraining, which send few values and take a longer outer step. */
    double density;         /* The share of the values that is sent. */
    double least_sends;     /* In a job, of each weight on average. */
    double outer_rate;      /* Times the square root of the members... */
    double most_outer_rate; /* ...up to this. */
    double inner_rate, lookahead, keep;

    /* Coding. */
    size_t tiny_model;   /* With no more values than this, headers outweigh them... */
    unsigned fine_bits;  /* ...so they get these, as a last round does. */
    unsigned relay_bits; /* Added for a mean that is passed on, whose error is not fed back. */

    /* Unlike data. */
    unsigned skew_readings, least_readings;
    /* Momentum makes local steps persist even on like data, so they have the higher threshold. */
    double gradient_threshold, local_threshold, most_threshold;
    /* If the other sites add less than this share of their weight to the mean, a site's delta
     * dominates it, and is compared with it whole. */
    double drowned_share;
    /* While the data are compared, a site's gradient has at least `least_samples`, so that it is
     * not all noise; but not if the comparison would then take over `comparing_share` of the job.
     * It has at most the share `most_overlap` of the site's rows. */
    uint64_t least_samples;
    double comparing_share, most_overlap;
    /* Reading rows again correlates the deltas of like data too. This is the safety factor on that.
     */
    double overlap_margin;

    /* Outliers. */
    double weights_tolerance;
    double gradient_limit, local_limit; /* Times the median norm. */
} rumor_parameters;

extern const rumor_parameters rumor_rule;
