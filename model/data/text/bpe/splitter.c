/* Every step that is supported comes down to a regular expression, whose matches and the gaps
 * between them go on to the next step. */
#include "model/data/text/bpe/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/text.h"
#include "model/data/text/bpe/json.h"

enum { MOST_STEPS = 8, LONGEST_PATTERN = 4096 };

typedef struct {
    bool space_first;    /* Puts a space before a piece that starts with none. */
    pcre2_code *pattern; /* NULL leaves the piece whole. */
    bool drops_gaps;
} step;

struct rumor_splitter {
    step steps[MOST_STEPS];
    size_t count;
    bool byte_level; /* The step that must come last has been read. */
    pcre2_match_data *match;
    rumor_word_sink *sink; /* During a run. */
    void *context;
};

/* Patterns are written for Oniguruma. Unlike it, PCRE2 counts U+180E as white space. */
static void spell_out_spaces(const char *pattern, char *out) {
#define SPACES "\\t-\\r\\x{85}\\p{Z}"
    bool in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (at[0] != '\\' || !at[1]) {
            in_class = *at == '[' || (in_class && *at != ']');
            *out++ = *at;
        } else if (*++at == 's') {
            out = stpcpy(out, in_class ? SPACES : "[" SPACES "]");
        } else if (*at == 'S' && !in_class) {
            out = stpcpy(out, "[^" SPACES "]");
        } else {
            out = mempcpy(out, at - 1, 2);
        }
    }
    *out = '\0';
}

static rumor_status compile(const char *pattern, bool literal, step *out, rumor_error *err) {
    char spelled[LONGEST_PATTERN * sizeof SPACES];
    if (strlen(pattern) >= LONGEST_PATTERN)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a pattern must be shorter than %d bytes",
                          LONGEST_PATTERN);
    spell_out_spaces(pattern, spelled);
    uint32_t options =
        literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    int code;
    PCRE2_SIZE place;
    out->pattern = pcre2_compile((PCRE2_SPTR)(literal ? pattern : spelled), PCRE2_ZERO_TERMINATED,
                                 PCRE2_UTF | options, &code, &place, NULL);
    if (!out->pattern) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(code, cause, sizeof cause);
        return rumor_fail(err, RUMOR_BAD_INPUT, "the pattern '%.200s': %s", pattern, (char *)cause);
    }
    pcre2_jit_compile(out->pattern, PCRE2_JIT_COMPLETE); /* If it fails, matching is only slower. */
    return RUMOR_OK;
}

static rumor_status read_split(const json_t *json, step *out, rumor_error *err) {
    const char *behavior = rumor_json_string(json, "behavior");
    out->drops_gaps = strcmp(behavior, "Removed") == 0 && rumor_json_flag(json, "invert", false);
    if (!out->drops_gaps && strcmp(behavior, "Isolated") != 0)
        return rumor_unsupported(err, "a Split with the behavior '%s'", behavior);
    const json_t *pattern = json_object_get(json, "pattern");
    bool literal = !json_object_get(pattern, "Regex");
    return compile(rumor_json_string(pattern, literal ? "String" : "Regex"), literal, out, err);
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
    if (strcmp(type, "Digits") == 0)
        return compile(rumor_json_flag(json, "individual_digits", false) ? "\\p{N}" : "\\p{N}+",
                       false, added, err);
    if (strcmp(type, "ByteLevel") != 0)
        return rumor_unsupported(err, "the pre-tokenizer '%s'%s", type,
                                 strcmp(type, "Metaspace") == 0 ? " (SentencePiece's)" : "");
    splitter->byte_level = true;
    added->space_first = rumor_json_flag(json, "add_prefix_space", true);
    return rumor_json_flag(json, "use_regex", true) ? compile(GPT2_WORDS, false, added, err)
                                                    : RUMOR_OK;
}

rumor_status rumor_splitter_read(const json_t *json, rumor_splitter **out, rumor_error *err) {
    rumor_splitter *splitter = *out = calloc(1, sizeof *splitter);
    if (!splitter || !(splitter->match = pcre2_match_data_create(1, NULL)))
        return rumor_out_of_memory(err);
    if (json_is_object(json))
        RUMOR_TRY(read_step(splitter, json, err));
    return splitter->byte_level
               ? RUMOR_OK
               : rumor_unsupported(err, "BPE without a %s pre-tokenizer", "ByteLevel");
}

void rumor_splitter_free(rumor_splitter *splitter) {
    if (!splitter)
        return;
    for (size_t i = 0; i < splitter->count; i++)
        pcre2_code_free(splitter->steps[i].pattern);
    pcre2_match_data_free(splitter->match);
    free(splitter);
}

static rumor_status run_from(rumor_splitter *splitter, size_t index, const char *text, size_t size,
                             rumor_error *err);

static rumor_status cut(rumor_splitter *splitter, size_t index, const char *text, size_t size,
                        rumor_error *err) {
    const step *current = &splitter->steps[index];
    if (!current->pattern)
        return run_from(splitter, index + 1, text, size, err);
    for (size_t done = 0, from = 0; done < size;) {
        int found = pcre2_match(current->pattern, (PCRE2_SPTR)text, size, from, PCRE2_NO_UTF_CHECK,
                                splitter->match, NULL);
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(splitter->match);
        size_t start = found < 0 ? size : span[0], end = found < 0 ? size : span[1];
        if (found < PCRE2_ERROR_NOMATCH || start < from || end < start)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "the tokenizer's pattern cannot split this text");
        if (!current->drops_gaps)
            RUMOR_TRY(run_from(splitter, index + 1, text + done, start - done, err));
        RUMOR_TRY(run_from(splitter, index + 1, text + start, end - start, err));
        done = from = end;
        if (start == end && end < size)
            from += rumor_utf8_next(text + end, size - end, &(uint32_t){0});
    }
    return RUMOR_OK;
}

static rumor_status run_from(rumor_splitter *splitter, size_t index, const char *text, size_t size,
                             rumor_error *err) {
    if (size == 0)
        return RUMOR_OK;
    if (index == splitter->count)
        return splitter->sink(splitter->context, text, size, err);
    if (!splitter->steps[index].space_first || *text == ' ')
        return cut(splitter, index, text, size, err);
    char *spaced = malloc(size + 1);
    if (!spaced)
        return rumor_out_of_memory(err);
    spaced[0] = ' ';
    memcpy(spaced + 1, text, size);
    rumor_status status = cut(splitter, index, spaced, size + 1, err);
    free(spaced);
    return status;
}

rumor_status rumor_splitter_run(rumor_splitter *splitter, const char *text, size_t size,
                                rumor_word_sink *sink, void *context, rumor_error *err) {
    splitter->sink = sink;
    splitter->context = context;
    return run_from(splitter, 0, text, size, err);
}
