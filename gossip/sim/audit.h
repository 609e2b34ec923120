/* gossip/sim/audit.h: checks, from outside the protocol, that exchanges conserve the weights' sum.
 * Each change that an answer makes is a debt, which only the offerer's opposite change may repay,
 * and only once. All zeros is empty. */
#pragma once

#include "base/table.h"
#include "gossip/task.h"

typedef struct {
    rumor_table debts;

} rumor_audit;

/* Runs `task` for the process with id `self`. Returns what is wrong, or NULL. */
const char *rumor_audit_run(rumor_audit *audit, uint64_t self, rumor_task *task, float *weights,
                            const rumor_steering_arrays *arrays);
