/* node/run/promise.h: what --dp-epsilon asks of a launch. It holds a directory to the promise that
 * it began with, and refuses whatever that promise would not cover. Main thread only. */
#pragma once

#include "node/run/node.h"

/* Call it once the checkpoint is recalled, and before the data is opened. */
rumor_status rumor_promise_recall(rumor_node *node, const rumor_flags *flags, bool resumes,
                                  rumor_error *err);
/* Founds the job from the public sample, since its text goes to every member without noise. */
rumor_status rumor_promise_found(rumor_node *node, rumor_error *err);
rumor_status rumor_promise_check_job(const rumor_job_terms *terms, rumor_error *err);
