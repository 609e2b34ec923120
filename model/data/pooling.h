/* model/data/pooling.h: one schema from the statistics of several sites' tables. A founder makes a
 * request, each site answers it with a report, and the reports are pooled. Any thread. */
#pragma once

#include "model/data/common/loader.h"

enum { RUMOR_MAX_POOLED_SITES = 256 };

typedef struct {
    const char *site;     /* Its name, for warnings. */
    const json_t *report; /* May come from a peer. JSON's null if the site withholds it. */
    bool fits;            /* Set by pooling: nothing shows that the site cannot join the job. */
} rumor_site_report;

/* What a job's defaults and class weights go by. */
typedef struct {
    uint64_t sites, rows;
    uint64_t class_counts[RUMOR_MAX_CLASSES];
} rumor_totals;

/* The request of a founder whose table makes the schema `own`: a new reference, or NULL. */
json_t *rumor_pooling_request(const rumor_loader *table, const rumor_data_config *config,
                              const rumor_schema *own);
/* Answers a request, which may come from a peer, for the training table and any evaluation table.
 * They are left fitted to `scratch`. The caller owns `*out`, which is NULL after a failure. */
rumor_status rumor_pooling_report(rumor_loader *const *tables, size_t count,
                                  const rumor_data_config *config, const json_t *request,
                                  rumor_schema *scratch, json_t **out, rumor_error *err);
/* Replaces the columns and the classes or target of the founder's `schema`, whatever the order of
 * the reports. Equal reports are of one file, and count once. If none is of use, `schema` stays as
 * it is and `totals->sites` is 0. */
rumor_status rumor_pooling_merge(const json_t *request, rumor_site_report *reports, size_t count,
                                 rumor_schema *schema, rumor_totals *totals,
                                 rumor_warnings *warnings, rumor_error *err);
