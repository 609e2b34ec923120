/* `rumor eval`: a saved model's loss, and its accuracy or error, on some data. */
#include <inttypes.h>

#include "node/commands.h"
#include "node/trained.h"

rumor_status rumor_eval(const rumor_flags *flags, rumor_error *err) {
    rumor_trained trained;
    rumor_status status = rumor_trained_open(flags, &trained, err);
    if (status == RUMOR_OK) {
        fprintf(stderr, "data: %s\n", rumor_data_summary(trained.data));
        rumor_metrics metrics = rumor_learner_evaluate(trained.learner, trained.data);
        printf("samples    %" PRIu64 "\neval_loss  %.4f\n", rumor_data_eval_count(trained.data),
               metrics.loss);
        if (metrics.regression)
            printf("rmse       %.6g\n", metrics.rmse);
        else
            printf("accuracy   %.4f\n", metrics.accuracy);
    }
    rumor_trained_close(&trained);
    return status;
}
