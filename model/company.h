/* model/company.h: what a learner is told of its cluster. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t members;  /* This node too. */
    double slowness; /* The steps that the others take during one of this node's; at least 1. */
    double zeal;     /* 1 while exchanges come every few steps, and towards 0 as they grow rare. */
} rumor_company;
