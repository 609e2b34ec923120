#include "model/data/text/corpus_files.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/path.h"
#include "base/util.h"
#include "model/data/image/idx_folder.h"
#include "model/data/image/image.h"
#include "model/data/table/csv_scan.h"

/* Plain or gzipped. */
static bool has_extension(const char *path, const char *extension) {
    size_t length = strlen(path) - (rumor_path_ends_with(path, ".gz") ? strlen(".gz") : 0);
    size_t wanted = strlen(extension);
    return length >= wanted && strncasecmp(path + length - wanted, extension, wanted) == 0;
}

static rumor_text_kind kind_of(const char *path) {
    static const struct {
        const char *extension;
        rumor_text_kind kind;
    } kinds[] = {{".txt", RUMOR_PLAIN_TEXT},   {".text", RUMOR_PLAIN_TEXT},
                 {".md", RUMOR_PLAIN_TEXT},    {".markdown", RUMOR_PLAIN_TEXT},
                 {".jsonl", RUMOR_JSON_LINES}, {".ndjson", RUMOR_JSON_LINES},
                 {".bin", RUMOR_TOKEN_SHARDS}};
    for (size_t i = 0; i < RUMOR_COUNT(kinds); i++)
        if (has_extension(path, kinds[i].extension))
            return kinds[i].kind;
    return rumor_path_ends_with(path, ".json.gz") ? RUMOR_JSON_LINES : RUMOR_NOT_TEXT;
}

enum { MOST_LINES = 64 };

/* Counts `separator` in each line that is not blank, and returns the number of those. It skips
 * what is quoted, and unless `spaced`, a comma or semicolon before a space, which is prose. */
static size_t count_separators(const char *text, char separator, bool spaced,
                               size_t counts[MOST_LINES]) {
    size_t lines = 0;
    bool quoted = false, blank = true;
    for (; *text && lines < MOST_LINES; text++) {
        if (!quoted && (*text == '\n' || *text == '\r')) {
            lines += !blank;
            blank = true;
            continue;
        }
        bool prose = !spaced && (separator == ',' || separator == ';') && text[1] == ' ';
        bool indent = blank && separator == '\t';
        quoted ^= *text == '"';
        quoted &= !(separator == '\t' && *text == '\t'); /* The quote was a stray one. */
        counts[lines] += *text == separator && !quoted && !prose && !indent;
        blank &= *text == ' ' || *text == '\t';
    }
    return lines;
}

/* Whether three in four of the first lines have the same number of some separator. The rest may be
 * a title, or have a comma that looks like prose. */
static bool has_columns(const char *text, bool spaced) {
    for (const char *separator = ",;\t|"; *separator; separator++) {
        size_t counts[MOST_LINES] = {0};
        size_t lines = count_separators(text, *separator, spaced, counts);
        for (size_t i = 0; i < lines; i++) {
            size_t alike = 0;
            for (size_t j = 0; j < lines; j++)
                alike += counts[j] == counts[i];
            if (counts[i] > 0 && alike >= 2 && 4 * alike >= 3 * lines)
                return true;
        }
    }
    return false;
}

enum { START_SIZE = 1 << 17 };

/* Without its zeros, which brings UTF-16 near enough to ASCII. Empty if it cannot be read. */
static void read_start(const char *path, char start[START_SIZE]) {
    struct stat info; /* Looking into a pipe would empty it. */
    gzFile file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? gzopen(path, "rbe") : NULL;
    size_t size = file ? gzfread(start, 1, START_SIZE - 1, file) : 0, kept = 0;
    gzclose(file);
    for (size_t i = 0; i < size; i++)
        if (start[i])
            start[kept++] = start[i];
    start[kept] = '\0';
}

/* Any text may have a few control characters, and UTF-16 beyond ASCII has many. */
static bool is_binary(const char *start) {
    enum { ONE_IN = 100 };
    if (!strncmp(start, "\xff\xfe", 2) || !strncmp(start, "\xfe\xff", 2))
        return false;
    size_t size = 0, controls = 0;
    for (; start[size]; size++)
        controls += (unsigned char)start[size] < '\b';
    return controls * ONE_IN >= size;
}

static bool is_named_as_other_data(const char *path) {
    static const char *const extensions[] = {".csv", ".tsv", ".npy", ".npz", ".parquet"};
    for (size_t i = 0; i < RUMOR_COUNT(extensions); i++)
        if (has_extension(path, extensions[i]))
            return true;
    return rumor_image_is_named(path);
}

