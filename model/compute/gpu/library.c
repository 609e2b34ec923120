#include "model/compute/gpu/library.h"

#include <dlfcn.h>
#include <string.h>

rumor_status rumor_library_bind(void *library, const char *name, const char *const *symbols,
                                void *table, rumor_error *err) {
    for (size_t i = 0; symbols[i]; i++) {
        void *function = dlsym(library, symbols[i]);
        if (!function)
            return rumor_fail(err, RUMOR_FAILED, "%s is too old: it lacks %s", name, symbols[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return RUMOR_OK;
}

rumor_status rumor_library_load(const char *name, const char *const *symbols, void *table,
                                rumor_error *err) {
    void *library = dlopen(name, RTLD_NOW);
    if (library)
        return rumor_library_bind(library, name, symbols, table, err);
    const char *cause = dlerror();
    if (strncmp(cause, name, strlen(name)) == 0 && strstr(cause, "No such file"))
        return rumor_fail(err, RUMOR_FAILED, "%s is not installed", name);
    return rumor_fail(err, RUMOR_FAILED, "%s", cause);
}
