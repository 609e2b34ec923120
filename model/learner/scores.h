/* model/learner/scores.h: a classifier's scores, from its logits and the true classes. Each is
 * defined as in scikit-learn; docs/scores.md has the details. One thread uses a tally at a time. */
#pragma once

#include "model/data/common/schema.h"

/* The AUC needs every sample's probabilities at once. Beyond either limit it is of an even spread
 * of the samples. The room is reserved at the start, and takes memory only as it is used. */
enum { RUMOR_MOST_RANKED_SAMPLES = 1 << 20, RUMOR_MOST_RANKED_VALUES = 1 << 23 };

typedef struct {
    uint32_t samples, predicted, hits; /* That have the class, that were given it, and both. */
} rumor_class_counts;

typedef struct {
    size_t class_count;       /* 0 unless a classifier was scored. */
    size_t samples, ranked;   /* All, and those that the AUC is of. */
    double balanced_accuracy; /* The mean recall of the classes that have samples. */
    double auc;               /* NaN unless two classes have samples. */
    double majority_share, lowest_recall;
    rumor_class_counts classes[RUMOR_MAX_CLASSES];
} rumor_class_scores;

rumor_class_scores rumor_class_scores_unknown(void);  /* Zeros and NaNs. */
double rumor_recall(rumor_class_counts counts);       /* NaN if no sample has the class. */
double rumor_precision_of(rumor_class_counts counts); /* NaN if it is never predicted. */

typedef struct {
    char text[640];
} rumor_class_warning;

/* Names the classes that have samples and are never predicted, or is "". */
rumor_class_warning rumor_never_predicted(const rumor_class_scores *scores,
                                          const rumor_classes *classes);

/* Fills `probabilities`, and returns the first class with the largest logit. */
size_t rumor_softmax(const float *logits, size_t classes, float *probabilities);

/* All zeros is empty. */
typedef struct {
    size_t classes, samples;
    uint32_t *confusion; /* [true class, predicted class] */
    bool is_spoilt;      /* A probability was not a number. */

    /* For the AUC, `room` of the `expected` samples are kept, and never more than `most`. */
    size_t expected, ranked, room, most;
    uint8_t *labels;      /* [room] */
    float *probabilities; /* [ranked classes, room], and then [room] to sort in. */
} rumor_class_tally;

/* Release it afterwards, even if this fails. Nothing else here allocates. */
rumor_status rumor_class_tally_alloc(rumor_class_tally *tally, size_t classes, rumor_error *err);
void rumor_class_tally_release(rumor_class_tally *tally);
void rumor_class_tally_begin(rumor_class_tally *tally, size_t samples); /* At most so many. */
/* `logits` is [count, classes]. */
void rumor_class_tally_add(rumor_class_tally *tally, const float *logits, const uint32_t *labels,
                           size_t count);
rumor_class_scores rumor_class_tally_scores(rumor_class_tally *tally);
