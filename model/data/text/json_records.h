/* model/data/text/json_records.h: the records of a JSONL file or of a JSON array. Any thread. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* `place` is as in "a.jsonl:41" or "a.json, record 41". */
typedef rumor_status rumor_record_sink(void *context, json_t *record, const char *place,
                                       rumor_error *err);

/* Spoils `text`. Errors name the place. */
rumor_status rumor_json_records_read(char *text, const char *path, rumor_record_sink *sink,
                                     void *context, rumor_error *err);
