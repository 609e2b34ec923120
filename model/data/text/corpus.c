#include "model/data/text/corpus.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"
#include "model/data/text/text_source.h"

enum {
    DEFAULT_CONTEXT = 64,
    LONGEST_CHOSEN_CONTEXT = 4096,
    HOLD_OUT_ONE_IN = 10,
    /* About the same amount of text. A model of 100M parameters needs 8e12 operations for those
     * tokens: minutes on a CPU. */
    MOST_HELD_OUT_BYTES = 160000,
    MOST_HELD_OUT_TOKENS = 40000,
};

#define OUTSIDE "%s: token %" PRIu64 " has the id %u, outside the job's vocabulary of %zu"

typedef struct {
    const rumor_text_source *source;
    uint64_t first, count;
} stretch;

struct rumor_corpus {
    bool eval_only, eval_given;
    uint32_t shard_index, shard_count;
    /* For training and then for evaluation, or one that serves for either or both. */
    rumor_text_source sources[2];
    size_t source_count;
    bool is_ids;                  /* The sources are token shards, */
    rumor_token_place largest_id; /* and this is the largest id seen in them. */
    rumor_warnings warnings;      /* From opening. */

    rumor_language language; /* Its tokenizer is gone once the text is `encoded`. */
    size_t tokenizer_size;   /* 0 without one. */
    bool encoded;

    size_t context, vocabulary;
    stretch train, eval;
    rumor_chat_division chats; /* In their place, under a chat template. */
    rumor_warnings *late;      /* Of its own, since samples are taken from a const corpus. */
};

static bool is_bytes(const rumor_corpus *corpus) {
    return !corpus->is_ids && corpus->tokenizer_size == 0;
}

static const char *unit(const rumor_corpus *corpus) {
    return is_bytes(corpus) ? "bytes" : "tokens";
}

static bool has_table_flags(const rumor_data_config *config) {
    return config->classes || config->columns || config->ignore || config->no_header ||
           config->case_sensitive || config->group || config->class_weights ||
           config->task != RUMOR_TASK_AUTO || config->decimal != RUMOR_DECIMAL_AUTO;
}

static rumor_status check_flags(const rumor_data_config *config, rumor_text_kind kind,
                                rumor_error *err) {
    if (config->unlabelled)
        return rumor_fail(err, RUMOR_BAD_INPUT, "text has no rows to predict; try rumor generate");
    if (has_table_flags(config))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "text takes no --classes, --task, --columns, --ignore or --decimal");
    if (config->label && kind != RUMOR_JSON_LINES)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--label is for tables and JSONL, and this is neither");
    if (config->split != RUMOR_SPLIT_IID)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "text has no classes to --split by; --shard alone gives a contiguous part");
    return RUMOR_OK;
}

static rumor_status add_source(rumor_corpus *corpus, rumor_corpus_files *files, bool for_eval,
                               const char *field, rumor_error *err) {
    rumor_text_source *source = &corpus->sources[corpus->source_count++];
    rumor_listing *listing = for_eval && files->test.count > 0 ? &files->test : &files->train;
    if (listing->count == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s is for evaluation; the training files are missing",
                          files->test.paths[0]);
    RUMOR_TRY(rumor_text_source_open(listing, files->kind, field, source, &corpus->warnings, err));
    if (!source->documents.conversations != !corpus->sources[0].documents.conversations)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s and %s must both hold conversations, or neither",
                          corpus->sources[0].name, source->name);
    if (corpus->is_ids) {
        rumor_token_place largest = rumor_text_source_largest(source);
        if (largest.id >= corpus->largest_id.id)
            corpus->largest_id = largest;
    }
    return RUMOR_OK;
}

