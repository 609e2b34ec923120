#include "node/commands/scorecard.h"

#include <math.h>

#include "base/util.h"
#include "node/system/log.h"
#include "node/watch/fields.h"
#include "node/watch/terminal.h"

enum { MOST_MATRIX_CLASSES = 20 }; /* In text. */

enum { CLASS_FIGURES = 3 }; /* The first of these. */

static const struct {
    const char *field;
    bool is_amount; /* It may be of any size. */
} figures[] = {
    {"majority_share", false}, {"balanced_accuracy", false}, {"auc", false},
    {"eval_loss", false},      {"accuracy", false},          {"rmse", true},
    {"perplexity", true},
};

static json_t *class_fields(const rumor_class_scores *scores, const rumor_classes *names,
                            const uint32_t *confusion) {
    json_t *classes = json_array(), *matrix = json_array();
    for (size_t i = 0; i < scores->class_count; i++) {
        rumor_class_counts counts = scores->classes[i];
        json_t *row = json_array();
        for (size_t j = 0; j < scores->class_count; j++)
            json_array_append_new(row, json_integer(confusion[i * scores->class_count + j]));
        json_array_append_new(matrix, row);
        // clang-format off
        json_array_append_new(classes, json_pack("{so sI sI so so}",
            "name", rumor_json_text(names->names[i]),
            "samples", (json_int_t)counts.samples,
            "predicted", (json_int_t)counts.predicted,
            "recall", rumor_json_number(rumor_recall(counts)),
            "precision", rumor_json_number(rumor_precision_of(counts))));
        // clang-format on
    }
    // clang-format off
    return json_pack("{so so sI so so so}",
        "balanced_accuracy", rumor_json_number(scores->balanced_accuracy),
        "auc", rumor_json_number(scores->auc),
        "auc_samples", (json_int_t)scores->ranked,
        "majority_share", rumor_json_number(scores->majority_share),
        "classes", classes,
        "confusion", matrix);
    // clang-format on
}

static json_t *warnings_of(const rumor_metrics *metrics, const rumor_data *data) {
    const rumor_class_scores *scores = &metrics->scores;
    rumor_class_warning missed = rumor_never_predicted(scores, &rumor_data_job(data)->classes);
    json_t *warnings = json_array();
    if (rumor_data_late_warning(data))
        json_array_append_new(warnings, rumor_json_text(rumor_data_late_warning(data)));
    if (!isfinite(metrics->loss))
        json_array_append_new(warnings, json_string("the model's answers are not finite"));
    if (*missed.text)
        json_array_append_new(warnings, rumor_json_text(missed.text));
    if (scores->ranked < scores->samples)
        json_array_append_new(warnings,
                              json_sprintf("the AUC is of an even spread of %zu of the %zu samples",
                                           scores->ranked, scores->samples));
    return warnings;
}

rumor_status rumor_scorecard_make(rumor_learner *learner, const rumor_data *data, json_t **out,
                                  rumor_error *err) {
    *out = NULL;
    rumor_metrics metrics = rumor_learner_evaluate(learner, data);
    RUMOR_TRY(rumor_learner_check(learner, err));
    RUMOR_TRY(rumor_data_check(data, err));
    const char *name = metrics.regression ? "rmse" : metrics.language ? "perplexity" : "accuracy";
    double score = metrics.regression ? metrics.rmse
                   : metrics.language ? exp(metrics.loss)
                                      : metrics.accuracy;
    json_t *card =
        json_pack("{sI so so}", "samples", (json_int_t)rumor_data_eval_count(data), "eval_loss",
                  rumor_json_number(metrics.loss), name, rumor_json_number(score));
    bool classifies = !metrics.regression && !metrics.language;
    if ((classifies &&
         json_object_update_new(card, class_fields(&metrics.scores, &rumor_data_job(data)->classes,
                                                   rumor_learner_confusion(learner)))) ||
        json_object_set_new(card, "warnings", warnings_of(&metrics, data))) {
        json_decref(card);
        return rumor_out_of_memory(err);
    }
    *out = card;
    return RUMOR_OK;
}

