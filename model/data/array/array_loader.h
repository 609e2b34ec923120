/* model/data/array/array_loader.h: the rows of NumPy arrays. */
#pragma once

#include "model/data/common/loader.h"

/* A folder that holds none of its files leaves `out` empty. */
rumor_status rumor_arrays_open(const char *path, rumor_loaders *out, rumor_error *err);
