/* node/run/privacy.h: a site that trains with differential privacy. All that it tells its peers
 * comes through here: its gradients, its place in the job and its summaries. Main thread only. */
#pragma once

#include "node/run/node.h"

typedef struct rumor_privacy rumor_privacy;

/* Sets `node->privacy` if the settings ask for it. Needs the learner and the log, and must come
 * before the peer starts. */
rumor_status rumor_privacy_open(rumor_node *node, rumor_error *err);
void rumor_privacy_close(rumor_privacy *privacy); /* Accepts NULL. */

/* These two replace whatever depends on a private site's rows, and leave other sites' alone. */
void rumor_privacy_cover_job(const rumor_node *node, rumor_job *job);
void rumor_privacy_cover_summary(const rumor_node *node, rumor_summary *summary);

/* For any site, at the end: warns of members whose budget ran out early. */
void rumor_privacy_warn_of_others(rumor_node *node);

/* The rest need a private site. */
void rumor_privacy_follow(rumor_privacy *privacy, const rumor_view *view);
/* As rumor_learner_gradient. Once it is silent, it leaves zeros and returns 0. */
float rumor_privacy_gradient(rumor_privacy *privacy, uint64_t samples);
/* True once it reads no more rows, because the budget is spent or cannot be recorded. */
bool rumor_privacy_is_silent(const rumor_privacy *privacy);
/* Fails in the second case. */
rumor_status rumor_privacy_check(const rumor_privacy *privacy, rumor_error *err);
void rumor_privacy_report(const rumor_privacy *privacy, bool aloud);
void rumor_privacy_finish(rumor_privacy *privacy); /* After the last step. */
