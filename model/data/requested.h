/* model/data/requested.h: whether a site's own data flags agree with a job. Any thread. */
#pragma once

#include "model/data/common/config.h"
#include "model/data/common/schema.h"

/* Checks the flags by themselves. */
rumor_status rumor_requested_check(const rumor_data_config *config, rumor_error *err);
/* RUMOR_REFUSED, naming the flag and both values, at the first that the job does not meet. */
rumor_status rumor_requested_match(const rumor_data_config *config, const rumor_schema *job,
                                   rumor_error *err);
