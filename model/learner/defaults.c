/* What a job gets unless its founder says otherwise, and the schedule of its learning rate. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "model/learner/learner.h"
#include "model/optimizers/optimizer.h"

static const double WARM_UP = 0.03;       /* Of the budget. */
static const double WARM_UP_START = 0.01; /* Of the peak rate. */

typedef struct {
    const char *optimizer;
    double adamw_lr, sgd_lr, muon_lr;
    size_t batch;
    rumor_recipe recipe;
} habit;

static const habit CLASSIFIERS[] = {
    [RUMOR_MLP] = {"adamw", 3e-3, 0.05, 0.16, 64, {0}},
    [RUMOR_CNN] = {"adamw", 3e-3, 0.05, 0.16, 64, {0}},
    [RUMOR_RESNET] =
        {"adamw", 1e-2, 0.1, 0.16, 64, {.augment = RUMOR_AUGMENT_SHIFT | RUMOR_AUGMENT_FLIP}},
};

static const habit PRETRAINED_RESNETS[] = {
    [RUMOR_FINE_TUNING] = {"adamw",
                           3e-4,
                           5e-3,
                           2e-3,
                           16,
                           {.clip = 1, .augment = RUMOR_AUGMENT_CROP | RUMOR_AUGMENT_FLIP}},
    [RUMOR_ADAPTING] =
        {"adamw", 1e-2, 0.05, 0.1, 16, {.augment = RUMOR_AUGMENT_CROP | RUMOR_AUGMENT_FLIP}},
};

static const habit LANGUAGE_MODELS[] = {
    [RUMOR_FROM_SCRATCH] = {"muon", 3e-3, 0.1, 0.04, 12, {.clip = 1}},
    [RUMOR_FINE_TUNING] = {"adamw", 1e-4, 1e-3, 5e-4, 4, {.clip = 1}},
    [RUMOR_ADAPTING] = {"adamw", 2e-3, 0.02, 5e-3, 4, {.clip = 1}},
};

rumor_status rumor_model_defaults(const char *model, rumor_training training, const char *optimizer,
                                  rumor_defaults *out, rumor_error *err) {
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(model, &spec, err));
    if (rumor_spec_is_pretrained_resnet(&spec) && training == RUMOR_FROM_SCRATCH)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s is a pretrained model, so --model must name its folder", model);
    const habit *usual = rumor_spec_is_language(&spec)            ? &LANGUAGE_MODELS[training]
                         : rumor_spec_is_pretrained_resnet(&spec) ? &PRETRAINED_RESNETS[training]
                                                                  : &CLASSIFIERS[spec.family];
    const rumor_optimizer_kind *kind;
    RUMOR_TRY(rumor_optimizer_find(optimizer ? optimizer : usual->optimizer, &kind, err));
    *out = (rumor_defaults){.optimizer = kind->name,
                            .lr = strcmp(kind->name, "adamw") == 0 ? usual->adamw_lr
                                  : strcmp(kind->name, "sgd") == 0 ? usual->sgd_lr
                                                                   : usual->muon_lr,
                            .batch = usual->batch,
                            .recipe = usual->recipe};
    return RUMOR_OK;
}

bool rumor_model_suits_muon(const char *model) {
    rumor_spec spec;
    return rumor_spec_parse(model, &spec, &(rumor_error){0}) == RUMOR_OK &&
           (spec.family == RUMOR_CNN || (spec.family == RUMOR_MLP && spec.count > 0));
}

double rumor_schedule(double fraction) {
    if (fraction < WARM_UP)
        return fmax(fraction / WARM_UP, WARM_UP_START);
    return fmax((1 - fraction) / (1 - WARM_UP), 0);
}
