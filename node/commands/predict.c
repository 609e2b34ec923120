/* `rumor predict`: a saved model's answer for each sample, as CSV on standard output. */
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

static void print_row(const rumor_data *data, size_t index, rumor_prediction prediction) {
    const char *file = rumor_data_eval_file(data, index);
    if (index == 0)
        printf("%s,prediction%s\n", file ? "file" : "row",
               prediction.class_name ? ",probability" : "");
    if (file)
        print_text(file);
    else
        printf("%zu", index + 1);
    putchar(',');
    if (prediction.class_name) {
        print_text(prediction.class_name);
        printf(",%.4f\n", prediction.value);
    } else {
        printf("%.9g\n", prediction.value);
    }
}

static rumor_status print_predictions(const rumor_trained *trained, rumor_error *err) {
    size_t total = rumor_data_eval_count(trained->data);
    for (size_t first = 0; first < total; first += ROWS_AT_ONCE) {
        rumor_prediction predictions[ROWS_AT_ONCE];
        size_t count = rumor_min(ROWS_AT_ONCE, total - first);
        rumor_learner_predict(trained->learner, trained->data, first, count, predictions);
        RUMOR_TRY(rumor_learner_check(trained->learner, err));
        for (size_t i = 0; i < count; i++)
            print_row(trained->data, first + i, predictions[i]);
        if (ferror(stdout))
            return rumor_fail(err, RUMOR_FAILED, "cannot write the output");
    }
    return RUMOR_OK;
}

rumor_status rumor_predict(const rumor_flags *flags, rumor_error *err) {
    rumor_trained trained;
    rumor_status status = rumor_trained_open(flags, &trained, err);
    if (status == RUMOR_OK)
        status = print_predictions(&trained, err);
    rumor_trained_close(&trained);
    return status;
}
