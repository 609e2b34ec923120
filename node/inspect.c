/* `rumor inspect`: what a saved model holds, or what a job would make of a data set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "model/data/path.h"
#include "model/data/schema.h"
#include "node/commands.h"
#include "node/files.h"
#include "node/saved.h"
#include "node/settings.h"

typedef struct {
    rumor_saved model;
    rumor_data *data;
    json_t *proposal;
    rumor_schema schema;
} inspection;

static void print_column(const rumor_column *column) {
    printf("  %-24s ", column->name);
    if (column->category_count > 0)
        printf("categories: %zu\n", column->category_count);
    else
        printf("number: mean %.6g, scale %.6g%s\n", column->scaling.mean, column->scaling.scale,
               column->gaps ? ", some missing" : "");
}

static void print_schema(const rumor_schema *schema) {
    rumor_phrase shape = rumor_shape_phrase(&schema->shape);
    if (schema->input == RUMOR_INPUT_COLUMNS) {
        printf("input       %s values, from these columns:\n", shape.text);
        for (size_t i = 0; i < schema->column_count; i++)
            print_column(&schema->columns[i]);
        printf("label       %s\n", schema->label);
    } else {
        printf("input       %s %s\n", shape.text,
               schema->input == RUMOR_INPUT_PIXELS ? "pixels" : "numbers");
    }
    if (schema->classes.count == 0) {
        printf("task        regression: mean %.6g, scale %.6g\n", schema->target.mean,
               schema->target.scale);
        return;
    }
    printf("task        classification\nclasses    ");
    for (size_t i = 0; i < schema->classes.count; i++)
        printf("%s %s", i ? "," : "", schema->classes.names[i]);
    putchar('\n');
}

/* Returns how many values it has. */
static size_t print_tensor(const rumor_tensor *tensor) {
    rumor_phrase name = {""}, shape = {""};
    rumor_text_append(name.text, sizeof name.text, "%s", tensor->name);
    rumor_text_clean(name.text);
    for (size_t i = 0; i < tensor->rank; i++)
        rumor_text_append(shape.text, sizeof shape.text, "%s%zu", i ? "x" : "", tensor->shape[i]);
    size_t count = tensor->bytes / sizeof(float);
    rumor_tally tally = {0};
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, (const char *)tensor->data + i * sizeof value, sizeof value);
        rumor_tally_add(&tally, value);
    }
    printf("%-20s %12s %10zu %10.4g %10.4g %10.4g %10.4g", name.text, shape.text, count, tally.mean,
           tally.count ? sqrt(tally.squares / (double)tally.count) : 0, tally.least, tally.most);
    if (tally.count < count)
        printf("  %zu not finite", count - tally.count);
    putchar('\n');
    return count;
}

static rumor_status inspect_model(inspection *in, const char *path, rumor_error *err) {
    static const char optimizer_prefix[] = "optimizer.";
    RUMOR_TRY(rumor_model_read(path, &in->model, err));
    if (rumor_schema_from_json(in->model.job.schema, &in->schema, err) != RUMOR_OK)
        return rumor_wrap(err, "%s", path);
    rumor_job_terms *terms = &in->model.job.terms;
    rumor_text_clean(terms->model);
    rumor_text_clean(terms->optimizer);
    printf("model       %s\njob         %s at lr %g, founded for %s\n", terms->model,
           terms->optimizer, terms->lr, rumor_budget_in_words(terms->unit, terms->budget).text);
    print_schema(&in->schema);

    printf("\n%-20s %12s %10s %10s %10s %10s %10s\n", "tensor", "shape", "values", "mean", "std",
           "min", "max");
    size_t count, parameters = 0;
    const rumor_tensor *tensors = rumor_safetensors_tensors(in->model.tensors, &count);
    for (const rumor_tensor *tensor = tensors; tensor < tensors + count; tensor++)
        if (tensor->dtype == RUMOR_DTYPE_F32 &&
            strncmp(tensor->name, optimizer_prefix, strlen(optimizer_prefix)) != 0)
            parameters += print_tensor(tensor);
    printf("\nparameters  %zu\n", parameters);
    return RUMOR_OK;
}

static rumor_status inspect_data(inspection *in, const rumor_data_config *config,
                                 rumor_error *err) {
    RUMOR_TRY(rumor_data_open(config, &in->data, err));
    RUMOR_TRY(rumor_data_check_founder(in->data, err));
    in->proposal = rumor_data_schema(in->data);
    if (!in->proposal)
        return rumor_out_of_memory(err);
    if (rumor_data_bind(in->data, in->proposal, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    RUMOR_TRY(rumor_schema_from_json(in->proposal, &in->schema, err));
    for (size_t i = 0; rumor_data_warning(in->data, i); i++)
        fprintf(stderr, "rumor: warning: %s\n", rumor_data_warning(in->data, i));

    printf("data        %s\n", rumor_data_summary(in->data));
    print_schema(&in->schema);
    printf("model       %s, unless --model names another\n\n", rumor_data_default_model(in->data));
    puts(
        "No sample leaves this site. Its count of samples does, and the weights, which can reveal\n"
        "something of the data. If it founds the job, so does this schema:\n");
    json_dumpf(in->proposal, stdout, JSON_COMPACT);
    putchar('\n');
    return RUMOR_OK;
}

static rumor_status inspect(inspection *in, const rumor_flags *flags, rumor_error *err) {
    rumor_settings settings;
    RUMOR_TRY(rumor_settings_read(flags, &settings, err));
    const char *path = settings.data.path;
    if (!path)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "inspect needs a path: a model, a state directory or a data set");
    if (rumor_path_ends_with(path, ".safetensors"))
        return inspect_model(in, path, err);
    static const char *const saved[] = {"model.safetensors", "checkpoint.safetensors", NULL};
    for (const char *const *name = saved; *name; name++)
        if (rumor_path_exists(rumor_path_in(path, *name).text))
            return inspect_model(in, rumor_path_in(path, *name).text, err);
    return inspect_data(in, &settings.data, err);
}

rumor_status rumor_inspect(const rumor_flags *flags, rumor_error *err) {
    inspection *in = calloc(1, sizeof *in);
    if (!in)
        return rumor_out_of_memory(err);
    rumor_status status = inspect(in, flags, err);
    json_decref(in->proposal);
    rumor_data_close(in->data);
    rumor_saved_free(&in->model);
    free(in);
    return status;
}
