/* gossip/exchange/remarks.h: telling the user what slows the rounds or threatens the model. */
#pragma once

#include "gossip/averaging/outliers.h"
#include "gossip/exchange/state.h"

/* Call with the rulings on the first level, and then before and after the plan takes a report. */
void rumor_remark_on_rulings(rumor_exchange *x, const rumor_ruling *rulings);
void rumor_remark_on_report(rumor_exchange *x, const rumor_round_report *report);
void rumor_remark_on_plan(rumor_exchange *x, const rumor_plan_head *before);
void rumor_remarks_tick(rumor_exchange *x);