static rumor_status add_eval_path(rumor_corpus *corpus, const rumor_data_config *config,
                                  rumor_error *err) {
    const char *path = config->eval_path;
    rumor_corpus_files files;
    rumor_status status =
        rumor_corpus_files_find(path, RUMOR_UNCLEAR_AS_TEXT, &files, &corpus->warnings, err);
    if (status == RUMOR_OK &&
        (files.kind == RUMOR_NOT_TEXT || (files.kind == RUMOR_TOKEN_SHARDS) != corpus->is_ids))
        status = rumor_fail(err, RUMOR_BAD_INPUT, "%s: --eval-data must be %s, as --data is", path,
                            corpus->is_ids ? "token shards" : "text or JSONL");
    if (status == RUMOR_OK)
        status = add_source(corpus, &files, true, config->label, err);
    rumor_corpus_files_free(&files);
    return status;
}

static rumor_status fill(rumor_corpus *corpus, const rumor_data_config *config,
                         rumor_corpus_files *files, rumor_error *err) {
    if (check_flags(config, files->kind, err) != RUMOR_OK)
        return rumor_wrap(err, "%s", config->path);
    if (!(corpus->late = calloc(1, sizeof *corpus->late)))
        return rumor_out_of_memory(err);
    corpus->eval_only = config->eval_only;
    corpus->eval_given = config->eval_only || config->eval_path;
    corpus->shard_index = config->shard_index;
    corpus->shard_count = (uint32_t)rumor_max(config->shard_count, 1);
    corpus->is_ids = files->kind == RUMOR_TOKEN_SHARDS;
    RUMOR_TRY(add_source(corpus, files, config->eval_only, config->label, err));
    if (config->eval_only)
        return RUMOR_OK;
    if (config->eval_path)
        return add_eval_path(corpus, config, err);
    return files->test.count > 0 ? add_source(corpus, files, true, config->label, err) : RUMOR_OK;
}

rumor_status rumor_corpus_open(const rumor_data_config *config, rumor_corpus **out,
                               rumor_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    bool wants_table = has_table_flags(config) || config->label || config->unlabelled;
    rumor_corpus_files files;
    rumor_status status = rumor_corpus_files_find(
        config->path, wants_table ? RUMOR_UNCLEAR_AS_TABLE : RUMOR_UNCLEAR_BY_CONTENT, &files,
        &(*out)->warnings, err);
    if (status == RUMOR_OK && files.kind != RUMOR_NOT_TEXT) {
        status = fill(*out, config, &files, err);
    } else {
        free(*out);
        *out = NULL;
    }
    rumor_corpus_files_free(&files);
    return status;
}

void rumor_corpus_close(rumor_corpus *corpus) {
    if (!corpus)
        return;
    for (size_t i = 0; i < corpus->source_count; i++)
        rumor_text_source_close(&corpus->sources[i]);
    rumor_chat_division_free(&corpus->chats);
    free(corpus->late);
    free(corpus);
}

bool rumor_corpus_has_conversations(const rumor_corpus *corpus) {
    return corpus->sources[0].documents.conversations;
}

const rumor_chat_division *rumor_corpus_chats(const rumor_corpus *corpus) {
    return corpus->language.chat_template ? &corpus->chats : NULL;
}

void rumor_corpus_set_language(rumor_corpus *corpus, const rumor_language *language) {
    corpus->encoded &=
        language->chat_template && language->chat_template == corpus->language.chat_template;
    corpus->language = *language;
    if (!rumor_corpus_has_conversations(corpus))
        corpus->language.chat_template = NULL;
    corpus->tokenizer_size = language->tokenizer ? rumor_tokenizer_size(language->tokenizer) : 0;
}

static rumor_status encode(rumor_corpus *corpus, rumor_error *err) {
    const rumor_language *language = &corpus->language;
    for (size_t i = 0; i < corpus->source_count && !corpus->encoded; i++) {
        rumor_text_source *source = &corpus->sources[i];
        RUMOR_TRY(language->chat_template
                      ? rumor_chats_encode(&source->chats, source->documents.conversations,
                                           language->chat_template, language->longest_context,
                                           &corpus->warnings, err)
                      : rumor_text_source_encode(source, language, err));
    }
    corpus->encoded = true;
    return RUMOR_OK;
}

/* For shards it leaves room for a few ids that only other sites have, and is never that of bytes.
 */
