/* model/data/common/loader.h: the rows of one file or folder, whatever its format. One thread uses
 * a loader at a time, and its errors name the file.
 *
 * Only the job says which column is the label, which are categories, or what size images are, and
 * a joiner opens its data before it knows the job. So a loader works in stages: it opens, is fitted
 * to a schema, gives labels, and then loads those rows that the site keeps. */
#pragma once

#include <limits.h>

#include "model/data/common/config.h"
#include "model/data/common/schema.h"
#include "model/data/common/statistics.h"
#include "model/data/common/warnings.h"

enum { RUMOR_MAX_LOADED_GIB = 16 };

typedef struct rumor_loader rumor_loader;

/* A row without a label has neither. */
typedef struct {
    const char *text; /* Borrowed until the loader's next call. NULL if the number says it all. */
    double number;    /* NaN if it is none. */
} rumor_label;

/* The samples that are needed now, and those that will probably follow. */
typedef struct {
    size_t (*sample)(const void *context, size_t index); /* For index < count + remaining. */
    const void *context;
    size_t count, remaining;
} rumor_fetch;

typedef struct {
    /* Labels are bytes that need no job, and `load` can run only once, so it runs at opening. */
    bool streamed;

    /* Fills in all of a zeroed schema but its classes and target, as a founder would. */
    rumor_status (*describe)(rumor_loader *loader, const rumor_data_config *config,
                             rumor_schema *out, rumor_error *err);
    /* Checks that the rows suit `job`, which is borrowed until the next `fit`. */
    rumor_status (*fit)(rumor_loader *loader, const rumor_data_config *config,
                        const rumor_schema *job, rumor_warnings *warnings, rumor_error *err);
    rumor_label (*label)(rumor_loader *loader, size_t row);
    /* Makes sample i of row `rows[i]`. They ascend, and are borrowed until the next `load`. */
    rumor_status (*load)(rumor_loader *loader, const uint32_t *rows, size_t count,
                         rumor_warnings *warnings, rumor_error *err);

    /* For tables alone. A name is borrowed, and NULL after the last column. */
    const char *(*column_name)(const rumor_loader *loader, size_t column);
    /* Needs `fit`. A column that is `chosen` counts as suited, whatever it looks like. */
    rumor_status (*measure)(const rumor_loader *loader, const char *name, bool chosen,
                            rumor_column_statistics *out, rumor_error *err);
    uint64_t (*group)(const rumor_loader *loader, size_t row); /* Its hash, if `is_grouped`. */

    /* Optional: false for a sample that `load` has left out, with a warning. */
    bool (*is_readable)(const rumor_loader *loader, size_t sample);
    /* Optional, for samples that stay on disk. `pixels` then gives only those of the last `fetch`,
     * and `fault` tells of the first that could not be read, which was given as zeros. */
    void (*fetch)(const rumor_loader *loader, const rumor_fetch *fetch);
    const rumor_error *(*fault)(const rumor_loader *loader); /* Borrowed, or NULL. */

    /* The job's input says which one of these is called. Neither allocates. */
    const uint8_t *(*pixels)(const rumor_loader *loader, size_t sample);
    void (*values)(const rumor_loader *loader, size_t sample, float *out);

    void (*close)(rumor_loader *loader); /* Frees the loader too. */
} rumor_format;

/* The first member of each format's own state. */
struct rumor_loader {
    const rumor_format *format;
    char path[PATH_MAX];
    size_t rows;
    bool is_grouped;          /* Set by `fit`. */
    const uint32_t *lines;    /* Optional: each row's line in the file. */
    const char *const *files; /* Optional: each row's own file. */
};

/* Either may be NULL. The caller closes both, even after a failure. */
typedef struct {
    rumor_loader *train, *test;
} rumor_loaders;

void rumor_loader_close(rumor_loader *loader); /* Accepts NULL. */
/* Puts the row's place, such as "a.csv:41", before the error's message. */
rumor_status rumor_loader_blame(const rumor_loader *loader, size_t row, rumor_error *err);

/* ---- For the formats ---- */

/* A zeroed state of `size` bytes that starts with a loader, or NULL. */
void *rumor_loader_new(const rumor_format *format, size_t size, const char *path);
/* Refuses a job whose input is not `input`, or whose shape is not `shape` unless that is NULL. */
rumor_status rumor_loader_expect(const rumor_loader *loader, const rumor_schema *job,
                                 rumor_input input, const rumor_shape *shape, rumor_error *err);
/* Refuses to hold more than the limit in memory. */
rumor_status rumor_loader_check_size(const rumor_loader *loader, size_t count, size_t sample_bytes,
                                     rumor_error *err);
