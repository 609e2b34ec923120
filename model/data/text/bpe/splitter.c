/* Every step that is supported comes down to a regular expression, whose matches and the gaps
 * between them go on to the next step. The expressions are Oniguruma's, as in `tokenizers`. */
#include "model/data/text/bpe/splitter.h"

#include <limits.h>
#include <oniguruma.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "model/data/text/bpe/json.h"
#include "model/data/text/bpe/normalizer.h"

enum { MOST_STEPS = 8, LONGEST_PATTERN = 4096 };

typedef enum { ISOLATED, REMOVED, WITH_PREVIOUS, WITH_NEXT } behavior;

typedef struct {
    const char *space; /* What spaces become, or NULL to leave the piece as it is. */
    /* Which pieces get such a space before them, unless they start with one. */
    enum { NEVER, FIRST, ALWAYS } prefix;
    regex_t *pattern; /* NULL leaves the piece whole. */
    behavior matches;
    bool inverted; /* That is the behavior of the gaps instead. */
} step;

struct rumor_splitter {
    step steps[MOST_STEPS];
    size_t count;
    bool byte_level; /* The step that must come last has been read. */
    OnigRegion *match;
    rumor_word_sink *sink; /* During a run. */
    void *context;
    bool is_first;
};

static void start_oniguruma(void) {
    onig_initialize((OnigEncoding[]){ONIG_ENCODING_UTF8}, 1);
}

static rumor_status compile(const char *pattern, bool literal, step *out, rumor_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (strlen(pattern) >= LONGEST_PATTERN)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a pattern must be shorter than %d bytes",
                          LONGEST_PATTERN);
    pthread_once(&once, start_oniguruma);
    const OnigUChar *start = (const OnigUChar *)pattern;
    OnigErrorInfo place;
    int code =
        onig_new(&out->pattern, start, start + strlen(pattern), ONIG_OPTION_NONE,
                 ONIG_ENCODING_UTF8, literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_DEFAULT, &place);
    if (code == ONIG_NORMAL)
        return RUMOR_OK;
    OnigUChar cause[ONIG_MAX_ERROR_MESSAGE_LEN];
    onig_error_code_to_str(cause, code, &place);
    return rumor_fail(err, RUMOR_BAD_INPUT, "the pattern '%.200s': %s", pattern, (char *)cause);
}

static rumor_status read_split(const json_t *json, step *out, rumor_error *err) {
    static const char *const names[] = {"Isolated", "Removed", "MergedWithPrevious",
                                        "MergedWithNext"};
    const char *name = rumor_json_string(json, "behavior");
    while (strcmp(name, names[out->matches]) != 0)
        if (++out->matches == RUMOR_COUNT(names))
            return rumor_unsupported(err, "a Split with the behavior '%s'", name);
    out->inverted = rumor_json_flag(json, "invert", false);
    const json_t *pattern = json_object_get(json, "pattern");
    bool literal = !json_object_get(pattern, "Regex");
    return compile(rumor_json_string(pattern, literal ? "String" : "Regex"), literal, out, err);
}

static rumor_status read_metaspace(const json_t *json, step *out, rumor_error *err) {
    const char *scheme = rumor_json_string(json, "prepend_scheme");
    if (strcmp(rumor_json_string(json, "replacement"), RUMOR_METASPACE) != 0)
        return rumor_unsupported(err, "a Metaspace without %s", RUMOR_METASPACE);
    out->space = RUMOR_METASPACE;
    out->prefix = !strcmp(scheme, "never") || !rumor_json_flag(json, "add_prefix_space", true)
                      ? NEVER
                  : !strcmp(scheme, "first") ? FIRST
                                             : ALWAYS;
    out->matches = WITH_NEXT;
    return rumor_json_flag(json, "split", true) ? compile(RUMOR_METASPACE, true, out, err)
                                                : RUMOR_OK;
}

static rumor_status read_step(rumor_splitter *splitter, const json_t *json, rumor_error *err) {
    static const char GPT2_WORDS[] =
        "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
    if (rumor_json_has_type(json, "Sequence")) {
        const json_t *list = json_object_get(json, "pretokenizers");
        for (size_t i = 0; i < json_array_size(list); i++)
            RUMOR_TRY(read_step(splitter, json_array_get(list, i), err));
        return RUMOR_OK;
    }
    const char *type = rumor_json_string(json, "type");
    if (splitter->byte_level)
        return rumor_unsupported(err, "the pre-tokenizer '%s' after ByteLevel", type);
    if (splitter->count == MOST_STEPS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "more than the limit of %d pre-tokenizers",
                          MOST_STEPS);
    step *added = &splitter->steps[splitter->count++];
    if (strcmp(type, "Split") == 0)
        return read_split(json, added, err);
    if (strcmp(type, "Metaspace") == 0)
        return read_metaspace(json, added, err);
    if (strcmp(type, "Digits") == 0)
        return compile(rumor_json_flag(json, "individual_digits", false) ? "\\p{N}" : "\\p{N}+",
                       false, added, err);
    if (strcmp(type, "ByteLevel") != 0)
        return rumor_unsupported(err, "the pre-tokenizer '%s'", type);
    splitter->byte_level = true;
    if (rumor_json_flag(json, "add_prefix_space", true))
        *added = (step){.space = " ", .prefix = ALWAYS};
    return rumor_json_flag(json, "use_regex", true) ? compile(GPT2_WORDS, false, added, err)
                                                    : RUMOR_OK;
}

