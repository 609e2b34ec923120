#include "model/learner/scores.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"

_Static_assert(RUMOR_MAX_CLASSES <= UINT8_MAX + 1, "a label is kept in a byte");

rumor_class_scores rumor_class_scores_unknown(void) {
    return (rumor_class_scores){
        .balanced_accuracy = NAN, .auc = NAN, .majority_share = NAN, .lowest_recall = NAN};
}

double rumor_recall(rumor_class_counts counts) {
    return counts.samples ? (double)counts.hits / counts.samples : NAN;
}

double rumor_precision_of(rumor_class_counts counts) {
    return counts.predicted ? (double)counts.hits / counts.predicted : NAN;
}

rumor_class_warning rumor_never_predicted(const rumor_class_scores *scores,
                                          const rumor_classes *classes) {
    enum { MOST_NAMED = 4 };
    char names[MOST_NAMED * (RUMOR_CLASS_NAME_SIZE + 4) + 24] = "";
    size_t count = 0, samples = 0;
    for (size_t i = 0; i < scores->class_count; i++) {
        if (!scores->classes[i].samples || scores->classes[i].predicted)
            continue;
        samples += scores->classes[i].samples;
        if (count++ < MOST_NAMED)
            rumor_text_append(names, sizeof names, "%s'%s'", *names ? ", " : "", classes->names[i]);
    }
    if (count > MOST_NAMED)
        rumor_text_append(names, sizeof names, " and %zu more", count - MOST_NAMED);
    rumor_class_warning warning = {""};
    if (count)
        rumor_text_append(warning.text, sizeof warning.text,
                          "%s %s %s never predicted, which misses %zu of the %zu samples scored; "
                          "to give rare classes more weight, found the job with --class-weights "
                          "balanced",
                          count == 1 ? "class" : "classes", names, count == 1 ? "is" : "are",
                          samples, scores->samples);
    return warning;
}

size_t rumor_softmax(const float *logits, size_t classes, float *probabilities) {
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        best = logits[i] > logits[best] ? i : best;
    double sum = 0;
    for (size_t i = 0; i < classes; i++)
        sum += probabilities[i] = expf(logits[i] - logits[best]);
    double scale = 1 / sum;
    for (size_t i = 0; i < classes; i++)
        probabilities[i] = (float)(probabilities[i] * scale);
    return best;
}

/* Of two classes the second is ranked, since the first would give the same AUC. */
static size_t first_ranked(const rumor_class_tally *tally) {
    return tally->classes == 2 ? 1 : 0;
}

rumor_status rumor_class_tally_alloc(rumor_class_tally *tally, size_t classes, rumor_error *err) {
    *tally = (rumor_class_tally){.classes = classes};
    size_t width = classes - first_ranked(tally);
    tally->most = rumor_min(RUMOR_MOST_RANKED_SAMPLES, RUMOR_MOST_RANKED_VALUES / width);
    tally->confusion = calloc(classes * classes, sizeof *tally->confusion);
    tally->labels = malloc(tally->most);
    tally->probabilities = malloc((width + 1) * tally->most * sizeof *tally->probabilities);
    return tally->confusion && tally->labels && tally->probabilities ? RUMOR_OK
                                                                     : rumor_out_of_memory(err);
}

void rumor_class_tally_release(rumor_class_tally *tally) {
    free(tally->confusion);
    free(tally->labels);
    free(tally->probabilities);
    *tally = (rumor_class_tally){0};
}

static float *probabilities_of(const rumor_class_tally *tally, size_t label) {
    return tally->probabilities + (label - first_ranked(tally)) * tally->room;
}

void rumor_class_tally_begin(rumor_class_tally *tally, size_t samples) {
    memset(tally->confusion, 0, tally->classes * tally->classes * sizeof *tally->confusion);
    tally->samples = tally->ranked = 0;
    tally->is_spoilt = false;
    tally->room = rumor_min(samples, tally->most);
    tally->expected = samples;
}

/* A hash picks one sample in each stretch, since a fixed step could keep time with a file whose
 * classes take turns. */
static bool is_ranked(const rumor_class_tally *tally) {
    if (tally->ranked == tally->room)
        return false;
    if (tally->room == tally->expected)
        return true;
    size_t from = tally->ranked * tally->expected / tally->room;
    size_t to = (tally->ranked + 1) * tally->expected / tally->room;
    return tally->samples == from + rumor_mix(tally->ranked) % (to - from);
}

