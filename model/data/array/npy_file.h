/* model/data/array/npy_file.h: finds a NumPy array by name, in a folder of .npy files or in an
 * .npz. A .npy file is mapped, so it may be larger than memory; an .npz's member is read into it.
 * Errors name the file. Any thread. */
#pragma once

#include <limits.h>

#include "model/data/array/npy.h"

/* A zeroed one holds no array. Close it even after a failure. */
typedef struct {
    char path[PATH_MAX]; /* For people: "d/x.npy" or "d.npz/x.npy". */
    uint8_t *bytes;      /* NULL if there is no such array. */
    size_t size;
    bool mapped;
    rumor_npy array;
} rumor_npy_file;

rumor_status rumor_npy_file_map(const char *path, rumor_npy_file *out, rumor_error *err);
/* Opens the first of `names`, which end with NULL, that `container` has in any letter case. */
rumor_status rumor_npy_file_find(const char *container, const char *const *names,
                                 rumor_npy_file *out, rumor_error *err);
void rumor_npy_file_close(rumor_npy_file *file);
