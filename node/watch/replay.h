/* node/watch/replay.h: reads a log.jsonl back, even while its node is writing it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef void rumor_event_reader(void *context, const json_t *event);

/* Gives each event in order. Lines that are not JSON objects, as a power cut leaves, or that are
 * over 16 KiB are passed over. */
rumor_status rumor_log_replay(const char *path, rumor_event_reader *reader, void *context,
                              rumor_error *err);
