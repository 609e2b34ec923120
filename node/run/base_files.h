/* node/run/base_files.h: a node's own copy of its job's pretrained model, in `base` under its
 * directory. With it the directory is enough to resume, to use the result, and to serve joiners. */
#pragma once

#include "node/run/node.h"

typedef enum { RUMOR_BASE_WITHOUT_WEIGHTS, RUMOR_BASE_WHOLE } rumor_base_part;

/* Brings that part of the copy up to date, from --model or, if `may_fetch`, from members, and
 * offers it to others. Only a LoRA job keeps weights there: in any other they come by gossip.
 * `*complete` is false if the node was stopped first. Without a pretrained model it does nothing.
 */
rumor_status rumor_base_gather(rumor_node *node, rumor_base_part part, bool may_fetch,
                               bool *complete, rumor_error *err);
