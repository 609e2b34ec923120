#include "node/commands.h"
rumor_status rumor_simulate(const rumor_flags *flags, rumor_error *err) {
    (void)flags;
    return rumor_out_of_memory(err);
}