static uint64_t needed_vocabulary(const rumor_corpus *corpus) {
    enum { STEP = 64 };
    if (is_bytes(corpus))
        return RUMOR_BYTE_VOCABULARY;
    if (corpus->tokenizer_size > 0)
        return corpus->tokenizer_size;
    uint64_t size = ((uint64_t)corpus->largest_id.id / STEP + 1) * STEP;
    return size == RUMOR_BYTE_VOCABULARY ? size + STEP : size;
}

static rumor_status check_vocabulary(const rumor_corpus *corpus, size_t size, rumor_error *err) {
    const char *name = corpus->sources[0].name;
    const rumor_token_place *largest = &corpus->largest_id;
    if (is_bytes(corpus) && size != RUMOR_BYTE_VOCABULARY)
        return rumor_fail(
            err, RUMOR_REFUSED,
            "%s: without a tokenizer, text is read as bytes, but the job takes ids of "
            "a vocabulary of %zu; give token shards made for it",
            name, size);
    if (corpus->is_ids && corpus->tokenizer_size == 0 && size == RUMOR_BYTE_VOCABULARY)
        return rumor_fail(err, RUMOR_REFUSED,
                          "%s: the data is token shards, but the job reads text as bytes", name);
    if (corpus->tokenizer_size > size)
        return rumor_fail(err, RUMOR_REFUSED,
                          "the tokenizer has %zu tokens, but the job's vocabulary only %zu",
                          corpus->tokenizer_size, size);
    if (corpus->tokenizer_size > 0 && corpus->language.end_of_text >= (int64_t)size)
        return rumor_fail(err, RUMOR_REFUSED,
                          "the end-of-text token, %" PRId64
                          ", is outside the job's vocabulary of %zu",
                          corpus->language.end_of_text, size);
    if (corpus->is_ids && largest->id >= size)
        return rumor_fail(err, RUMOR_REFUSED, OUTSIDE, largest->path, largest->index + 1,
                          largest->id, size);
    return RUMOR_OK;
}

rumor_status rumor_corpus_describe(rumor_corpus *corpus, rumor_schema *out, rumor_error *err) {
    const rumor_language *language = &corpus->language;
    out->input = RUMOR_INPUT_TOKENS;
    out->vocabulary = language->vocabulary ? language->vocabulary : needed_vocabulary(corpus);
    if (out->vocabulary > RUMOR_MAX_VOCABULARY)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: a vocabulary of %zu, but the limit is %d",
                          corpus->sources[0].name, out->vocabulary, RUMOR_MAX_VOCABULARY);
    size_t context = language->context ? language->context : DEFAULT_CONTEXT;
    if (language->chat_template && !language->context) {
        RUMOR_TRY(encode(corpus, err));
        context = rumor_chats_context(&corpus->sources[0].chats,
                                      rumor_min(language->longest_context, LONGEST_CHOSEN_CONTEXT));
    }
    out->shape.rank = 0;
    RUMOR_TRY(rumor_shape_append(&out->shape, (long long)context, err));
    return check_vocabulary(corpus, out->vocabulary, err);
}

unsigned rumor_corpus_default_epochs(const rumor_corpus *corpus) {
    /* A pretrained model would soon learn a text by heart; but a few conversations make too few
     * steps to learn anything. One that starts from nothing needs a few million tokens before it
     * writes words. */
    enum {
        TUNING_EPOCHS = 3,
        ENOUGH_CONVERSATIONS = 200,
        ENOUGH_TOKENS = 3000000,
        MOST_EPOCHS = 10
    };
    const rumor_text_source *source = &corpus->sources[0];
    uint64_t tokens = corpus->is_ids ? source->stream.count : source->documents.size;
    if (corpus->language.chat_template)
        return (unsigned)rumor_clamp(rumor_divide_up(ENOUGH_CONVERSATIONS, source->documents.count),
                                     TUNING_EPOCHS, MOST_EPOCHS);
    if (corpus->language.longest_context || corpus->tokenizer_size > 0 || tokens == 0)
        return TUNING_EPOCHS;
    return (unsigned)rumor_min(rumor_divide_up(ENOUGH_TOKENS, tokens), MOST_EPOCHS);
}

