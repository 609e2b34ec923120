/* model/data/table/table_loader.h: the rows of a CSV or TSV file. */
#pragma once

#include "model/data/common/loader.h"

rumor_status rumor_table_open(const char *path, const rumor_data_config *config, rumor_loaders *out,
                              rumor_error *err);
