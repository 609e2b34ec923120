#include "model/data/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/data/common/name.h"

enum { NUMERIC_PERCENT = 90 }; /* From here on, the other labels are mistakes. */

/* What a pass over all labels finds. */
typedef struct {
    size_t present;
    rumor_tally numbers;
    rumor_classes classes;
    rumor_error not_classes; /* The first reason why they cannot be classes, */
    rumor_error not_numbers; /* or amounts. */
} census;

bool rumor_label_is_missing(rumor_label label) {
    return !label.text && !isfinite(label.number);
}

rumor_phrase rumor_label_name(rumor_label label) {
    rumor_phrase name;
    if (label.text)
        rumor_name_tidy(label.text, name.text, sizeof name.text);
    else
        snprintf(name.text, sizeof name.text, "%.15g", label.number + 0); /* -0 is 0. */
    return name;
}

static void count_label(census *c, rumor_loader *loader, size_t row) {
    rumor_label label = loader->format->label(loader, row);
    if (rumor_label_is_missing(label))
        return;
    c->present++;
    rumor_tally_add(&c->numbers, label.number);
    if (isnan(label.number) && c->not_numbers.status == RUMOR_OK) {
        rumor_error_set(&c->not_numbers, RUMOR_BAD_INPUT,
                        "the label '%s' is not a number; correct it, or give --task classification",
                        rumor_label_name(label).text);
        rumor_loader_blame(loader, row, &c->not_numbers);
    }
    if (c->not_classes.status != RUMOR_OK)
        return;
    rumor_phrase name = rumor_label_name(label);
    if (rumor_classes_find(&c->classes, name.text) < 0 &&
        rumor_classes_append(&c->classes, name.text, strlen(name.text), &c->not_classes))
        rumor_loader_blame(loader, row, &c->not_classes);
}

static bool looks_like_amounts(const census *c, rumor_input input) {
    if (100 * c->numbers.count < NUMERIC_PERCENT * c->present)
        return false;
    if (c->numbers.fractional || c->not_classes.status != RUMOR_OK)
        return true;
    /* Image sets number their classes, however many there are. */
    return input != RUMOR_INPUT_PIXELS &&
           (c->classes.count > RUMOR_MOST_NUMBERED_CLASSES ||
            (c->classes.count > 2 && 2 * c->classes.count > c->present));
}

static rumor_status conclude(const census *c, rumor_data_task task, rumor_schema *out,
                             rumor_error *err) {
    bool regression =
        task == RUMOR_TASK_AUTO ? looks_like_amounts(c, out->input) : task == RUMOR_TASK_REGRESSION;
    const rumor_error *obstacle = regression ? &c->not_numbers : &c->not_classes;
    if (obstacle->status != RUMOR_OK) {
        *err = *obstacle;
        if (!regression && *out->label)
            rumor_wrap(err, "with '%s' as the label (see --label)", out->label);
        return err->status;
    }
    if (regression) {
        out->target = rumor_tally_scaling(&c->numbers);
    } else {
        out->classes = c->classes;
        rumor_classes_sort(&out->classes);
    }
    return RUMOR_OK;
}

rumor_status rumor_labels_describe(rumor_loader *const *loaders, size_t count,
                                   const rumor_data_config *config, rumor_schema *out,
                                   rumor_error *err) {
    if (config->classes) {
        RUMOR_TRY(rumor_classes_parse(config->classes, &out->classes, err));
        rumor_classes_set_case(&out->classes, config->case_sensitive);
        return RUMOR_OK;
    }
    census c = {.classes.case_sensitive = config->case_sensitive};
    for (size_t i = 0; i < count; i++)
        for (size_t row = 0; row < loaders[i]->rows; row++)
            count_label(&c, loaders[i], row);
    if (c.present == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no row has a label", loaders[0]->path);
    /* Folders are classes, even if their names are numbers. */
    bool by_folder = loaders[0]->files && config->task == RUMOR_TASK_AUTO;
    return conclude(&c, by_folder ? RUMOR_TASK_CLASSIFICATION : config->task, out, err);
}

void rumor_labels_count(rumor_loader *loader, const rumor_classes *classes, uint64_t *counts) {
    memset(counts, 0, classes->count * sizeof *counts);
    for (size_t row = 0; classes->count > 0 && row < loader->rows; row++) {
        rumor_label label = loader->format->label(loader, row);
        int found = rumor_classes_find(classes, rumor_label_name(label).text);
        if (found >= 0 && !rumor_label_is_missing(label))
            counts[found]++;
    }
}

rumor_status rumor_labels_measure(rumor_loader *const *loaders, size_t count, rumor_data_task task,
                                  const rumor_classes *given, rumor_label_statistics *out,
                                  rumor_error *err) {
    *out = (rumor_label_statistics){.classes = *given};
    if (given->count == 0) {
        census c = {.classes.case_sensitive = given->case_sensitive};
        for (size_t row = 0; row < loaders[0]->rows; row++)
            count_label(&c, loaders[0], row);
        if (c.numbers.count == c.present && c.present >= RUMOR_FEWEST_REPORTED)
            out->numbers = c.numbers;
        for (size_t row = 0; count > 1 && row < loaders[1]->rows; row++)
            count_label(&c, loaders[1], row);
        bool regression = task == RUMOR_TASK_AUTO ? looks_like_amounts(&c, RUMOR_INPUT_COLUMNS)
                                                  : task == RUMOR_TASK_REGRESSION;
        const rumor_error *obstacle = regression ? &c.not_numbers : &c.not_classes;
        if (obstacle->status != RUMOR_OK) {
            *err = *obstacle;
            return err->status;
        }
        if (!regression)
            out->classes = c.classes;
        rumor_classes_sort(&out->classes);
    }
    rumor_labels_count(loaders[0], &out->classes, out->counts);
    return RUMOR_OK;
}
