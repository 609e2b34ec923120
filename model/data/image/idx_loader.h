/* model/data/image/idx_loader.h: the images of IDX files with MNIST's names. */
#pragma once

#include "model/data/common/loader.h"

/* A folder that holds none of its files leaves `out` empty. */
rumor_status rumor_idx_folder_open(const char *path, rumor_loaders *out, rumor_error *err);
