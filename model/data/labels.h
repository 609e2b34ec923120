/* model/data/labels.h: from the labels of a founder's rows to the job's classes, or to the scaling
 * of the number that it predicts. Any thread. */
#pragma once

#include "model/data/common/loader.h"

/* Fills in the classes or the target of `out`, to which the loaders are fitted. */
rumor_status rumor_labels_describe(rumor_loader *const *loaders, size_t count,
                                   const rumor_data_config *config, rumor_schema *out,
                                   rumor_error *err);

bool rumor_label_is_missing(rumor_label label);
rumor_phrase rumor_label_name(rumor_label label); /* As a class. */