void rumor_class_tally_add(rumor_class_tally *tally, const float *logits, const uint32_t *labels,
                           size_t count) {
    float probabilities[RUMOR_MAX_CLASSES] = {0};
    for (size_t i = 0; i < count; i++, tally->samples++) {
        size_t best = rumor_softmax(logits + i * tally->classes, tally->classes, probabilities);
        tally->confusion[labels[i] * tally->classes + best]++;
        tally->is_spoilt |= isnan(probabilities[best]) != 0;
        if (!is_ranked(tally))
            continue;
        for (size_t label = first_ranked(tally); label < tally->classes; label++)
            probabilities_of(tally, label)[tally->ranked] = probabilities[label];
        tally->labels[tally->ranked++] = (uint8_t)labels[i];
    }
}

static void sift_down(float *heap, size_t count, size_t at) {
    float value = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= value)
            break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

/* A heap sort, because qsort allocates. */
static void sort(float *values, size_t count) {
    for (size_t i = count / 2; i-- > 0;)
        sift_down(values, count, i);
    while (count-- > 1) {
        float largest = values[0];
        values[0] = values[count];
        values[count] = largest;
        sift_down(values, count, 0);
    }
}

/* How many of `count` > 0 sorted values are below `value`, or with `or_equal` not above it. The
 * loop has no branch that depends on the values. */
static inline size_t count_below(const float *sorted, size_t count, float value, bool or_equal) {
    size_t first = 0;
    for (size_t half; (half = count / 2) > 0; count -= half) {
        float middle = sorted[first + half - 1];
        first += half * (size_t)(or_equal ? middle <= value : middle < value);
    }
    return first + (size_t)(or_equal ? sorted[first] <= value : sorted[first] < value);
}

/* The share of the pairs of a sample of `label` and another sample in which the first has the
 * higher probability of it, where a tie counts half (Mann and Whitney's U). Only the class's own
 * samples are sorted, so all the classes together cost one sort. */
static double auc_of(const rumor_class_tally *tally, size_t label) {
    const float *values = probabilities_of(tally, label);
    float *sorted = probabilities_of(tally, tally->classes);
    size_t own = 0;
    for (size_t i = 0; i < tally->ranked; i++)
        if (tally->labels[i] == label)
            sorted[own++] = values[i];
    if (own == 0 || own == tally->ranked)
        return NAN;
    sort(sorted, own);
    uint64_t lost_halves = 0;
    for (size_t i = 0; i < tally->ranked; i++) {
        if (tally->labels[i] == label || values[i] < sorted[0])
            continue;
        size_t below = count_below(sorted, own, values[i], false);
        bool is_tied = below < own && sorted[below] == values[i];
        lost_halves += below + (is_tied ? count_below(sorted, own, values[i], true) : below);
    }
    return 1 - (double)lost_halves / (2 * (double)own * (double)(tally->ranked - own));
}

static double mean_auc(const rumor_class_tally *tally) {
    double sum = 0, count = 0;
    for (size_t label = first_ranked(tally); tally->ranked && label < tally->classes; label++) {
        double auc = auc_of(tally, label);
        sum += isnan(auc) ? 0 : auc;
        count += !isnan(auc);
    }
    return count > 0 ? sum / count : NAN;
}

rumor_class_scores rumor_class_tally_scores(rumor_class_tally *tally) {
    rumor_class_scores scores = rumor_class_scores_unknown();
    size_t classes = tally->classes;
    if (tally->is_spoilt || tally->samples == 0)
        return scores;
    for (size_t truth = 0; truth < classes; truth++) {
        const uint32_t *row = tally->confusion + truth * classes;
        scores.classes[truth].hits = row[truth];
        for (size_t guess = 0; guess < classes; guess++) {
            scores.classes[truth].samples += row[guess];
            scores.classes[guess].predicted += row[guess];
        }
    }
    double recalls = 0, present = 0, most = 0;
    for (size_t i = 0; i < classes; i++) {
        if (!scores.classes[i].samples)
            continue;
        present++;
        recalls += rumor_recall(scores.classes[i]);
        scores.lowest_recall = fmin(scores.lowest_recall, rumor_recall(scores.classes[i]));
        most = fmax(most, scores.classes[i].samples);
    }
    scores.class_count = classes;
    scores.samples = tally->samples;
    scores.ranked = tally->ranked;
    scores.balanced_accuracy = recalls / present;
    scores.majority_share = most / (double)tally->samples;
    scores.auc = mean_auc(tally);
    return scores;
}
