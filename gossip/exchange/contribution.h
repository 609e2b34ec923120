/* gossip/exchange/contribution.h: when this member makes its delta, and what it reports with it. */
#pragma once

#include "gossip/exchange/state.h"

void rumor_contribution_tick(rumor_exchange *x);
void rumor_contribution_on_made(rumor_exchange *x, rumor_task *task);
/* The steps that the trainer takes by itself until then, and after. */
void rumor_contribution_fill_view(const rumor_exchange *x, rumor_view *view);
