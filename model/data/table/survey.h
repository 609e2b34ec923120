/* model/data/table/survey.h: what each column of a table holds, and how it writes its numbers. Any
 * thread. */
#pragma once

#include "model/data/common/config.h"
#include "model/data/common/scaling.h"
#include "model/data/table/csv.h"

/* A zeroed survey is an empty one. */
typedef struct {
    rumor_csv csv;
    struct rumor_profile {
        size_t present; /* Cells that are not missing. */
        char mark;      /* The decimal one. */
        rumor_tally numbers;
        size_t
            doubtful_row; /* Holds a number such as 1,234 that nothing settles, or is SIZE_MAX. */
    } * profiles;         /* [csv.columns] */
} rumor_survey;

typedef struct rumor_profile rumor_profile;

/* Fills in the profiles of `survey->csv`. */
rumor_status rumor_survey_take(rumor_survey *survey, rumor_decimal decimal, rumor_error *err);
void rumor_survey_free(rumor_survey *survey); /* With its table. */

/* Whether the column holds numbers, and nothing else but missing values. */
bool rumor_survey_is_numeric(const rumor_survey *survey, size_t column);
/* Fails, naming the line, at a value that is not a number or that could be two different ones. */
rumor_status rumor_survey_check_numbers(const rumor_survey *survey, size_t column,
                                        rumor_error *err);
/* The first row whose cell is neither a number nor missing, or the count of rows. */
size_t rumor_survey_first_text(const rumor_survey *survey, size_t column);
bool rumor_survey_holds_dates(const rumor_survey *survey, size_t column);
double rumor_survey_number(const rumor_survey *survey, size_t row, size_t column); /* Or NaN. */
/* The hash that stands for a cell as a category. All missing values share one. */
uint32_t rumor_survey_category(const rumor_survey *survey, size_t row, size_t column,
                               bool case_sensitive);
