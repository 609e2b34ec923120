#include "model/data/image/image_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum {
    MOST_HELD_MIB = 128,
    /* A step on thumbnails takes far less time than decoding them, so more of those are held. */
    THUMBNAIL_BYTES = 3 * 64 * 64,
    MOST_THUMBNAILS_MIB = 1024,
    MUCH_SHRUNK = 4,   /* Times a side. */
    MUCH_DARKER = 8,   /* Times the white level. */
    MOST_BAD_LINES = 4 /* Of warnings that name unreadable files. */
};

struct rumor_image_set {
    rumor_image_source source;
    size_t sample_bytes;
    bool *unreadable;         /* [count] */
    uint8_t *held;            /* [count, sample_bytes], */
    rumor_prefetch *prefetch; /* or else this, */
    uint8_t *zeros;           /* with [sample_bytes] for a file that has gone bad. */
    bool fetched;
    rumor_error fault;
};

/* What the first pass over the files finds. */
typedef struct {
    size_t bad, named, lines;
    char causes[MOST_BAD_LINES][400];
    size_t shrunk, clipped;
    rumor_image_facts first_shrunk;
    uint16_t peak;
} findings;

static const char *file_of(const rumor_image_set *set, size_t sample) {
    return set->source.files[set->source.rows[sample]];
}

static void note_bad(findings *f, const char *name, const char *cause) {
    f->bad++;
    size_t length = strlen(name) + strlen(cause) + sizeof "; : ";
    if (f->lines == 0 || strlen(f->causes[f->lines - 1]) + length > sizeof f->causes[0]) {
        if (f->lines == MOST_BAD_LINES)
            return;
        f->lines++;
    }
    char *line = f->causes[f->lines - 1];
    rumor_text_append(line, sizeof f->causes[0], "%s%s: %s", *line ? "; " : "", name, cause);
    f->named++;
}

static void note_facts(findings *f, const rumor_image_source *source,
                       const rumor_image_facts *facts) {
    size_t kept = source->layout.height * source->layout.width;
    if (facts->height * facts->width >= kept * MUCH_SHRUNK * MUCH_SHRUNK && f->shrunk++ == 0)
        f->first_shrunk = *facts;
    f->clipped += source->resizing.white && facts->peak > source->resizing.white;
    f->peak = facts->peak > f->peak ? facts->peak : f->peak;
}

static size_t sample_from(const void *first, size_t index) {
    return *(const size_t *)first + index;
}

static rumor_status scan(rumor_image_set *set, rumor_prefetch *prefetch, findings *f,
                         rumor_error *err) {
    enum { AT_ONCE = 32 };
    size_t total = set->source.count;
    for (size_t first = 0; first < total; first += AT_ONCE) {
        size_t end = rumor_min(first + AT_ONCE, total);
        RUMOR_TRY(rumor_prefetch_fetch(
            prefetch, &(rumor_fetch){sample_from, &first, end - first, total - end}, err));
        for (size_t i = first; i < end; i++) {
            const rumor_decoded *image = rumor_prefetch_get(prefetch, i);
            if (image->error.status == RUMOR_FAILED) /* Not the file's fault. */
                return rumor_fail(err, RUMOR_FAILED, "%s: %s", file_of(set, i),
                                  image->error.message);
            set->unreadable[i] = image->error.status != RUMOR_OK;
            if (set->unreadable[i]) {
                note_bad(f, file_of(set, i), image->error.message);
                continue;
            }
            note_facts(f, &set->source, &image->facts);
            if (set->held)
                memcpy(set->held + i * set->sample_bytes, image->pixels, set->sample_bytes);
        }
    }
    return RUMOR_OK;
}

