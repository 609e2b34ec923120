/* node/store/pretrained.h: a Hugging Face folder in use: its configuration, its tokenizer and the
 * way to its weights. One thread uses it at a time. */
#pragma once

#include "model/data/text/tokenizer.h"
#include "model/hub/chat.h"
#include "model/hub/weights.h"
#include "node/system/files.h"

/* All zeros is a model that is trained from scratch, on bytes. */
typedef struct {
    rumor_path dir;
    rumor_hub_files files;
    rumor_hub_config config;
    rumor_tokenizer *tokenizer;         /* NULL if it has none. */
    rumor_chat_template *chat_template; /* NULL until it is needed, */
    rumor_hub_weights *weights;         /* like these. */
} rumor_pretrained;

/* Reads only the configuration. Close `out` even after a failure. */
rumor_status rumor_pretrained_find(const char *dir, const rumor_hub_files *files,
                                   rumor_pretrained *out, rumor_error *err);
rumor_status rumor_pretrained_read_tokenizer(rumor_pretrained *pretrained, rumor_error *err);
/* Both of those. The weights need not be there yet. */
rumor_status rumor_pretrained_open(const char *dir, const rumor_hub_files *files,
                                   rumor_pretrained *out, rumor_error *err);
void rumor_pretrained_close(
    rumor_pretrained *pretrained); /* After any learner that it has filled. */

rumor_status rumor_pretrained_read_chat_template(rumor_pretrained *pretrained, rumor_error *err);
rumor_status rumor_pretrained_map_weights(rumor_pretrained *pretrained, rumor_error *err);
/* For a learner that will hold its weights frozen: a wider form than the files' would gain nothing.
 */
rumor_status rumor_pretrained_suit(rumor_pretrained *pretrained, rumor_learner_config *config,
                                   rumor_error *err);
/* Fills all of the learner's weights but adapters and a new head. */
rumor_status rumor_pretrained_load(rumor_pretrained *pretrained, rumor_learner *learner,
                                   rumor_error *err);
/* Tells `data` how to cut its text into samples, if it is text. */
rumor_status rumor_pretrained_teach(rumor_pretrained *pretrained, size_t context, size_t vocabulary,
                                    rumor_data *data, rumor_error *err);