/* Each needs one more token after it, to predict. */
static uint64_t count_sequences(const rumor_corpus *corpus, uint64_t tokens) {
    return rumor_excess(tokens, 1) / corpus->context;
}

static rumor_status check_length(const rumor_corpus *corpus, const stretch *part,
                                 const char *purpose, rumor_error *err) {
    if (part->count > corpus->context)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s: only %" PRIu64 " %s for %s, but one sequence needs %zu; give more text, "
                      "or the model a shorter context",
                      part->source->name, part->count, unit(corpus), purpose, corpus->context + 1);
}

static rumor_status divide(rumor_corpus *corpus, rumor_error *err) {
    const rumor_text_source *first = corpus->sources, *last = first + corpus->source_count - 1;
    uint64_t most = rumor_max(is_bytes(corpus) ? MOST_HELD_OUT_BYTES : MOST_HELD_OUT_TOKENS,
                              corpus->context + 1);
    uint64_t rest = corpus->eval_only ? 0 : first->stream.count;
    corpus->eval = (stretch){last, 0, last->stream.count};
    if (corpus->eval_given) {
        RUMOR_TRY(check_length(corpus, &corpus->eval, "evaluation", err));
    } else if (first != last) {
        corpus->eval.count = rumor_min(corpus->eval.count, most);
    } else {
        uint64_t held_out = rumor_min(rest / HOLD_OUT_ONE_IN, most);
        rest -= count_sequences(corpus, held_out) > 0 ? held_out : 0;
        corpus->eval = (stretch){last, rest, last->stream.count - rest};
    }
    uint64_t from = rest * corpus->shard_index / corpus->shard_count;
    uint64_t to = rest * (corpus->shard_index + 1) / corpus->shard_count;
    corpus->train = (stretch){first, from, to - from};
    if (corpus->eval_only)
        return RUMOR_OK;
    return check_length(corpus, &corpus->train, corpus->shard_count > 1 ? "this shard" : "training",
                        err);
}

static rumor_status divide_chats(rumor_corpus *corpus, rumor_warnings *warnings, rumor_error *err) {
    const rumor_text_source *first = corpus->sources, *last = first + corpus->source_count - 1;
    if (rumor_chat_template_is_plain(corpus->language.chat_template))
        rumor_warn(warnings,
                   "the model has no chat template, so turns begin with 'User:' and 'Assistant:'");
    if (rumor_chats_divide(&corpus->chats, corpus->eval_only ? NULL : &first->chats,
                           corpus->eval_only || last != first ? &last->chats : NULL,
                           corpus->shard_index, corpus->shard_count, corpus->context, warnings,
                           err) != RUMOR_OK)
        return rumor_wrap(err, "%s", first->name);
    return RUMOR_OK;
}

rumor_status rumor_corpus_bind(rumor_corpus *corpus, const rumor_schema *job,
                               rumor_warnings *warnings, rumor_error *err) {
    RUMOR_TRY(rumor_schema_expect(job, RUMOR_INPUT_TOKENS, corpus->sources[0].name, err));
    RUMOR_TRY(check_vocabulary(corpus, job->vocabulary, err));
    corpus->context = job->shape.sizes[0];
    corpus->vocabulary = job->vocabulary;
    RUMOR_TRY(encode(corpus, err));
    *warnings = corpus->warnings;
    corpus->late->count = 0;
    return rumor_corpus_chats(corpus) ? divide_chats(corpus, warnings, err) : divide(corpus, err);
}

uint64_t rumor_corpus_train_count(const rumor_corpus *corpus) {
    return rumor_corpus_chats(corpus) ? corpus->chats.train.count
                                      : count_sequences(corpus, corpus->train.count);
}

uint64_t rumor_corpus_eval_count(const rumor_corpus *corpus) {
    return rumor_corpus_chats(corpus) ? corpus->chats.eval.count
                                      : count_sequences(corpus, corpus->eval.count);
}

static void absorb(void *context, uint64_t first, const uint32_t *ids, size_t count) {
    (void)first;
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += rumor_mix((uint64_t)i << 32 | ids[i]);
    *(uint64_t *)context = rumor_mix(*(uint64_t *)context + sum);
}

