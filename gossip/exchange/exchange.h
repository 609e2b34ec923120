/* gossip/exchange/exchange.h: the rounds of gossip/averaging, carried out among the members of a
 * group. It hands out tasks and sends messages, and touches no weights. One thread at a time. */
#pragma once

#include "gossip/exchange/job.h"
#include "gossip/membership/group.h"

typedef struct rumor_exchange rumor_exchange;

/* `group` is borrowed. `*out` is NULL after a failure. */
rumor_status rumor_exchange_new(rumor_group *group, const rumor_job *job, rumor_task_runner *run,
                                void *context, rumor_exchange **out, rumor_error *err);
void rumor_exchange_free(rumor_exchange *x); /* Accepts NULL. */

/* These come within a step of the group: the work first, and the tick last. */
void rumor_exchange_on_work(rumor_exchange *x, const rumor_work *work);
void rumor_exchange_on_message(rumor_exchange *x, const rumor_inbound *in);
void rumor_exchange_on_task(rumor_exchange *x, rumor_task *task); /* Does not free it. */
void rumor_exchange_tick(rumor_exchange *x);

rumor_view rumor_exchange_view(const rumor_exchange *x);
/* For a checkpoint: see rumor_core_memory. */
char *rumor_exchange_memory(const rumor_exchange *x, const rumor_work *work, size_t *size);
rumor_roll *rumor_exchange_roll(const rumor_exchange *x); /* NULL without memory. */

typedef struct {
    rumor_branch branch;
    size_t seats, tasks, table_bytes;
    rumor_round_kind kind;
    bool is_unlike; /* Some member's data is. */
} rumor_exchange_facts;

rumor_exchange_facts rumor_exchange_measure(const rumor_exchange *x);
