/* model/data/image/image_loader.h: the images in a folder for each class. */
#pragma once

#include "model/data/common/loader.h"

/* A folder that holds none of its files leaves `out` empty. */
rumor_status rumor_images_open(const char *path, const rumor_data_config *config,
                               rumor_loaders *out, rumor_error *err);
