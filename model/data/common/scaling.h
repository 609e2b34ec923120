/* model/data/common/scaling.h: statistics of a stream of numbers, and the scaling that brings them
 * to a mean of 0 and a standard deviation of 1. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A zeroed tally is an empty one. */
typedef struct {
    size_t count;
    double mean, squares; /* `squares` sums the squared distances from the mean. */
    double least, most;
    bool fractional; /* Not all are whole numbers. */
} rumor_tally;

typedef struct {
    double mean, scale;
} rumor_scaling;

void rumor_tally_add(rumor_tally *tally, double value); /* Ignores what is not a usable number. */
/* Of `other`, only the count, the mean and the squares are taken. */
void rumor_tally_merge(rumor_tally *tally, const rumor_tally *other);
double rumor_tally_deviation(const rumor_tally *tally);
rumor_scaling rumor_tally_scaling(const rumor_tally *tally);

/* (value - mean) / scale, within +-10,000. NaN, a missing value, counts as the mean. */
float rumor_scale(rumor_scaling scaling, double value);
/* Whether the values lie so far from a job's scaling, or so close together, that it suggests other
 * units. */
bool rumor_tally_is_far(const rumor_tally *tally, rumor_scaling job);
bool rumor_tallies_are_apart(const rumor_tally *a,
                             const rumor_tally *b); /* The same of two sites. */