uint64_t rumor_corpus_digest(const rumor_corpus *corpus) {
    if (rumor_corpus_chats(corpus))
        return rumor_chat_set_digest(&corpus->chats.train);
    const stretch *train = &corpus->train;
    uint64_t digest = train->count;
    rumor_token_stream_survey(&train->source->stream, train->first, train->count, absorb, &digest);
    return digest;
}

void rumor_corpus_summarise(const rumor_corpus *corpus, char *out, size_t size) {
    if (rumor_corpus_chats(corpus)) {
        rumor_chat_division_summarise(&corpus->chats, out, size);
        return;
    }
    const stretch *eval = &corpus->eval;
    uint64_t eval_count = rumor_corpus_eval_count(corpus);
    *out = '\0';
    if (!corpus->eval_only) {
        rumor_text_append(out, size, "%" PRIu64 " training sequences of %zu %s",
                          rumor_corpus_train_count(corpus), corpus->context, unit(corpus));
        if (corpus->shard_count > 1)
            rumor_text_append(out, size, " (shard %u/%u)", corpus->shard_index,
                              corpus->shard_count);
        rumor_text_append(out, size, ", ");
    }
    if (eval_count == 0)
        rumor_text_append(out, size, "too little text to evaluate on");
    else if (eval->first > 0)
        rumor_text_append(out, size,
                          "%" PRIu64 " held out for evaluation (the last %" PRIu64 " %s)",
                          eval_count, eval->count, unit(corpus));
    else
        rumor_text_append(out, size, "%" PRIu64 " evaluation sequences from %s%s", eval_count,
                          eval->count < eval->source->stream.count ? "the start of " : "",
                          eval->source->name);
    if (is_bytes(corpus))
        rumor_text_append(out, size, "; predicting the next byte of text");
    else
        rumor_text_append(out, size, "; predicting the next token, one of %zu", corpus->vocabulary);
    rumor_text_clean(out);
}

const char *rumor_corpus_late_warning(const rumor_corpus *corpus) {
    return corpus->late->count > 0 ? corpus->late->lines[0] : NULL;
}

/* Huge shards were only surveyed, so they may still hold an id that the model lacks. */
static void read_sequence(const rumor_corpus *corpus, const rumor_text_source *source,
                          uint64_t first, uint32_t *ids) {
    rumor_token_stream_read(&source->stream, first, corpus->context, ids);
    for (size_t i = 0; i < corpus->context; i++) {
        if (ids[i] < corpus->vocabulary)
            continue;
        if (corpus->late->count == 0) {
            rumor_token_place stray = rumor_text_source_locate(source, ids[i], first + i);
            rumor_warn(corpus->late, OUTSIDE "; it and any others like it are read as 0",
                       stray.path, stray.index + 1, stray.id, corpus->vocabulary);
        }
        ids[i] = 0;
    }
}

static void take(const rumor_corpus *corpus, const stretch *part, uint64_t start,
                 rumor_batch *batch, size_t place) {
    size_t offset = place * corpus->context;
    read_sequence(corpus, part->source, part->first + start, batch->tokens + offset);
    read_sequence(corpus, part->source, part->first + start + 1, batch->classes + offset);
}

void rumor_corpus_take_train(const rumor_corpus *corpus, uint64_t pass_key, uint64_t index,
                             rumor_batch *batch, size_t place) {
    if (rumor_corpus_chats(corpus)) {
        rumor_chat_set_take(&corpus->chats.train, index, batch, place);
        return;
    }
    /* If the offset pushes the last sequence over the end, that one covers the start instead. */
    uint64_t offset = rumor_mix(~pass_key) % corpus->context;
    uint64_t starts = corpus->train.count - corpus->context;
    take(corpus, &corpus->train, (offset + index * corpus->context) % starts, batch, place);
}

void rumor_corpus_take_eval(const rumor_corpus *corpus, uint64_t index, rumor_batch *batch,
                            size_t place) {
    if (rumor_corpus_chats(corpus))
        rumor_chat_set_take(&corpus->chats.eval, index, batch, place);
    else
        take(corpus, &corpus->eval, index * corpus->context, batch, place);
}
