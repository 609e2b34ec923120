#include "node/commands/lone_training.h"

#include <libgen.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "gossip/averaging/parameters.h"
#include "gossip/progress/best.h"

enum { SPEAK_EVERY_S = 10 };

typedef struct {
    uint64_t batch;
    double lr;
} step_size;

/* As gossip/averaging/schedule.c has it for one member. A classifier that Muon trains from scratch
 * takes few large steps, and the more of them, the shorter. */
static step_size step_size_of(const rumor_job_terms *terms, uint64_t batch, uint64_t samples) {
    if (strcmp(terms->optimizer, "muon") != 0 || terms->base)
        return (step_size){batch, terms->lr};
    uint64_t fewest = rumor_rule.regimes[RUMOR_REGIME_LARGE_BATCH].fewest_rounds;
    batch = rumor_clamp(samples / fewest, batch, rumor_rule.most_batches * batch);
    double share = fmin(1, (double)fewest * (double)batch / (double)samples);
    return (step_size){batch, terms->lr * pow(share, rumor_rule.rounds_exponent)};
}

/* The pretrained model that the job began with lies beside its result. */
static rumor_status load_base(rumor_trained *trained, rumor_error *err) {
    const rumor_manifest *manifest = trained->model.job.terms.base;
    rumor_path file = trained->path, base = rumor_base_path(dirname(file.text));
    for (size_t i = 0; i < manifest->files.count; i++)
        if (rumor_manifest_verify(manifest, i,
                                  rumor_path_in(base.text, manifest->files.names[i]).text, err))
            return rumor_wrap(err, "the pretrained model that %s began with", trained->path.text);
    RUMOR_TRY(rumor_pretrained_open(base.text, &manifest->files, &trained->pretrained, err));
    return rumor_pretrained_load(&trained->pretrained, trained->learner, err);
}

static rumor_status start_afresh(rumor_trained *trained, const rumor_learner_config *config,
                                 rumor_error *err) {
    const rumor_job_terms *terms = &trained->model.job.terms;
    rumor_learner_free(trained->learner);
    RUMOR_TRY(rumor_learner_new(config, &trained->learner, err));
    rumor_learner_initialize(trained->learner, terms->random_seed);
    return terms->base ? load_base(trained, err) : RUMOR_OK;
}

static void keep_as_best(rumor_learner *learner) {
    rumor_learner_access(learner, RUMOR_LEARNER_BEST, 0, rumor_learner_parameters(learner),
                         rumor_learner_weights(learner), true);
}

rumor_status rumor_train_alone(rumor_trained *trained, const rumor_settings *settings,
                               uint64_t samples, bool keeps_best, rumor_error *err) {
    const rumor_job_terms *terms = &trained->model.job.terms;
    const rumor_data *data = trained->data;
    rumor_learner_config config;
    RUMOR_TRY(rumor_settings_for_learner(settings, &trained->model.job, &config, err));
    config.frozen = config.recipe.head_only;
    RUMOR_TRY(start_afresh(trained, &config, err));
    rumor_learner *learner = trained->learner;
    step_size step = step_size_of(terms, config.batch, samples);
    step.batch = rumor_min(step.batch, rumor_data_train_count(data));
    rumor_cursor cursor = {.random_seed = rumor_mix(terms->random_seed) ^ rumor_data_digest(data)};
    rumor_best best = {0};
    double noise = rumor_data_is_table(data) ? 1 / sqrt((double)rumor_data_eval_count(data)) : 0;
    double spoke_s = rumor_seconds();
    bool is_finite = true;
    while (cursor.position < samples && is_finite) {
        double progress = (double)cursor.position / (double)samples;
        is_finite = isfinite(rumor_learner_step(learner, data, &cursor,
                                                rumor_min(step.batch, samples - cursor.position),
                                                (float)(step.lr * rumor_schedule(progress))));
        RUMOR_TRY(rumor_data_check(data, err));
        uint64_t due = rumor_best_next_score(&best, samples, rumor_data_eval_count(data));
        if (keeps_best && cursor.position >= rumor_min(due, samples)) {
            rumor_data_weigh_eval(trained->data, true);
            rumor_pooled_score score = {.samples = cursor.position,
                                        .loss = rumor_learner_evaluate(learner, data).loss,
                                        .noise = noise,
                                        .is_final = cursor.position >= samples};
            rumor_data_weigh_eval(trained->data, false);
            best.scored_samples = cursor.position;
            if (rumor_best_record(&best, &score))
                keep_as_best(learner);
        }
        if (rumor_seconds() - spoke_s >= SPEAK_EVERY_S) {
            fprintf(stderr, "training alone: %.0f%%\n", 100 * progress);
            spoke_s = rumor_seconds();
        }
    }
    RUMOR_TRY(rumor_learner_check(learner, err));
    if (!is_finite)
        return rumor_fail(err, RUMOR_FAILED,
                          "training alone diverged at the job's --lr %g, so there is nothing to "
                          "compare the shared model with",
                          terms->lr);
    if (best.is_result)
        rumor_learner_swap_best(learner);
    return RUMOR_OK;
}
