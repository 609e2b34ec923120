/* `rumor predict`: a saved model's answer for each sample, as CSV on standard output. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "node/commands/commands.h"
#include "node/commands/trained.h"

enum { ROWS_AT_ONCE = 960 };

/* A spreadsheet runs a cell that starts like a formula, and class names come from other sites.
 * An apostrophe in front keeps it text. A plain number such as -1 is harmless as it is. */
static bool could_be_formula(const char *text) {
    const char *start = text + strspn(text, " ");
    if (!*start || !strchr("=+-@\t\r\n", *start))
        return false;
    return !strchr("+-", *start) || !start[1] || start[1 + strspn(start + 1, "0123456789.")];
}

static void print_text(const char *text) {
    /* Some spreadsheets also start a new cell at a semicolon or a tab. */
    bool quoted = strpbrk(text, ",\";\t\r\n");
    printf("%s%s", quoted ? "\"" : "", could_be_formula(text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    if (quoted)
        putchar('"');
}

/* The prefix keeps a class such as "row" from repeating another column's name. */
static void print_header(const rumor_data *data, size_t class_columns) {
    const rumor_classes *classes = &rumor_data_job(data)->classes;
    printf("%s,prediction%s", rumor_data_eval_file(data, 0) ? "file" : "row",
           classes->count ? ",probability" : "");
    for (size_t i = 0; i < class_columns; i++) {
        char title[sizeof "probability_" + RUMOR_CLASS_NAME_SIZE];
        snprintf(title, sizeof title, "probability_%s", classes->names[i]);
        putchar(',');
        print_text(title);
    }
    putchar('\n');
}

static void print_prediction(const rumor_data *data, size_t index, rumor_prediction prediction) {
    const char *file = rumor_data_eval_file(data, index);
    if (file)
        print_text(file);
    else
        printf("%zu", index + 1);
    putchar(',');
    if (prediction.class_name) {
        print_text(prediction.class_name);
        printf(",%.4f", prediction.value);
    } else {
        printf("%.9g", prediction.value);
    }
}

/* `probabilities` has room for ROWS_AT_ONCE rows of `class_columns`, or is NULL for none. They are
 * printed with all their digits, so that they rank the samples exactly as `rumor eval` does. */
static rumor_status print_rows(const rumor_trained *trained, size_t class_columns,
                               float *probabilities, rumor_error *err) {
    size_t total = rumor_data_eval_count(trained->data);
    for (size_t first = 0; first < total; first += ROWS_AT_ONCE) {
        rumor_prediction predictions[ROWS_AT_ONCE];
        size_t count = rumor_min(ROWS_AT_ONCE, total - first);
        rumor_learner_predict(trained->learner, trained->data, first, count, predictions,
                              probabilities);
        RUMOR_TRY(rumor_learner_check(trained->learner, err));
        RUMOR_TRY(rumor_data_check(trained->data, err));
        if (first == 0)
            print_header(trained->data, class_columns);
        for (size_t i = 0; i < count; i++) {
            print_prediction(trained->data, first + i, predictions[i]);
            for (size_t j = 0; j < class_columns; j++)
                printf(",%.9g", (double)probabilities[i * class_columns + j]);
            putchar('\n');
        }
        if (ferror(stdout))
            return rumor_fail(err, RUMOR_FAILED, "cannot write the output");
    }
    return RUMOR_OK;
}

static rumor_status print_with_probabilities(const rumor_trained *trained, rumor_error *err) {
    size_t classes = rumor_data_job(trained->data)->classes.count;
    if (classes == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--probabilities is for a classifier, and this model predicts a number");
    float *probabilities = calloc(ROWS_AT_ONCE * classes, sizeof *probabilities);
    if (!probabilities)
        return rumor_out_of_memory(err);
    rumor_status status = print_rows(trained, classes, probabilities, err);
    free(probabilities);
    return status;
}

rumor_status rumor_predict(const rumor_flags *flags, rumor_error *err) {
    rumor_trained trained;
    rumor_status status = rumor_trained_open(flags, &trained, err);
    if (status == RUMOR_OK)
        status = flags->values[RUMOR_FLAG_PROBABILITIES] ? print_with_probabilities(&trained, err)
                                                         : print_rows(&trained, 0, NULL, err);
    rumor_trained_close(&trained);
    return status;
}
