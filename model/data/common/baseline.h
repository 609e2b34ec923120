/* model/data/common/baseline.h: what a model has to beat. */
#pragma once

/* The scores, on the evaluation samples, of the best answer that ignores the input. */
typedef struct {
    double loss, accuracy, rmse; /* As in rumor_metrics. */
} rumor_baseline;