void rumor_scorecard_warn(const json_t *card, const char *prefix) {
    const json_t *warnings = json_object_get(card, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        fprintf(stderr, "rumor: warning: %s%s\n", prefix,
                json_string_value(json_array_get(warnings, i)));
}

typedef struct {
    char text[32];
} cell;

static cell share_of(const json_t *object, const char *field) {
    cell c = {"-"};
    if (!isnan(rumor_field_number(object, field)))
        snprintf(c.text, sizeof c.text, "%.4f", rumor_field_number(object, field));
    return c;
}

/* One that is not known is "nan", which programs can still read as a number. */
static cell figure_of(const json_t *card, size_t index) {
    cell c;
    snprintf(c.text, sizeof c.text, figures[index].is_amount ? "%.6g" : "%.4f",
             rumor_field_number(card, figures[index].field));
    return c;
}

static const char *name_of(const json_t *classes, size_t index) {
    return rumor_field_text(json_array_get(classes, index), "name");
}

static int padding_of(const char *text, size_t width) {
    return (int)rumor_excess(width, rumor_terminal_width(text));
}

static size_t widest_name(const json_t *classes, const char *title) {
    size_t width = strlen(title);
    for (size_t i = 0; i < json_array_size(classes); i++)
        width = rumor_max(width, rumor_terminal_width(name_of(classes, i)));
    return width;
}

static void begin_row(const char *name, size_t width) {
    fprintf(stderr, "  %s%*s", name, padding_of(name, width), "");
}

static void print_classes(const json_t *classes) {
    size_t width = widest_name(classes, "class");
    begin_row("class", width);
    fputs("     count  recall  precision\n", stderr);
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *entry = json_array_get(classes, i);
        begin_row(name_of(classes, i), width);
        fprintf(stderr, "  %8.0f  %6s  %9s\n", rumor_field_number(entry, "samples"),
                share_of(entry, "recall").text, share_of(entry, "precision").text);
    }
    fputc('\n', stderr);
}

static void print_confusion(const json_t *card) {
    static const char corner[] = "true \\ predicted";
    const json_t *classes = json_object_get(card, "classes");
    size_t count = json_array_size(classes), width = widest_name(classes, corner);
    if (count > MOST_MATRIX_CLASSES) {
        fprintf(stderr, "  the confusion matrix of more than %d classes is in --json\n\n",
                MOST_MATRIX_CLASSES);
        return;
    }
    size_t digits = (size_t)snprintf(NULL, 0, "%.0f", rumor_field_number(card, "samples"));
    begin_row(corner, width);
    for (size_t j = 0; j < count; j++)
        fprintf(stderr, "  %*s%s", padding_of(name_of(classes, j), digits), "",
                name_of(classes, j));
    fputc('\n', stderr);
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(json_object_get(card, "confusion"), i);
        begin_row(name_of(classes, i), width);
        for (size_t j = 0; j < count; j++)
            fprintf(stderr, "  %*.0f",
                    (int)rumor_max(digits, rumor_terminal_width(name_of(classes, j))),
                    json_number_value(json_array_get(row, j)));
        fputc('\n', stderr);
    }
    fputc('\n', stderr);
}

/* Programs rely on the three lines of the standard output, so the rest goes to stderr. */
void rumor_scorecard_print(const json_t *card) {
    const json_t *classes = json_object_get(card, "classes");
    if (json_array_size(classes)) {
        print_classes(classes);
        print_confusion(card);
        for (size_t i = 0; i < CLASS_FIGURES; i++)
            fprintf(stderr, "%-17s %s\n", figures[i].field, figure_of(card, i).text);
        fputc('\n', stderr);
    }
    printf("samples    %.0f\n", rumor_field_number(card, "samples"));
    for (size_t i = CLASS_FIGURES; i < RUMOR_COUNT(figures); i++)
        if (json_object_get(card, figures[i].field))
            printf("%-10s %s\n", figures[i].field, figure_of(card, i).text);
}

void rumor_scorecard_print_pair(const json_t *const cards[2], const char *const titles[2]) {
    static const char recall[] = "recall of ";
    const json_t *classes[] = {json_object_get(cards[0], "classes"),
                               json_object_get(cards[1], "classes")};
    size_t name_width = widest_name(classes[0], "accuracy");
    int width = (int)(strlen(recall) + name_width);
    printf("%*s  %10s  %10s\n", width, "", titles[0], titles[1]);
    for (size_t i = 0; i < RUMOR_COUNT(figures); i++)
        if (json_object_get(cards[0], figures[i].field))
            printf("%-*s  %10s  %10s\n", width, figures[i].field, figure_of(cards[0], i).text,
                   figure_of(cards[1], i).text);
    for (size_t i = 0; i < json_array_size(classes[0]); i++) {
        const char *name = name_of(classes[0], i);
        printf("%s%s%*s  %10s  %10s\n", recall, name, padding_of(name, name_width), "",
               share_of(json_array_get(classes[0], i), "recall").text,
               share_of(json_array_get(classes[1], i), "recall").text);
    }
}

void rumor_scorecard_print_json(const json_t *json) {
    json_dumpf(json, stdout, JSON_COMPACT | JSON_REAL_PRECISION(15));
    putchar('\n');
}
