/* model/data/table/columns.h: which columns of a founder's table a job learns from, and as what.
 * Any thread. */
#pragma once

#include "model/data/common/statistics.h"
#include "model/data/table/survey.h"

/* Fills in the input, columns, shape and label's name of a schema that is zeroed but for whether
 * it is case-sensitive. */
rumor_status rumor_columns_choose(const rumor_survey *table, const rumor_data_config *config,
                                  rumor_schema *out, rumor_error *err);

/* What a site reports of a column. One that is `chosen` by the user draws no objection. */
rumor_status rumor_columns_measure(const rumor_survey *table, size_t column, bool chosen,
                                   bool case_sensitive, rumor_column_statistics *out,
                                   rumor_error *err);

/* Why the column would not be learned unless asked for, as in "it numbers the rows", or "". */
rumor_status rumor_columns_objection(const rumor_survey *table, size_t column, rumor_phrase *why,
                                     rumor_error *err);

/* Finds a column, or fails with the names that there are. `whose` is as in "--label names". */
rumor_status rumor_columns_require(const rumor_csv *csv, const char *name, const char *whose,
                                   size_t *column, rumor_error *err);
/* Why a column that draws no objection may still be an ID, or NULL. */
rumor_status rumor_columns_doubt(const rumor_survey *table, size_t column, const char **why,
                                 rumor_error *err);
