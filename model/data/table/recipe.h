/* model/data/table/recipe.h: the model that a table gets by default, and how it is trained. All of
 * it is written into the job, so a change here leaves stored jobs as they are. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *model; /* Static. */
    double dropout;
    unsigned epochs;
} rumor_table_recipe;

/* `rows` counts those of all the founding sites. */
rumor_table_recipe rumor_table_recipe_for(uint64_t rows, size_t inputs, bool classifies);
