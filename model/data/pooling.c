#include "model/data/pooling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "model/data/common/name.h"
#include "model/data/labels.h"

static const char *const TASKS[] = {[RUMOR_TASK_AUTO] = "auto",
                                    [RUMOR_TASK_CLASSIFICATION] = "classification",
                                    [RUMOR_TASK_REGRESSION] = "regression"};

/* ---- The request, and a site's report ---- */

/* Borrowed from its JSON. */
typedef struct {
    rumor_data_config config; /* The founder's label, task, classes and letter case. */
    json_t *columns;
    int chosen; /* By --columns, so that none is unsuited. */
} request_terms;

json_t *rumor_pooling_request(const rumor_loader *table, const rumor_data_config *config,
                              const rumor_schema *own) {
    json_t *columns = json_array();
    const char *name;
    for (size_t i = 0; (name = table->format->column_name(table, i)); i++) {
        char tidy[RUMOR_COLUMN_NAME_SIZE];
        if (rumor_data_offers_column(config, name) && !rumor_name_equal(name, own->label) &&
            rumor_column_name(name, tidy, &(rumor_error){0}) == RUMOR_OK &&
            json_array_append_new(columns, json_string(tidy)) != 0) {
            json_decref(columns);
            return NULL;
        }
    }
    return json_pack("{ss ss ss* sb sb so}", "label", own->label, "task", TASKS[config->task],
                     "classes", config->classes, "case_sensitive", config->case_sensitive, "chosen",
                     config->columns != NULL, "columns", columns);
}

static rumor_status read_request(const json_t *json, request_terms *out, rumor_error *err) {
    *out = (request_terms){0};
    rumor_data_config *config = &out->config;
    const char *task = "";
    int case_sensitive = 0;
    bool is_sound =
        json_unpack((json_t *)json, "{ss ss s?s sb sb so}", "label", &config->label, "task", &task,
                    "classes", &config->classes, "case_sensitive", &case_sensitive, "chosen",
                    &out->chosen, "columns", &out->columns) == 0 &&
        json_array_size(out->columns) <= RUMOR_MAX_COLUMNS;
    config->case_sensitive = case_sensitive;
    while (config->task < RUMOR_TASK_REGRESSION && strcmp(task, TASKS[config->task]) != 0)
        config->task++;
    for (size_t i = 0; is_sound && i < json_array_size(out->columns); i++)
        is_sound = json_is_string(json_array_get(out->columns, i));
    if (is_sound && strcmp(task, TASKS[config->task]) == 0)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT, "the request for statistics is malformed");
}

static const char *requested_name(const request_terms *request, size_t column) {
    return json_string_value(json_array_get(request->columns, column));
}

static rumor_status report_label(rumor_loader *const *tables, size_t count,
                                 const rumor_data_config *config, const request_terms *request,
                                 rumor_schema *scratch, json_t *report, rumor_error *err) {
    const rumor_data_config *asked = &request->config;
    if (config->label ? !rumor_name_equal(config->label, asked->label)
                      : rumor_name_in_list(asked->label, config->ignore))
        return rumor_fail(err, RUMOR_REFUSED, "the founder's label, '%.100s', is not this site's",
                          asked->label);
    memset(scratch, 0, sizeof *scratch);
    scratch->input = RUMOR_INPUT_COLUMNS;
    RUMOR_TRY(rumor_column_name(asked->label, scratch->label, err));
    if (asked->classes)
        RUMOR_TRY(rumor_classes_parse(asked->classes, &scratch->classes, err));
    rumor_classes_set_case(&scratch->classes, asked->case_sensitive);
    for (size_t i = 0; i < count; i++)
        RUMOR_TRY(tables[i]->format->fit(tables[i], asked, scratch, NULL, err));
    rumor_label_statistics label;
    RUMOR_TRY(rumor_labels_measure(tables, count, asked->task, &scratch->classes, &label, err));
    return json_object_set_new(report, "label", rumor_label_statistics_to_json(&label))
               ? rumor_out_of_memory(err)
               : RUMOR_OK;
}