rumor_status rumor_splitter_read(const json_t *json, rumor_splitter **out, rumor_error *err) {
    rumor_splitter *splitter = *out = calloc(1, sizeof *splitter);
    if (!splitter || !(splitter->match = onig_region_new()))
        return rumor_out_of_memory(err);
    return json_is_object(json) ? read_step(splitter, json, err) : RUMOR_OK;
}

void rumor_splitter_free(rumor_splitter *splitter) {
    if (!splitter)
        return;
    for (size_t i = 0; i < splitter->count; i++)
        onig_free(splitter->steps[i].pattern);
    onig_region_free(splitter->match, 1);
    free(splitter);
}

bool rumor_splitter_is_byte_level(const rumor_splitter *splitter) {
    return splitter->byte_level;
}

/* One step's way through one piece. */
typedef struct {
    rumor_splitter *splitter;
    size_t index;
    const char *held; /* The start of what may yet be joined to the next part, or NULL. */
} cutter;

static rumor_status run_from(rumor_splitter *splitter, size_t index, const char *text, size_t size,
                             rumor_error *err);

static rumor_status pass_on(cutter *c, const char *end, rumor_error *err) {
    const char *start = c->held;
    c->held = NULL;
    return start ? run_from(c->splitter, c->index + 1, start, (size_t)(end - start), err)
                 : RUMOR_OK;
}

/* A match or a gap. Of the two kinds, one may lead a pair and the other follow. */
static rumor_status take_part(cutter *c, const char *start, const char *end, bool is_match,
                              rumor_error *err) {
    const step *current = &c->splitter->steps[c->index];
    is_match ^= current->inverted;
    if (is_match && current->matches == REMOVED)
        return RUMOR_OK;
    if (current->matches == (is_match ? WITH_NEXT : WITH_PREVIOUS)) {
        RUMOR_TRY(pass_on(c, start, err));
        c->held = start;
        return RUMOR_OK;
    }
    c->held = c->held ? c->held : start;
    return pass_on(c, end, err);
}

static rumor_status cut(void *context, const char *text, size_t size, rumor_error *err) {
    cutter *c = context;
    regex_t *pattern = c->splitter->steps[c->index].pattern;
    OnigRegion *match = c->splitter->match;
    if (!pattern)
        return run_from(c->splitter, c->index + 1, text, size, err);
    const OnigUChar *bytes = (const OnigUChar *)text;
    for (size_t done = 0, from = 0; done < size;) {
        int found = size > INT_MAX ? ONIGERR_MEMORY
                                   : onig_search(pattern, bytes, bytes + size, bytes + from,
                                                 bytes + size, match, ONIG_OPTION_NONE);
        size_t start = found < 0 ? size : (size_t)match->beg[0];
        size_t end = found < 0 ? size : (size_t)match->end[0];
        if (found < ONIG_MISMATCH || start < from || end < start)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "the tokenizer's pattern cannot split this text");
        if (start > done)
            RUMOR_TRY(take_part(c, text + done, text + start, false, err));
        if (found >= 0)
            RUMOR_TRY(take_part(c, text + start, text + end, true, err));
        done = from = end;
        if (start == end && end < size)
            from += rumor_utf8_next(text + end, size - end, &(uint32_t){0});
    }
    return pass_on(c, text + size, err);
}

static rumor_status run_from(rumor_splitter *splitter, size_t index, const char *text, size_t size,
                             rumor_error *err) {
    if (size == 0)
        return RUMOR_OK;
    if (index == splitter->count) {
        splitter->is_first = false;
        return splitter->sink(splitter->context, text, size, err);
    }
    const step *current = &splitter->steps[index];
    cutter c = {.splitter = splitter, .index = index};
    if (!current->space)
        return cut(&c, text, size, err);
    size_t length = strlen(current->space);
    bool has_space = *text == ' ' || (size >= length && !memcmp(text, current->space, length));
    bool wants_space =
        current->prefix == ALWAYS || (current->prefix == FIRST && splitter->is_first);
    return rumor_rewrite(text, size, wants_space && !has_space ? current->space : "", " ",
                         current->space, cut, &c, err);
}

rumor_status rumor_splitter_run(rumor_splitter *splitter, const char *text, size_t size,
                                bool is_first, rumor_word_sink *sink, void *context,
                                rumor_error *err) {
    splitter->sink = sink;
    splitter->context = context;
    splitter->is_first = is_first;
    return run_from(splitter, 0, text, size, err);
}
