/* model/compute/cpu/large_convolution.h: convolutions that are marked `is_large`, as matmuls. They
 * belong to the device's thread. */
#pragma once

#include "model/compute/cpu/context.h"

rumor_needs rumor_large_convolution_needs(const rumor_convolution *op);
void rumor_large_convolution(rumor_cpu_context *cpu, const rumor_convolution *op);
void rumor_large_convolution_back(rumor_cpu_context *cpu, const rumor_convolution *op);
