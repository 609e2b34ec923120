/* gossip/exchange/contribution.h: when this member makes its delta, and what it reports with it. */
#pragma once

#include "gossip/exchange/state.h"

void rumor_contribution_tick(rumor_exchange *x);
void rumor_contribution_on_scored(rumor_exchange *x, const rumor_task *task);
/* `task` has made its values, or is NULL in a round without any. */
void rumor_contribution_publish(rumor_exchange *x, rumor_task *task);
/* The steps that the trainer takes by itself until then, and after. */
void rumor_contribution_fill_view(const rumor_exchange *x, rumor_view *view);
