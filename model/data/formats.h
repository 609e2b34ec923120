/* model/data/formats.h: tells which format a path has. A new one is added here. */
#pragma once

#include "model/data/common/loader.h"

/* Picks the format by what `path` is and holds. */
rumor_status rumor_loaders_open(const char *path, const rumor_data_config *config,
                                rumor_loaders *out, rumor_error *err);
