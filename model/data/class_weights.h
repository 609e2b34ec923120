/* model/data/class_weights.h: classes that count for more than their share of the rows. A row of
 * weight w recurs w times in each pass, so a site's count of samples is its sum of weights, and the
 * cluster weighs it rightly. Any thread. */
#pragma once

#include "model/data/selection.h"

/* Gives `schema` the weights that `request` names: "balanced", which goes by the rows that each
 * class has in `counts`, or "A=1,B=5". */
rumor_status rumor_class_weights_choose(const char *request, const uint64_t *counts,
                                        rumor_schema *schema, rumor_error *err);
/* Refuses a job whose weights are not those that this site asks for, if it asks. */
rumor_status rumor_class_weights_match(const rumor_data_config *config, const rumor_schema *job,
                                       rumor_error *err);
/* The samples of `subset`, each as often as its weight says. The caller frees `out->samples`. */
rumor_status rumor_class_weights_repeat(const rumor_selection *selection,
                                        const rumor_subset *subset, const rumor_schema *job,
                                        rumor_subset *out, rumor_error *err);
