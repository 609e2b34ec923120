#include "model/data/common/loader.h"

#include <stdlib.h>

void *rumor_loader_new(const rumor_format *format, size_t size, const char *path) {
    rumor_loader *loader = calloc(1, size);
    if (loader) {
        loader->format = format;
        snprintf(loader->path, sizeof loader->path, "%s", path);
    }
    return loader;
}

void rumor_loader_close(rumor_loader *loader) {
    if (loader)
        loader->format->close(loader);
}

rumor_status rumor_loader_blame(const rumor_loader *loader, size_t row, rumor_error *err) {
    if (loader->lines)
        return rumor_wrap(err, "%s:%u", loader->path, loader->lines[row]);
    return rumor_wrap(err, "%s", loader->files ? loader->files[row] : loader->path);
}

rumor_status rumor_loader_expect(const rumor_loader *loader, const rumor_schema *job,
                                 rumor_input input, const rumor_shape *shape, rumor_error *err) {
    RUMOR_TRY(rumor_schema_expect(job, input, loader->path, err));
    if (shape && !rumor_shape_equal(shape, &job->shape))
        return rumor_fail(err, RUMOR_REFUSED, "%s: the data's shape is %s, but the job's is %s",
                          loader->path, rumor_shape_phrase(shape).text,
                          rumor_shape_phrase(&job->shape).text);
    return RUMOR_OK;
}

rumor_status rumor_loader_check_size(const rumor_loader *loader, size_t count, size_t sample_bytes,
                                     rumor_error *err) {
    if ((uint64_t)count * sample_bytes <= (uint64_t)RUMOR_MAX_LOADED_GIB << 30)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s: more than the limit of %d GiB of samples; keep a part with --shard",
                      loader->path, RUMOR_MAX_LOADED_GIB);
}
