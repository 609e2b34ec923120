/* `rumor inspect`: what a model holds, or what a job would make of a data set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "model/data/common/schema.h"
#include "model/hub/weights.h"
#include "node/commands/commands.h"
#include "node/commands/inspect_layers.h"
#include "node/commands/trained.h"

typedef struct {
    rumor_settings settings;
    bool profile;
    rumor_trained trained; /* For data, what a founder would have before its first step. */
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
    if (schema->input == RUMOR_INPUT_TOKENS) {
        printf("input       %s tokens, from a vocabulary of %zu\ntask        the next token\n",
               shape.text, schema->vocabulary);
        return;
    }
    if (schema->input == RUMOR_INPUT_COLUMNS) {
        printf("input       %s values, from these columns:\n", shape.text);
        for (size_t i = 0; i < schema->column_count; i++)
            print_column(&schema->columns[i]);
        printf("label       %s\n", schema->label);
        if (*schema->group)
            printf("group       %s\n", schema->group);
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
    for (size_t i = 0; i < schema->classes.count; i++) {
        printf("%s %s", i ? "," : "", schema->classes.names[i]);
        if (schema->is_weighted)
            printf(" (weight %.3g)", schema->class_weights[i]);
    }
    putchar('\n');
}

static void print_tensor(const rumor_tensor *tensor, int name_width) {
    static const char optimizer_prefix[] = "optimizer.";
    if (!rumor_tensor_is_float(tensor) ||
        !strncmp(tensor->name, optimizer_prefix, strlen(optimizer_prefix)))
        return;
    rumor_phrase name = {""}, shape = {""};
    rumor_text_append(name.text, sizeof name.text, "%s", tensor->name);
    rumor_text_clean(name.text);
    size_t count = 1;
    for (size_t i = 0; i < tensor->rank; count *= tensor->shape[i++])
        rumor_text_append(shape.text, sizeof shape.text, "%s%zu", i ? "x" : "", tensor->shape[i]);
    rumor_tally tally = {0};
    for (size_t i = 0; i < count; i++)
        rumor_tally_add(&tally, rumor_tensor_value(tensor, i));
    printf("%-*s %12s %10zu %10.4g %10.4g %10.4g %10.4g", name_width, name.text, shape.text, count,
           tally.mean, tally.count ? sqrt(tally.squares / (double)tally.count) : 0, tally.least,
           tally.most);
    if (tally.count < count)
        printf("  %zu not finite", count - tally.count);
    putchar('\n');
}

static int print_tensor_heading(size_t longest_name) {
    int width = (int)rumor_clamp(longest_name, strlen("tensor"), 80);
    printf("\n%-*s %12s %10s %10s %10s %10s %10s\n", width, "tensor", "shape", "values", "mean",
           "std", "min", "max");
    return width;
}

static void print_saved_tensors(const rumor_safetensors *file) {
    size_t count, longest = 0;
    const rumor_tensor *tensors = rumor_safetensors_tensors(file, &count);
    for (size_t i = 0; i < count; i++)
        longest = rumor_max(longest, strlen(tensors[i].name));
    int width = print_tensor_heading(longest);
    for (size_t i = 0; i < count; i++)
        print_tensor(&tensors[i], width);
}

static rumor_status print_pretrained_tensors(const rumor_pretrained *pretrained, rumor_error *err) {
    rumor_hub_weights *weights;
    RUMOR_TRY(rumor_hub_weights_open(pretrained->dir.text, &pretrained->files, &weights, err));
    size_t count = 0, longest = 0;
    for (const rumor_tensor *tensor; (tensor = rumor_hub_weights_at(weights, count)); count++)
        longest = rumor_max(longest, strlen(tensor->name));
    int width = print_tensor_heading(longest);
    for (size_t i = 0; i < count; i++)
        print_tensor(rumor_hub_weights_at(weights, i), width);
    rumor_hub_weights_close(weights);
    return RUMOR_OK;
}

static rumor_status inspect_model(inspection *in, const char *path, rumor_error *err) {
    rumor_trained *trained = &in->trained;
    rumor_job_terms *terms = &trained->model.job.terms;
    const rumor_job_terms *requested = &in->settings.requested;
    rumor_path checkpoint = rumor_path_in(path, RUMOR_CHECKPOINT_NAME);
    if (rumor_path_exists(checkpoint.text) && !rumor_path_exists(rumor_model_path(path).text))
        path = checkpoint.text;
    RUMOR_TRY(rumor_trained_find(trained, path, requested->context, err));
    if (rumor_schema_from_json(trained->model.job.schema, &in->schema, err) != RUMOR_OK)
        return rumor_wrap(err, "%s", path);
    rumor_text_clean(terms->model);
    printf("model       %s\n", terms->model);
    if (trained->model.tensors) {
        printf("job         %s, founded for %s\n", rumor_recipe_in_words(terms).text,
               rumor_budget_in_words(terms->unit, terms->budget).text);
        print_schema(&in->schema);
        print_saved_tensors(trained->model.tensors);
        rumor_saved_drop_tensors(&trained->model);
    } else {
        terms->recipe.lora = requested->recipe.lora;
        print_schema(&in->schema);
        RUMOR_TRY(print_pretrained_tensors(&trained->pretrained, err));
    }
    if (*requested->optimizer)
        memcpy(terms->optimizer, requested->optimizer, sizeof terms->optimizer);
    return rumor_inspect_layers(&in->settings, &trained->model.job, in->profile, err);
}