static rumor_text_kind kind_of_file(const char *path, rumor_unclear_rule rule,
                                    rumor_warnings *warnings) {
    rumor_text_kind by_name = has_extension(path, ".json") ? RUMOR_JSON_LINES : kind_of(path);
    bool is_txt = has_extension(path, ".txt");
    if (!is_txt && (by_name != RUMOR_NOT_TEXT || is_named_as_other_data(path)))
        return by_name;
    if (rule == RUMOR_UNCLEAR_AS_TABLE)
        return RUMOR_NOT_TEXT;
    char start[START_SIZE];
    read_start(path, start);
    if (!is_txt && is_binary(start)) /* The table's loader says what is wrong with it. */
        return RUMOR_NOT_TEXT;
    if (rule == RUMOR_UNCLEAR_AS_TEXT)
        return RUMOR_PLAIN_TEXT;
    if (has_columns(start, false) || rumor_csv_is_spaced_numbers(start) ||
        (!is_txt && has_columns(start, true)))
        return RUMOR_NOT_TEXT;
    if (!is_txt)
        rumor_warn(warnings, "%s has no columns, so it is read as text; a .csv is always a table",
                   path);
    return RUMOR_PLAIN_TEXT;
}

/* Such a folder is never text, whatever lies beside or below those files. */
static bool has_idx_files_or_arrays(const char *path) {
    rumor_folder idx;
    rumor_error err;
    if (rumor_folder_scan(path, &idx, &err) != RUMOR_OK || idx.train.found || idx.test.found)
        return true;
    DIR *dir = opendir(path);
    if (!dir)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(dir));)
        found = rumor_path_ends_with(entry->d_name, ".npy");
    closedir(dir);
    return found;
}

/* `name` is a path within the folder. Other programs call their files .bin too. */
static rumor_text_kind kind_in_folder(const char *name) {
    rumor_text_kind kind = kind_of(name);
    return kind == RUMOR_TOKEN_SHARDS && rumor_role_of(name, SIZE_MAX) == RUMOR_NO_ROLE
               ? RUMOR_NOT_TEXT
               : kind;
}

/* Text must outnumber other data, or the README beside a table would be learned in its place. */
static rumor_text_kind kind_of_folder(const rumor_listing *all, size_t root_length) {
    rumor_text_kind best = RUMOR_NOT_TEXT;
    size_t texts = 0, rivals = 0;
    for (size_t i = 0; i < all->count; i++) {
        const char *name = all->paths[i] + root_length;
        rumor_text_kind kind = kind_in_folder(name);
        best = kind > best ? kind : best;
        texts +=
            kind != RUMOR_NOT_TEXT && !strcasestr(name, "readme") && !strcasestr(name, "license");
        rivals += is_named_as_other_data(name);
    }
    return texts > rivals ? best : RUMOR_NOT_TEXT;
}

/* Names decide only if they all tell: among notes, "test results.txt" is just another. */
static rumor_status divide(const rumor_listing *all, size_t root_length, rumor_corpus_files *out,
                           rumor_warnings *warnings, rumor_error *err) {
    size_t counts[RUMOR_ROLES] = {0}, skipped = 0;
    for (size_t i = 0; i < all->count; i++) {
        const char *name = all->paths[i] + root_length;
        if (kind_in_folder(name) == out->kind && strncasecmp(name, "readme", strlen("readme")) != 0)
            counts[rumor_role_of(name, SIZE_MAX)]++;
    }
    rumor_file_role for_eval = counts[RUMOR_VALIDATION] ? RUMOR_VALIDATION : RUMOR_TESTING;
    bool named = counts[RUMOR_NO_ROLE] == 0 &&
                 (counts[RUMOR_TRAINING] > 0 || out->kind == RUMOR_TOKEN_SHARDS);
    const char *first_skipped = NULL;
    for (size_t i = 0; i < all->count; i++) {
        const char *path = all->paths[i], *name = path + root_length;
        rumor_file_role its = named ? rumor_role_of(name, SIZE_MAX) : RUMOR_TRAINING;
        if (kind_in_folder(name) == out->kind && (its == RUMOR_TRAINING || its == for_eval))
            RUMOR_TRY(
                rumor_listing_add(its == RUMOR_TRAINING ? &out->train : &out->test, path, err));
        else if (skipped++ == 0)
            first_skipped = path;
    }
    if (skipped > 0)
        rumor_warn(warnings, "skipped %zu other file%s, such as %s", skipped, rumor_plural(skipped),
                   first_skipped);
    return RUMOR_OK;
}

rumor_status rumor_corpus_files_find(const char *path, rumor_unclear_rule rule,
                                     rumor_corpus_files *out, rumor_warnings *warnings,
                                     rumor_error *err) {
    *out = (rumor_corpus_files){0};
    if (!rumor_path_is_folder(path)) {
        out->kind = kind_of_file(path, rule, warnings);
        return rumor_listing_add(&out->train, path, err);
    }
    if (has_idx_files_or_arrays(path))
        return RUMOR_OK;
    rumor_listing all;
    rumor_status status = rumor_listing_take(path, &all, err);
    size_t root_length = strlen(path) + !rumor_path_ends_with(path, "/");
    if (status == RUMOR_OK)
        out->kind = kind_of_folder(&all, root_length);
    if (out->kind != RUMOR_NOT_TEXT)
        status = divide(&all, root_length, out, warnings, err);
    rumor_listing_free(&all);
    return status;
}

void rumor_corpus_files_free(rumor_corpus_files *files) {
    rumor_listing_free(&files->train);
    rumor_listing_free(&files->test);
}
