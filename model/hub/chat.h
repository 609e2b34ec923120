/* model/hub/chat.h: a Hugging Face folder's chat template. Any thread. */
#pragma once

#include "model/data/text/chat/template.h"
#include "model/hub/config.h"

/* The files that bear on it, beside the tokenizer; and then NULL. */
extern const char *const rumor_hub_chat_files[];

/* A folder without a template gets the plain one. Errors name the file. Free `*out` even after a
 * failure. */
rumor_status rumor_hub_chat_open(const char *dir, const rumor_hub_files *files,
                                 const rumor_hub_config *config, rumor_tokenizer *tokenizer,
                                 rumor_chat_template **out, rumor_error *err);
