/* model/compute/cpu/matmul.h: picks the way to do a matmul, and shares it among the threads. It
 * belongs to the device's thread. */
#pragma once

#include "model/compute/cpu/context.h"

/* Of one matrix, not a batch. */
void rumor_cpu_matmul(const rumor_cpu_context *cpu, const rumor_matmul *op);
