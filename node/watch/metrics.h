/* node/watch/metrics.h: an overview in Prometheus's text format. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "node/watch/diagnosis.h"

/* Describes the node whose overview it is, and with `of_all` the other live members too. */
void rumor_metrics_write(FILE *out, const json_t *overview, bool of_all,
                         const rumor_alert alerts[RUMOR_ALERT_KINDS]);
