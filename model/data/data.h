/* model/data/data.h: one site's training and evaluation samples. One thread uses them at a time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "model/data/common/baseline.h"
#include "model/data/common/batch.h"
#include "model/data/common/config.h"
#include "model/data/pooling.h"
#include "model/data/table/recipe.h"
#include "model/data/text/language.h"

typedef struct rumor_data rumor_data;

/* Nothing in `config` is kept. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_data_open(const rumor_data_config *config, rumor_data **out, rumor_error *err);
void rumor_data_close(rumor_data *data); /* Accepts NULL. */

bool rumor_data_is_images(const rumor_data *data);
bool rumor_data_is_text(const rumor_data *data); /* Text, JSONL or token shards. */
bool rumor_data_has_conversations(const rumor_data *data);
/* Call it before asking for a schema or binding, after which the job's context and vocabulary rule.
 * Data that is not text ignores it. */
void rumor_data_set_language(rumor_data *data, const rumor_language *language);

/* Call it before asking for a schema. Data that is not image files ignores it. */
void rumor_data_prefer_images(rumor_data *data, const rumor_image_preference *preference);

/* Data that could join a job may be unable to found one, as when its last column makes no label. */
rumor_status rumor_data_check_founder(const rumor_data *data, rumor_error *err);
/* The schema that a founder with this data gives its job: a new reference, or NULL. */
json_t *rumor_data_schema(const rumor_data *data);
/* Maps the samples onto a job's schema, which may come from a peer. RUMOR_REFUSED, with the place
 * and both sides' values, if they do not fit. After a failure the data is not bound. */
rumor_status rumor_data_bind(rumor_data *data, const json_t *schema, rumor_error *err);

/* ---- Before a job on tables is founded. Bind the data again afterwards. ---- */

bool rumor_data_is_table(const rumor_data *data);
/* What a founder with this table asks of every site: a new reference, or NULL. */
json_t *rumor_data_request(const rumor_data *data);
/* This site's sums and counts, or JSON's null if it has too few rows. `request` may come from a
 * peer. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_data_report(rumor_data *data, const json_t *request, json_t **out,
                               rumor_error *err);
/* From now on the schema and the defaults go by these reports, among which is this site's own. */
rumor_status rumor_data_pool(rumor_data *data, const json_t *request, rumor_site_report *reports,
                             size_t count, rumor_warnings *warnings, rumor_error *err);

/* ---- Defaults ---- */

const char *rumor_data_default_model(const rumor_data *data);
unsigned rumor_data_default_epochs(const rumor_data *data); /* The same for every shard. */
/* Of a table, whose default model is trained in a way of its own. */
rumor_table_recipe rumor_data_table_recipe(const rumor_data *data);

/* The rest, like a step or an evaluation, needs bound data. */
uint64_t rumor_data_train_count(const rumor_data *data); /* With the repeats of class weights. */
uint64_t rumor_data_eval_count(const rumor_data *data);  /* May be 0. */
uint64_t rumor_data_digest(const rumor_data *data);      /* Of the training samples. */

/* While this is on, the count and the batches of evaluation samples have the repeats of class
 * weights too. True if it is on now, which it never is in a job without those. */
bool rumor_data_weigh_eval(rumor_data *data, bool weighs);

rumor_baseline rumor_data_baseline(const rumor_data *data); /* Not for text. */

/* Borrowed. One line for people: the samples, where those for evaluation come from, and the task.
 */
const char *rumor_data_summary(const rumor_data *data);
/* Borrowed. What people should be told, one line for each index from 0, and then NULL. */
const char *rumor_data_warning(const rumor_data *data, size_t index);
/* Borrowed. NULL until a batch shows a fault that was not seen before, as in a huge token shard. */
const char *rumor_data_late_warning(const rumor_data *data);
/* Fails for good once a batch has lacked an image, because its file went bad after binding. Zeros
 * stood in for it, so what was computed from that batch should be dropped. */
rumor_status rumor_data_check(const rumor_data *data, rumor_error *err);
/* Borrowed. The file of an evaluation sample, or NULL unless each has its own. */
const char *rumor_data_eval_file(const rumor_data *data, size_t index);

/* ---- For a learner ---- */

const rumor_schema *rumor_data_job(const rumor_data *data); /* Borrowed: the one it is bound to. */

bool rumor_data_is_chat(const rumor_data *data);   /* Its samples are whole conversations. */
size_t rumor_data_longest(const rumor_data *data); /* Tokens in the longest of those; else 0. */
/* Of the conversation that rumor_data_train_batch has at that position. */
rumor_extent rumor_data_train_extent(const rumor_data *data, uint64_t random_seed,
                                     uint64_t position);

/* The training samples from `position` on, in the endless sequence of shuffled passes that
 * `random_seed` names. A batch's pixels are valid until the next batch of either kind. */
void rumor_data_train_batch(const rumor_data *data, uint64_t random_seed, uint64_t position,
                            rumor_batch *batch);
/* The training samples with those indices. Not for text. */
void rumor_data_train_rows(const rumor_data *data, const uint32_t *indices, rumor_batch *batch);
/* Chooses the held-out samples again, each by a toss of its own that is true with `chance`. False,
 * with nothing changed, for a shard, for text, or if they come from another file. */
bool rumor_data_hold_out_by_lot(rumor_data *data, bool (*toss)(void *context, double chance),
                                void *context);
/* The evaluation samples from `first` on, in the order of their file. */
void rumor_data_eval_batch(const rumor_data *data, size_t first, rumor_batch *batch);
