/* model/data/labels.h: from the labels of a founder's rows to the job's classes, or to the scaling
 * of the number that it predicts. Any thread. */
#pragma once

#include "model/data/common/loader.h"

enum { RUMOR_MOST_NUMBERED_CLASSES = 20 }; /* More whole numbers are amounts, such as ages. */

/* Fills in the classes or the target of `out`, to which the loaders are fitted. */
rumor_status rumor_labels_describe(rumor_loader *const *loaders, size_t count,
                                   const rumor_data_config *config, rumor_schema *out,
                                   rumor_error *err);

/* What a site reports of the labels in its training table, and in its evaluation table if `count`
 * is 2. The classes are those that are `given`, if any are. */
rumor_status rumor_labels_measure(rumor_loader *const *loaders, size_t count, rumor_data_task task,
                                  const rumor_classes *given, rumor_label_statistics *out,
                                  rumor_error *err);
void rumor_labels_count(rumor_loader *loader, const rumor_classes *classes, uint64_t *counts);

bool rumor_label_is_missing(rumor_label label);
rumor_phrase rumor_label_name(rumor_label label); /* As a class. */
