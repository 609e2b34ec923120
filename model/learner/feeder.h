/* model/learner/feeder.h: brings samples from a site's data into the form that a network takes:
 * images with their channels last, and augmented for training. One thread uses
 * it. */
#pragma once

#include "model/data/data.h"
#include "model/families/network.h"

/* All zeros is empty. */
typedef struct {
    const rumor_design *design; /* Borrowed. */
    bool channels_first;        /* In the data. */
    unsigned augment;
    rumor_batch batch;
    size_t *lengths; /* Room for those of a batch. */
    void *images;    /* Room for a batch of them, if any need changing. */
} rumor_feeder;

/* Fills in what `design` takes from the schema, and checks that its spec suits that. */
rumor_status rumor_design_fit(rumor_design *design, const rumor_schema *schema, rumor_error *err);

/* Release it afterwards, even if this fails. */
rumor_status rumor_feeder_alloc(rumor_feeder *feeder, const rumor_design *design,
                                const rumor_schema *schema, unsigned augment, rumor_error *err);
void rumor_feeder_release(rumor_feeder *feeder);

/* Both results are valid until the next call. The first moves the cursor on, and takes fewer than
 * `count` samples if the network has no room for more. */
const rumor_batch *rumor_feeder_train(rumor_feeder *feeder, const rumor_data *data,
                                      rumor_cursor *cursor, size_t count);
const rumor_batch *rumor_feeder_eval(rumor_feeder *feeder, const rumor_data *data, size_t first,
                                     size_t count);
/* The training samples with those indices, not augmented. Not for text. */
const rumor_batch *rumor_feeder_rows(rumor_feeder *feeder, const rumor_data *data,
                                     const uint32_t *indices, size_t count);

static inline rumor_pass rumor_pass_over(const rumor_batch *batch, const rumor_design *design) {
    return (rumor_pass){
        .samples = batch->count, .length = design->length, .lengths = batch->lengths};
}

/* Adds more evaluation samples to the last batch, which must be of plain text. */
const rumor_batch *rumor_feeder_add_sequences(rumor_feeder *feeder, const rumor_data *data,
                                              size_t first, size_t count);
