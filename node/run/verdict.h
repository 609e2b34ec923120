/* node/run/verdict.h: the last lines of a run, which say what its model is worth. */
#pragma once

#include "node/run/node.h"

/* Warns if a finished model is no better than a trivial answer, or never predicts a class. */
void rumor_verdict_check_score(rumor_node *node);
/* Warns if the weights that are best for all sites serve this one far worse than the last do. */
void rumor_verdict_check_choice(rumor_node *node, const rumor_metrics *last);
void rumor_verdict_say(rumor_node *node, rumor_roll *roll, bool kept_best); /* Sorts the roll. */
