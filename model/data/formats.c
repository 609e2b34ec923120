#include "model/data/formats.h"

#include <string.h>

#include "base/path.h"
#include "model/data/array/array_loader.h"
#include "model/data/image/idx_loader.h"
#include "model/data/image/image.h"
#include "model/data/image/image_loader.h"
#include "model/data/table/table_loader.h"

static const char FASHION_NAME[] = "fashion-mnist";
static const char FASHION_FOLDER[] = "/usr/share/datasets/fashion-mnist";

static rumor_status open_folder(const char *path, const rumor_data_config *config,
                                rumor_loaders *out, rumor_error *err) {
    RUMOR_TRY(rumor_idx_folder_open(path, out, err));
    if (!out->train && !out->test)
        RUMOR_TRY(rumor_arrays_open(path, out, err));
    if (!out->train && !out->test)
        RUMOR_TRY(rumor_images_open(path, config, out, err));
    if (out->train || out->test)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s: no IDX files, no x.npy and no images, and not mostly text; for a table "
                      "or an .npz, give the file itself",
                      path);
}

rumor_status rumor_loaders_open(const char *path, const rumor_data_config *config,
                                rumor_loaders *out, rumor_error *err) {
    *out = (rumor_loaders){0};
    if (strcmp(path, FASHION_NAME) == 0) {
        path = FASHION_FOLDER;
        if (!rumor_path_is_folder(path))
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "%s is missing; install the package dataset-fashion-mnist", path);
    }
    if (rumor_path_is_folder(path))
        return open_folder(path, config, out, err);
    if (rumor_path_ends_with(path, ".npy") || rumor_path_ends_with(path, ".npz"))
        return rumor_arrays_open(path, out, err);
    if (rumor_image_is_named(path))
        return rumor_images_open(path, config, out, err);
    return rumor_table_open(path, config, out, err);
}
