/* model/data/text/corpus.h: a site's text, cut into sequences of tokens. It is to text what a
 * loader and a selection are to rows. One thread uses it at a time. */
#pragma once

#include "model/data/common/batch.h"
#include "model/data/common/config.h"
#include "model/data/common/warnings.h"
#include "model/data/text/chat/division.h"
#include "model/data/text/language.h"

typedef struct rumor_corpus rumor_corpus;

/* Leaves `*out` NULL if `config->path` holds something else. Close it even after a failure. */
rumor_status rumor_corpus_open(const rumor_data_config *config, rumor_corpus **out,
                               rumor_error *err);
void rumor_corpus_close(rumor_corpus *corpus); /* Accepts NULL. */

bool rumor_corpus_has_conversations(const rumor_corpus *corpus);
void rumor_corpus_set_language(rumor_corpus *corpus, const rumor_language *language);
/* Fills in a schema as a founder would. */
rumor_status rumor_corpus_describe(rumor_corpus *corpus, rumor_schema *out, rumor_error *err);
unsigned rumor_corpus_default_epochs(const rumor_corpus *corpus);
/* Replaces `warnings` with its own. */
rumor_status rumor_corpus_bind(rumor_corpus *corpus, const rumor_schema *job,
                               rumor_warnings *warnings, rumor_error *err);

/* The rest needs a bound corpus. */
const rumor_chat_division *
rumor_corpus_chats(const rumor_corpus *corpus); /* NULL for plain text. */
uint64_t rumor_corpus_train_count(const rumor_corpus *corpus);
uint64_t rumor_corpus_eval_count(const rumor_corpus *corpus);
uint64_t rumor_corpus_digest(const rumor_corpus *corpus);
void rumor_corpus_summarise(const rumor_corpus *corpus, char *out, size_t size);
const char *rumor_corpus_late_warning(const rumor_corpus *corpus); /* Borrowed, or NULL. */

/* These put a sample at `place` in the batch. Each `pass_key` cuts the text at other points. */
void rumor_corpus_take_train(const rumor_corpus *corpus, uint64_t pass_key, uint64_t index,
                             rumor_batch *batch, size_t place);
void rumor_corpus_take_eval(const rumor_corpus *corpus, uint64_t index, rumor_batch *batch,
                            size_t place);
