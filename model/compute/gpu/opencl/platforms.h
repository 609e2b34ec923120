/* model/compute/gpu/opencl/platforms.h: the devices of all installed OpenCL drivers, in one row. */
#pragma once

#include "model/compute/gpu/driver.h"
#include "model/compute/gpu/opencl/api.h"

rumor_status rumor_opencl_list(bool only_gpus, rumor_device_info *out, size_t *count,
                               rumor_error *err);
/* The device at that place in the list, and the functions to use it with. */
rumor_status rumor_opencl_find(size_t index, rumor_opencl_api *cl, cl_device_id *out,
                               rumor_error *err);

/* These give "" and 0 if the device does not say. */
void rumor_opencl_text(const rumor_opencl_api *cl, cl_device_id device, cl_uint what, char *out,
                       size_t size);
uint64_t rumor_opencl_number(const rumor_opencl_api *cl, cl_device_id device, cl_uint what);
