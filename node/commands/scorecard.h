/* node/commands/scorecard.h: a model's scores on the evaluation samples, as JSON and as the text of
 * `rumor eval`. The text is made from the JSON, so the two cannot differ. */
#pragma once

#include "model/learner/learner.h"

/* Evaluates. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_scorecard_make(rumor_learner *learner, const rumor_data *data, json_t **out,
                                  rumor_error *err);
/* Its warnings, on stderr, each after `prefix`. */
void rumor_scorecard_warn(const json_t *card, const char *prefix);
void rumor_scorecard_print(const json_t *card);
/* A column of scores for each of two cards of the same samples. */
void rumor_scorecard_print_pair(const json_t *const cards[2], const char *const titles[2]);
void rumor_scorecard_print_json(const json_t *json); /* On one line. */
