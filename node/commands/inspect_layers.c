#include "node/commands/inspect_layers.h"

#include <string.h>

#include "base/util.h"

typedef struct {
    int name_width, kind_width;
    size_t parameters;
    double step_s; /* 0 without a profile. */
} totals;

static totals add_up(const rumor_learner *learner, double optimizer_s) {
    totals all = {.name_width = (int)strlen("optimizer"), .step_s = optimizer_s};
    rumor_layer_info layer;
    for (size_t i = 0; rumor_learner_layer(learner, i, &layer); i++) {
        all.name_width = (int)rumor_max((uint64_t)all.name_width, strlen(layer.name));
        all.kind_width = (int)rumor_max((uint64_t)all.kind_width, strlen(layer.kind));
        all.parameters += layer.parameters;
        all.step_s += layer.forward_s + layer.backward_s;
    }
    return all;
}

static void print_layers(const rumor_learner *learner, const totals *all, bool profile) {
    printf("\n%-*s  %-*s %12s %11s", all->name_width, "layer", all->kind_width, "kind", "output",
           "parameters");
    if (profile)
        printf(" %11s %11s %6s", "forward ms", "backward ms", "share");
    putchar('\n');
    rumor_layer_info layer;
    for (size_t i = 0; rumor_learner_layer(learner, i, &layer); i++) {
        printf("%-*s  %-*s %12s %11zu", all->name_width, layer.name, all->kind_width, layer.kind,
               layer.shape, layer.parameters);
        if (profile)
            printf(" %11.3f %11.3f %5.1f%%", 1e3 * layer.forward_s, 1e3 * layer.backward_s,
                   100 * (layer.forward_s + layer.backward_s) / all->step_s);
        putchar('\n');
    }
}

rumor_status rumor_inspect_layers(const rumor_settings *settings, const rumor_node_job *job,
                                  bool profile, rumor_error *err) {
    rumor_learner_config config;
    rumor_learner *learner;
    RUMOR_TRY(rumor_settings_for_learner(settings, job, &config, err));
    if (!profile) {
        config.optimizer = NULL;
        config.device = "cpu";
    }
    RUMOR_TRY(rumor_learner_new(&config, &learner, err));
    if (profile)
        rumor_learner_initialize(learner, 0);
    double optimizer_s = profile ? rumor_learner_profile(learner) : 0;
    totals all = add_up(learner, optimizer_s);
    print_layers(learner, &all, profile);
    if (profile)
        printf("%-*s  %-*s %36s %11.3f %5.1f%%\n", all.name_width, "optimizer", all.kind_width,
               config.optimizer, "", 1e3 * optimizer_s, 100 * optimizer_s / all.step_s);

    printf("\nparameters  %zu", all.parameters);
    if (rumor_learner_trainable(learner) != all.parameters)
        printf(", of which %zu train", rumor_learner_trainable(learner));
    putchar('\n');
    if (profile)
        printf("step        %.3f ms for %zu samples on %s (%s)\n", 1e3 * all.step_s, config.batch,
               rumor_learner_device(learner), rumor_learner_details(learner));
    rumor_status status = rumor_learner_check(learner, err);
    rumor_learner_free(learner);
    return status;
}