static rumor_status fill_report(rumor_loader *const *tables, size_t count,
                                const rumor_data_config *config, const json_t *json,
                                rumor_schema *scratch, json_t *report, rumor_error *err) {
    request_terms request;
    RUMOR_TRY(read_request(json, &request, err));
    RUMOR_TRY(report_label(tables, count, config, &request, scratch, report, err));
    for (size_t i = 0; i < json_array_size(request.columns); i++) {
        const char *name = requested_name(&request, i);
        rumor_column_statistics column = {.kind = RUMOR_COLUMN_ABSENT};
        if (rumor_data_offers_column(config, name))
            RUMOR_TRY(tables[0]->format->measure(tables[0], name, request.chosen, &column, err));
        if (json_array_append_new(json_object_get(report, "columns"),
                                  rumor_column_statistics_to_json(&column)) != 0)
            return rumor_out_of_memory(err);
    }
    if (json_dumpb(report, NULL, 0, JSON_COMPACT) <= RUMOR_MAX_REPORT_BYTES)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: its statistics take more than %d bytes",
                      tables[0]->path, RUMOR_MAX_REPORT_BYTES);
}

rumor_status rumor_pooling_report(rumor_loader *const *tables, size_t count,
                                  const rumor_data_config *config, const json_t *request,
                                  rumor_schema *scratch, json_t **out, rumor_error *err) {
    *out = json_pack("{sI s[]}", "rows", (json_int_t)tables[0]->rows, "columns");
    rumor_status status = *out ? fill_report(tables, count, config, request, scratch, *out, err)
                               : rumor_out_of_memory(err);
    if (status != RUMOR_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

/* ---- Merging ---- */

typedef struct {
    const char *name;
    const json_t *columns, *label;
    uint64_t rows;
    uint64_t key; /* Of its report, whatever the order of the columns. */
} site;

typedef struct {
    request_terms request;
    const rumor_schema *own;
    rumor_warnings *warnings;
    size_t site_count;
    site sites[RUMOR_MAX_POOLED_SITES];
    rumor_category categories[RUMOR_MAX_POOLED_SITES * RUMOR_MAX_COLUMN_CATEGORIES];
    rumor_schema schema;
} pool;

static bool founder_learns(const pool *p, const char *name) {
    for (size_t i = 0; i < p->own->column_count; i++)
        if (rumor_name_equal(p->own->columns[i].name, name))
            return true;
    return false;
}

static int absorb(const char *bytes, size_t size, void *context) {
    uint64_t *key = context;
    for (size_t i = 0; i < size; i++)
        *key = rumor_mix(*key ^ (uint8_t)bytes[i]);
    return 0;
}

static uint64_t key_of(const json_t *json, uint64_t key) {
    json_dump_callback(json, absorb, &key, JSON_ENCODE_ANY | JSON_SORT_KEYS);
    return key;
}

static rumor_status read_site(const pool *p, const rumor_site_report *given, site *out,
                              rumor_error *err) {
    const json_t *report = given->report;
    *out = (site){.name = given->site,
                  .columns = json_object_get(report, "columns"),
                  .label = json_object_get(report, "label"),
                  .rows = (uint64_t)json_integer_value(json_object_get(report, "rows"))};
    if (!report)
        return rumor_fail(err, RUMOR_BAD_INPUT, "it could not report on the label '%.100s'",
                          p->own->label);
    rumor_label_statistics label;
    bool is_sound = out->rows > 0 && out->rows <= RUMOR_MAX_SAMPLES &&
                    json_array_size(out->columns) == json_array_size(p->request.columns) &&
                    rumor_label_statistics_from_json(out->label, out->rows, &label);
    out->key = key_of(out->label, out->rows);
    for (size_t i = 0; is_sound && i < json_array_size(out->columns); i++) {
        const char *name = requested_name(&p->request, i);
        const json_t *json = json_array_get(out->columns, i);
        rumor_column_statistics column;
        is_sound = rumor_column_statistics_from_json(json, out->rows, &column);
        if (is_sound && column.kind == RUMOR_COLUMN_ABSENT && founder_learns(p, name))
            return rumor_fail(err, RUMOR_BAD_INPUT, "it lacks or ignores the column '%.100s'",
                              name);
        out->key += key_of(json, rumor_name_key(name));
    }
    return is_sound ? RUMOR_OK : rumor_fail(err, RUMOR_BAD_INPUT, "its report is malformed");
}

static int by_key(const void *a, const void *b) {
    const site *x = a, *y = b;
    return (x->key > y->key) - (x->key < y->key);
}

/* Sums of floats depend on their order, so the sites get one that their reports decide. */
static void admit_sites(pool *p, rumor_site_report *reports, size_t count) {
    for (rumor_site_report *given = reports; given < reports + count; given++) {
        given->fits = json_is_null(given->report);
        if (given->fits || p->site_count == RUMOR_MAX_POOLED_SITES)
            continue;
        site *next = &p->sites[p->site_count];
        rumor_error why;
        given->fits = read_site(p, given, next, &why) == RUMOR_OK;
        if (!given->fits)
            rumor_warn(p->warnings, "the job is made without the statistics of %s: %s", given->site,
                       why.message);
        else if (!bsearch(next, p->sites, p->site_count, sizeof *next, by_key))
            qsort(p->sites, ++p->site_count, sizeof *next, by_key);
    }
}

/* The sites whose means of some number are the lowest and the highest. */
typedef struct {
    rumor_tally all, low, high;
    const char *low_site, *high_site;
} pooled_numbers;

static void add_numbers(pooled_numbers *numbers, const site *from, const rumor_tally *tally) {
    if (tally->count == 0)
        return;
    if (numbers->all.count == 0 || tally->mean < numbers->low.mean) {
        numbers->low = *tally;
        numbers->low_site = from->name;
    }
    if (numbers->all.count == 0 || tally->mean > numbers->high.mean) {
        numbers->high = *tally;
        numbers->high_site = from->name;
    }
    rumor_tally_merge(&numbers->all, tally);
}

/* A scaling that spans two units fits both, so no site would notice them by itself. */
static rumor_scaling scaling_of(const pool *p, const char *name, const pooled_numbers *numbers) {
    if (rumor_tallies_are_apart(&numbers->low, &numbers->high))
        rumor_warn(p->warnings,
                   "column '%.100s' averages %g at %s and %g at %s; same units, and are missing "
                   "values left empty?",
                   name, numbers->low.mean, numbers->low_site, numbers->high.mean,
                   numbers->high_site);
    return rumor_tally_scaling(&numbers->all);
}

/* The kind is that of most rows. A column that some site lacks is left out. */
static rumor_status merge_column(pool *p, size_t index, uint64_t rows, rumor_error *err) {
    uint64_t votes[RUMOR_COLUMN_KINDS] = {0};
    pooled_numbers numbers = {0};
    size_t count = 0;
    for (const site *s = p->sites; s < p->sites + p->site_count; s++) {
        rumor_column_statistics column;
        rumor_column_statistics_from_json(json_array_get(s->columns, index), s->rows, &column);
        votes[column.kind] += s->rows;
        add_numbers(&numbers, s, &column.numbers);
        memcpy(p->categories + count, column.categories,
               column.category_count * sizeof *p->categories);
        count += column.category_count;
    }
    uint64_t as_numbers = votes[RUMOR_COLUMN_NUMBERS], as_names = votes[RUMOR_COLUMN_CATEGORIES];
    if (votes[RUMOR_COLUMN_ABSENT] || as_numbers + as_names <= votes[RUMOR_COLUMN_UNSUITED])
        return RUMOR_OK;
    rumor_column *added;
    RUMOR_TRY(rumor_schema_add_column(&p->schema, requested_name(&p->request, index), &added, err));
    if (as_numbers > as_names) {
        added->scaling = scaling_of(p, added->name, &numbers);
        added->gaps = numbers.all.count < rows;
        return RUMOR_OK;
    }
    count = rumor_categories_keep_commonest(p->categories,
                                            rumor_categories_merge(p->categories, count));
    for (size_t i = 0; i < count; i++)
        RUMOR_TRY(rumor_schema_add_category(&p->schema, p->categories[i].hash, err));
    return RUMOR_OK;
}

static void count_classes(const pool *p, rumor_totals *totals) {
    for (const site *s = p->sites; s < p->sites + p->site_count; s++) {
        rumor_label_statistics label;
        rumor_label_statistics_from_json(s->label, s->rows, &label);
        for (size_t i = 0; i < label.classes.count; i++) {
            int found = rumor_classes_find(&p->schema.classes, label.classes.names[i]);
            if (found >= 0)
                totals->class_counts[found] += label.counts[i];
        }
    }
}

static rumor_status merge_labels(pool *p, uint64_t rows, rumor_error *err) {
    const rumor_data_config *asked = &p->request.config;
    rumor_classes *classes = &p->schema.classes;
    if (asked->classes) {
        *classes = p->own->classes;
        return RUMOR_OK;
    }
    pooled_numbers numbers = {0};
    uint64_t with_amounts = 0, with_numbers = 0;
    rumor_error too_many = {0};
    for (const site *s = p->sites; s < p->sites + p->site_count; s++) {
        rumor_label_statistics label;
        rumor_label_statistics_from_json(s->label, s->rows, &label);
        add_numbers(&numbers, s, &label.numbers);
        with_amounts += label.classes.count == 0 ? s->rows : 0;
        with_numbers += label.numbers.count > 0 ? s->rows : 0;
        for (size_t i = 0; i < label.classes.count; i++) {
            const char *name = label.classes.names[i];
            if (rumor_classes_find(classes, name) < 0)
                rumor_classes_append(classes, name, strlen(name), &too_many);
        }
    }
    /* One large site with amounts settles it, since they could never be classes. */
    bool are_numbers = asked->task == RUMOR_TASK_AUTO && 2 * with_numbers > rows;
    if (classes->count == 0 || (are_numbers && (4 * with_amounts > rows ||
                                                classes->count > RUMOR_MOST_NUMBERED_CLASSES))) {
        classes->count = 0;
        p->schema.target =
            numbers.all.count > 0 ? scaling_of(p, p->own->label, &numbers) : p->own->target;
        return RUMOR_OK;
    }
    rumor_classes_sort(classes);
    if (too_many.status != RUMOR_OK)
        *err = too_many;
    return too_many.status;
}

static rumor_status merge(pool *p, rumor_totals *totals, rumor_error *err) {
    rumor_schema *schema = &p->schema;
    schema->input = RUMOR_INPUT_COLUMNS;
    schema->classes.case_sensitive = p->own->classes.case_sensitive;
    memcpy(schema->label, p->own->label, sizeof schema->label);
    memcpy(schema->group, p->own->group, sizeof schema->group);
    for (size_t i = 0; i < p->site_count; i++)
        totals->rows += p->sites[i].rows;
    for (size_t i = 0; i < json_array_size(p->request.columns); i++)
        RUMOR_TRY(merge_column(p, i, totals->rows, err));
    if (schema->column_count == 0)
        return RUMOR_OK;
    rumor_schema_sort_columns(schema);
    RUMOR_TRY(rumor_schema_measure_columns(schema, err));
    RUMOR_TRY(merge_labels(p, totals->rows, err));
    count_classes(p, totals);
    totals->sites = p->site_count;
    return RUMOR_OK;
}

rumor_status rumor_pooling_merge(const json_t *request, rumor_site_report *reports, size_t count,
                                 rumor_schema *schema, rumor_totals *totals,
                                 rumor_warnings *warnings, rumor_error *err) {
    *totals = (rumor_totals){0};
    pool *p = calloc(1, sizeof *p);
    if (!p)
        return rumor_out_of_memory(err);
    p->own = schema;
    p->warnings = warnings;
    rumor_status status = read_request(request, &p->request, err);
    if (status == RUMOR_OK) {
        admit_sites(p, reports, count);
        status = merge(p, totals, err);
    }
    if (totals->sites > 0)
        *schema = p->schema;
    free(p);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "with all sites' statistics");
}