static rumor_status report(const rumor_image_source *source, const char *folder, const findings *f,
                           rumor_warnings *warnings, rumor_error *err) {
    if (f->bad == 1 && source->count == 1)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s", f->causes[0]);
    if (2 * f->bad > source->count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %zu of %zu images cannot be read: %s", folder,
                          f->bad, source->count, f->causes[0]);
    for (size_t i = 0; i < f->lines; i++)
        rumor_warn(warnings, "left out %zu image%s that cannot be read%s: %s", f->bad,
                   rumor_plural(f->bad), f->lines > 1 || f->named < f->bad ? ", among them" : "",
                   f->causes[i]);
    if (f->shrunk > 0)
        rumor_warn(
            warnings,
            "%s: %zu of %zu images are shrunk a lot, such as from %zux%zu to %zux%zu, so fine "
            "detail is lost; a job founded with a larger --image-size keeps more",
            folder, f->shrunk, source->count, f->first_shrunk.width, f->first_shrunk.height,
            source->layout.width, source->layout.height);
    unsigned white = source->resizing.white ? source->resizing.white : UINT16_MAX;
    if (f->clipped > 0 || (f->peak > 0 && white > UINT8_MAX && f->peak <= white / MUCH_DARKER))
        rumor_warn(warnings,
                   "%s: 16-bit values reach %u here, but the job takes %u for white, so images are "
                   "%s; every site should save them with the same range",
                   folder, f->peak, white, f->clipped ? "clipped" : "nearly black");
    return RUMOR_OK;
}

rumor_status rumor_image_set_open(const rumor_image_source *source, const char *folder,
                                  rumor_image_set **out, rumor_warnings *warnings,
                                  rumor_error *err) {
    rumor_image_set *set = *out = calloc(1, sizeof *set);
    if (!set)
        return rumor_out_of_memory(err);
    size_t bytes = source->layout.channels * source->layout.height * source->layout.width;
    size_t most_mib = bytes <= THUMBNAIL_BYTES ? MOST_THUMBNAILS_MIB : MOST_HELD_MIB;
    set->source = *source;
    set->sample_bytes = bytes;
    set->unreadable = calloc(source->count, sizeof *set->unreadable);
    rumor_image_source scanned = *source;
    if (source->count * bytes <= most_mib << 20) {
        set->held = calloc(source->count, bytes);
    } else {
        set->zeros = calloc(1, bytes);
        /* One pixel finds the same faults for less work. */
        scanned.layout = (rumor_layout){.channels = 1, .height = 1, .width = 1};
        scanned.resizing = (rumor_resizing){0};
    }
    if (!set->unreadable || (!set->held && !set->zeros))
        return rumor_out_of_memory(err);

    findings found = {0};
    rumor_prefetch *scanner;
    rumor_status status = rumor_prefetch_new(&scanned, &scanner, err);
    if (status == RUMOR_OK)
        status = scan(set, scanner, &found, err);
    rumor_prefetch_free(scanner);
    RUMOR_TRY(status);
    RUMOR_TRY(report(source, folder, &found, warnings, err));
    return set->held ? RUMOR_OK : rumor_prefetch_new(source, &set->prefetch, err);
}

void rumor_image_set_close(rumor_image_set *set) {
    if (!set)
        return;
    rumor_prefetch_free(set->prefetch);
    free(set->unreadable);
    free(set->held);
    free(set->zeros);
    free(set);
}

bool rumor_image_set_is_readable(const rumor_image_set *set, size_t sample) {
    return !set->unreadable[sample];
}

void rumor_image_set_fetch(rumor_image_set *set, const rumor_fetch *fetch) {
    if (set->held)
        return;
    rumor_error err;
    set->fetched = rumor_prefetch_fetch(set->prefetch, fetch, &err) == RUMOR_OK;
    if (!set->fetched && set->fault.status == RUMOR_OK)
        set->fault = err;
    for (size_t i = 0; set->fault.status == RUMOR_OK && i < fetch->count; i++) {
        size_t sample = fetch->sample(fetch->context, i);
        const rumor_error *error = &rumor_prefetch_get(set->prefetch, sample)->error;
        if (error->status != RUMOR_OK) {
            rumor_error_set(&set->fault, RUMOR_FAILED,
                            "%s can no longer be read: %s; restore or remove it, and start again",
                            file_of(set, sample), error->message);
            rumor_text_clean(set->fault.message);
        }
    }
}

const uint8_t *rumor_image_set_pixels(const rumor_image_set *set, size_t sample) {
    if (set->held)
        return set->held + sample * set->sample_bytes;
    const rumor_decoded *image = set->fetched ? rumor_prefetch_get(set->prefetch, sample) : NULL;
    return image && image->error.status == RUMOR_OK ? image->pixels : set->zeros;
}

const rumor_error *rumor_image_set_fault(const rumor_image_set *set) {
    return set->fault.status == RUMOR_OK ? NULL : &set->fault;
}