static rumor_status print_report(rumor_data *data, bool is_private, rumor_error *err) {
    if (is_private) {
        puts("\nWith --dp-epsilon, this site gives a founder no sums, counts, categories or "
             "classes.");
        return RUMOR_OK;
    }
    json_t *request = rumor_data_request(data), *report = NULL;
    rumor_status status =
        request ? rumor_data_report(data, request, &report, err) : rumor_out_of_memory(err);
    if (json_is_null(report)) {
        puts("\nWith so few rows, this site gives a founder no sums, counts, categories or "
             "classes.");
    } else if (report) {
        puts(
            "\nBefore a job starts, its founder gets this site's sums and counts of the columns "
            "that it\n"
            "names, and every member gets the pooled scaling, categories and classes. Whoever can\n"
            "guess a category can confirm it by its hash. A founder with this table would get:\n");
        const json_t *columns = json_object_get(report, "columns");
        printf("  %-24s %lld\n  %-24s ", "(rows)",
               (long long)json_integer_value(json_object_get(report, "rows")), "(label)");
        json_dumpf(json_object_get(report, "label"), stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        for (size_t i = 0; i < json_array_size(columns); i++) {
            printf("\n  %-24s ",
                   json_string_value(json_array_get(json_object_get(request, "columns"), i)));
            json_dumpf(json_array_get(columns, i), stdout, JSON_COMPACT | JSON_ENCODE_ANY);
        }
        putchar('\n');
    }
    json_decref(report);
    json_decref(request);
    return status;
}

static rumor_status inspect_data(inspection *in, rumor_error *err) {
    rumor_settings *settings = &in->settings;
    rumor_trained *trained = &in->trained;
    rumor_node_job *job = &trained->model.job;
    RUMOR_TRY(rumor_settings_open_model(settings, &trained->pretrained, err));
    RUMOR_TRY(rumor_data_open(&settings->data, &trained->data, err));
    RUMOR_TRY(rumor_job_found(&settings->requested, &trained->pretrained, trained->data, job, err));
    if (rumor_job_bind(job, &trained->pretrained, trained->data, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    RUMOR_TRY(rumor_schema_from_json(job->schema, &in->schema, err));
    for (size_t i = 0; rumor_data_warning(trained->data, i); i++)
        fprintf(stderr, "rumor: warning: %s\n", rumor_data_warning(trained->data, i));

    bool is_given = *settings->requested.model;
    printf("data        %s\n", rumor_data_summary(trained->data));
    print_schema(&in->schema);
    printf("model       %s%s\n", job->terms.model,
           is_given ? "" : ", unless --model names another");
    if (is_given || in->profile)
        RUMOR_TRY(rumor_inspect_layers(settings, job, in->profile, err));
    if (rumor_data_is_table(trained->data))
        RUMOR_TRY(print_report(trained->data, settings->dp_epsilon > 0, err));
    puts("\nNo sample leaves this site. Its count of samples does, and the weights, which can "
         "reveal\n"
         "something of the data. If it founds the job, so does this schema:\n");
    json_dumpf(job->schema, stdout, JSON_COMPACT);
    putchar('\n');
    return RUMOR_OK;
}

static rumor_status inspect(inspection *in, const rumor_flags *flags, rumor_error *err) {
    RUMOR_TRY(rumor_settings_read(flags, &in->settings, err));
    in->profile = flags->values[RUMOR_FLAG_PROFILE];
    const char *path = in->settings.data.path;
    if (!path)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "inspect needs a path: a model, a state directory or a data set");
    return rumor_trained_is_at(path) ? inspect_model(in, path, err) : inspect_data(in, err);
}

rumor_status rumor_inspect(const rumor_flags *flags, rumor_error *err) {
    inspection *in = calloc(1, sizeof *in);
    if (!in)
        return rumor_out_of_memory(err);
    rumor_status status = inspect(in, flags, err);
    rumor_trained_close(&in->trained);
    free(in->settings.requested.base);
    free(in);
    return status;
}
