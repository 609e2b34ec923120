/* model/data/text/chat/records.h: the forms in which people keep conversations, as lists of
 * {"role", "content"}. docs/language-models.md describes them. Any thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

enum { RUMOR_MOST_MESSAGES = 1024 }; /* In one conversation. */

/* By its fields' names alone. */
bool rumor_record_is_conversation(const json_t *record);
/* `*messages` is a new list that ends with an assistant's. One that should not be learned has a
 * "weight" of 0. The error says why the record does not fit. */
rumor_status rumor_record_read(const json_t *record, json_t **messages, rumor_error *err);

const char *rumor_message_role(const json_t *message);
bool rumor_message_is_learned(const json_t *message);
