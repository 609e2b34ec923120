/* `rumor eval`: a saved model's scores on some data. */
#include "node/commands/alone.h"
#include "node/commands/commands.h"
#include "node/commands/scorecard.h"
#include "node/commands/trained.h"

static rumor_status print_scores(const rumor_trained *trained, bool as_json, rumor_error *err) {
    json_t *card;
    fprintf(stderr, "data: %s\n", rumor_data_summary(trained->data));
    RUMOR_TRY(rumor_scorecard_make(trained->learner, trained->data, &card, err));
    (as_json ? rumor_scorecard_print_json : rumor_scorecard_print)(card);
    fflush(stdout); /* The warnings come last, where a long table cannot hide them. */
    rumor_scorecard_warn(card, "");
    json_decref(card);
    return RUMOR_OK;
}

/* A variable or a config file may be meant for `rumor run`. */
static bool is_typed(const rumor_flags *flags, rumor_flag flag) {
    return flags->values[flag] && flags->sources[flag] == RUMOR_FROM_LINE;
}

rumor_status rumor_eval(const rumor_flags *flags, rumor_error *err) {
    if (flags->values[RUMOR_FLAG_ALONE])
        return rumor_eval_alone(flags, err);
    if (is_typed(flags, RUMOR_FLAG_EVAL_DATA) || is_typed(flags, RUMOR_FLAG_SHARD) ||
        is_typed(flags, RUMOR_FLAG_SPLIT))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "eval takes --eval-data, --shard and --split only with --alone; give "
                          "what is to be scored as --data");
    rumor_trained trained;
    rumor_status status = rumor_trained_open(flags, &trained, err);
    if (status == RUMOR_OK)
        status = print_scores(&trained, flags->values[RUMOR_FLAG_JSON], err);
    rumor_trained_close(&trained);
    return status;
}
