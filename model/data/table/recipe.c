#include "model/data/table/recipe.h"

#include "base/util.h"

/* One wide layer under heavy dropout averages many small models. It does as well as logistic
 * regression where the rows show no more, and still learns a clear interaction. */
rumor_table_recipe rumor_table_recipe_for(uint64_t rows, size_t inputs, bool classifies) {
    static const double FOR_AMOUNTS = 0.2; /* More dropout blurs a precise relation. */
    enum {
        FEW_ROWS = 2000,
        MANY_ROWS = 10000,
        FEW_INPUTS = 256,
        LEAST_SAMPLES = 12000, /* About 200 steps; fewer leave even an easy table unlearned. */
    };
    if (rows < FEW_ROWS) {
        uint64_t epochs = rumor_clamp(LEAST_SAMPLES / rumor_max(rows, 1), 30, 200);
        return (rumor_table_recipe){"mlp:256", classifies ? 0.8 : FOR_AMOUNTS, (unsigned)epochs};
    }
    if (rows < MANY_ROWS)
        return (rumor_table_recipe){"mlp:256", classifies ? 0.5 : FOR_AMOUNTS, 20};
    return (rumor_table_recipe){inputs <= FEW_INPUTS ? "mlp:128,64" : "mlp:256,128", 0.1, 10};
}
