/* `rumor eval`: a saved model's loss, and its accuracy, error or perplexity, on some data. */
#include <inttypes.h>
#include <math.h>

#include "node/commands/commands.h"
#include "node/commands/trained.h"

static rumor_status print_metrics(const rumor_trained *trained, rumor_error *err) {
    fprintf(stderr, "data: %s\n", rumor_data_summary(trained->data));
    rumor_metrics metrics = rumor_learner_evaluate(trained->learner, trained->data);
    RUMOR_TRY(rumor_learner_check(trained->learner, err));
    const char *warning = rumor_data_late_warning(trained->data);
    if (warning)
        fprintf(stderr, "rumor: warning: %s\n", warning);
    printf("samples    %" PRIu64 "\neval_loss  %.4f\n", rumor_data_eval_count(trained->data),
           metrics.loss);
    if (metrics.regression)
        printf("rmse       %.6g\n", metrics.rmse);
    else if (metrics.language)
        printf("perplexity %.6g\n", exp(metrics.loss));
    else
        printf("accuracy   %.4f\n", metrics.accuracy);
    return RUMOR_OK;
}

rumor_status rumor_eval(const rumor_flags *flags, rumor_error *err) {
    rumor_trained trained;
    rumor_status status = rumor_trained_open(flags, &trained, err);
    if (status == RUMOR_OK)
        status = print_metrics(&trained, err);
    rumor_trained_close(&trained);
    return status;
}
