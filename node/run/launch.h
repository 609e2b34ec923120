/* node/run/launch.h: a node on its way from flags to its first step. run.c orders these steps. */
#pragma once

#include "node/run/base_files.h"
#include "node/run/node.h"
#include "node/run/registrar.h"

typedef struct {
    rumor_node node;
    rumor_access access;
    rumor_registrar *registrar;
    bool has_invited; /* `rumor invite` has named seeds from its directory. */
    rumor_recovery recovery;
    rumor_start start;
    int lock;
    bool is_unlocked;
    bool is_retry;      /* This process has run the job already. */
    bool stopped_early; /* While it waited for its job, or fetched files. */
} rumor_launch;

/* Reads what an earlier run left, and checks the flags against it. */
rumor_status rumor_launch_recall(rumor_launch *l, rumor_error *err);

/* A node that recalled no job gets one in either of these ways, and a learner with it. */
rumor_status rumor_launch_found(rumor_launch *l, rumor_error *err);
rumor_status rumor_launch_ask_seeds(rumor_launch *l, rumor_error *err);
/* Replaces a founder's job with one that all the sites' statistics make, as gathering.h says. */
rumor_status rumor_launch_gather_sites(rumor_launch *l, uint64_t *wait_for, rumor_error *err);
/* Fits the data to the job, and makes the learner with its first or its stored weights. */
rumor_status rumor_launch_prepare_learner(rumor_launch *l, rumor_error *err);

/* Gathers the job's pretrained model, if it has one. */
rumor_status rumor_launch_gather_base(rumor_launch *l, rumor_base_part part, rumor_error *err);
/* Decides which site this node counts as, and the order of its batches. */
void rumor_launch_identify_site(rumor_launch *l);
