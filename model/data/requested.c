#include "model/data/requested.h"

#include "model/data/class_weights.h"
#include "model/data/common/name.h"
#include "model/data/common/shard.h"
#include "model/data/image/resize.h"

rumor_status rumor_requested_check(const rumor_data_config *config, rumor_error *err) {
    rumor_classes classes;
    if (config->classes && rumor_classes_parse(config->classes, &classes, err) != RUMOR_OK)
        return rumor_wrap(err, "--classes");
    if (config->classes && config->task == RUMOR_TASK_REGRESSION)
        return rumor_fail(err, RUMOR_BAD_INPUT, "--task regression takes no --classes");
    return rumor_shard_check(config, err);
}

static rumor_status match_outputs(const rumor_data_config *config, const rumor_schema *job,
                                  rumor_error *err) {
    static const char *const tasks[] = {
        [RUMOR_TASK_CLASSIFICATION] = "classification", [RUMOR_TASK_REGRESSION] = "regression"};
    rumor_data_task theirs = job->classes.count ? RUMOR_TASK_CLASSIFICATION : RUMOR_TASK_REGRESSION;
    rumor_data_task ours = config->classes ? RUMOR_TASK_CLASSIFICATION : config->task;
    if (ours != RUMOR_TASK_AUTO && ours != theirs)
        return rumor_fail(err, RUMOR_REFUSED, "--task is %s here, but %s in the job", tasks[ours],
                          tasks[theirs]);
    if (config->case_sensitive && !job->classes.case_sensitive)
        return rumor_fail(err, RUMOR_REFUSED,
                          "names are --case-sensitive here, but not in the job");
    if (!config->classes)
        return RUMOR_OK;
    rumor_classes classes;
    RUMOR_TRY(rumor_classes_parse(config->classes, &classes, err));
    if (rumor_classes_equal(&classes, &job->classes))
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_REFUSED, "--classes is %s here, but %s in the job",
                      rumor_classes_phrase(&classes).text,
                      rumor_classes_phrase(&job->classes).text);
}

static bool learns_from(const rumor_schema *job, const char *name) {
    for (size_t i = 0; i < job->column_count; i++)
        if (rumor_name_equal(job->columns[i].name, name))
            return true;
    return false;
}

static rumor_status match_columns(const rumor_data_config *config, const rumor_schema *job,
                                  rumor_error *err) {
    if (config->label && !rumor_name_equal(config->label, job->label))
        return rumor_fail(err, RUMOR_REFUSED, "--label is '%s' here, but '%s' in the job",
                          config->label, job->label);
    for (size_t i = 0; i < job->column_count; i++) {
        const char *name = job->columns[i].name;
        bool ignored = rumor_name_in_list(name, config->ignore);
        if (ignored || (config->columns && !rumor_name_in_list(name, config->columns)))
            return rumor_fail(err, RUMOR_REFUSED,
                              "--%s leaves out '%s', but the job learns from it",
                              ignored ? "ignore" : "columns", name);
    }
    for (const char *list = config->columns; list;) {
        char name[RUMOR_COLUMN_NAME_SIZE];
        rumor_name_next(&list, name, sizeof name);
        if (!learns_from(job, name) && !rumor_name_equal(name, job->label) &&
            rumor_data_offers_column(config, name))
            return rumor_fail(err, RUMOR_REFUSED, "--columns has '%s', but the job does not", name);
    }
    return RUMOR_OK;
}

static rumor_status match_image_size(const rumor_data_config *config, const rumor_schema *job,
                                     rumor_error *err) {
    if (!config->image_width)
        return RUMOR_OK;
    rumor_layout layout = rumor_layout_of(&job->shape);
    if (job->input != RUMOR_INPUT_PIXELS || layout.channels == 0)
        return rumor_fail(err, RUMOR_REFUSED, "--image-size is for images, but the job takes none");
    if (layout.width == config->image_width && layout.height == config->image_height)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_REFUSED, "--image-size is %ux%u here, but %zux%zu in the job",
                      config->image_width, config->image_height, layout.width, layout.height);
}

rumor_status rumor_requested_match(const rumor_data_config *config, const rumor_schema *job,
                                   rumor_error *err) {
    RUMOR_TRY(match_outputs(config, job, err));
    RUMOR_TRY(rumor_class_weights_match(config, job, err));
    RUMOR_TRY(match_image_size(config, job, err));
    if (job->input == RUMOR_INPUT_COLUMNS)
        return match_columns(config, job, err);
    if (config->group)
        return rumor_fail(err, RUMOR_REFUSED, "--group is for tables, but the job takes none");
    if (config->label || config->columns || config->ignore)
        return rumor_fail(err, RUMOR_REFUSED,
                          "--label, --columns and --ignore are for tables, but the job takes none");
    return RUMOR_OK;
}
