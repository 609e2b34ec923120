#include "model/compute/gpu/opencl/platforms.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum { MOST_PLATFORMS = 16 };

/* Whether PoCL is the only driver that the loader would find. To start, it loads a whole
 * compiler, and Debian's build drives no GPU. */
static bool has_no_driver_but_pocl(void) {
    if (getenv("OCL_ICD_VENDORS") || getenv("OCL_ICD_FILENAMES") || getenv("OPENCL_VENDOR_PATH"))
        return false;
    glob_t drivers = {0};
    bool other = false;
    if (glob("/etc/OpenCL/vendors/*.icd", 0, NULL, &drivers) == 0)
        for (size_t i = 0; i < drivers.gl_pathc; i++)
            other |= !strstr(drivers.gl_pathv[i], "pocl");
    globfree(&drivers);
    return !other;
}

static rumor_status find_all(rumor_opencl_api *cl, cl_device_id devices[RUMOR_MAX_DEVICES],
                             size_t *count, rumor_error *err) {
    static const char *const SYMBOLS[] = {RUMOR_OPENCL_FUNCTIONS(RUMOR_FUNCTION_SYMBOL) NULL};
    RUMOR_TRY(rumor_library_load("libOpenCL.so.1", SYMBOLS, cl, err));
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    if (cl->clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != 0)
        return rumor_fail(err, RUMOR_FAILED, "no driver is installed");
    *count = 0;
    for (size_t i = 0; i < rumor_min(platform_count, MOST_PLATFORMS); i++) {
        cl_uint room = (cl_uint)(RUMOR_MAX_DEVICES - *count), found = 0;
        cl_ulong types = CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR;
        if (room && cl->clGetDeviceIDs(platforms[i], types, room, devices + *count, &found) == 0)
            *count += rumor_min(found, room);
    }
    return *count ? RUMOR_OK : rumor_fail(err, RUMOR_FAILED, "no driver has a device");
}

void rumor_opencl_text(const rumor_opencl_api *cl, cl_device_id device, cl_uint what, char *out,
                       size_t size) {
    char text[1024] = "";
    cl->clGetDeviceInfo(device, what, sizeof text - 1, text, NULL);
    snprintf(out, size, "%s", text);
    rumor_text_clean(out);
}

uint64_t rumor_opencl_number(const rumor_opencl_api *cl, cl_device_id device, cl_uint what) {
    uint64_t number = 0; /* Little-endian, so a narrower one fits too. */
    cl->clGetDeviceInfo(device, what, sizeof number, &number, NULL);
    return number;
}

rumor_status rumor_opencl_list(bool only_gpus, rumor_device_info *out, size_t *count,
                               rumor_error *err) {
    if (only_gpus && has_no_driver_but_pocl())
        return rumor_fail(err, RUMOR_FAILED, "no driver for a GPU is installed");
    rumor_opencl_api cl;
    cl_device_id devices[RUMOR_MAX_DEVICES];
    size_t found;
    RUMOR_TRY(find_all(&cl, devices, &found, err));
    *count = rumor_min(*count, found);
    for (size_t i = 0; i < *count; i++) {
        uint64_t type = rumor_opencl_number(&cl, devices[i], CL_DEVICE_TYPE);
        out[i] = (rumor_device_info){
            .memory = rumor_opencl_number(&cl, devices[i], CL_DEVICE_GLOBAL_MEM_SIZE),
            /* An accelerator may be an FPGA, or Intel's emulation of one. */
            .is_gpu = type & CL_DEVICE_TYPE_GPU && !(type & CL_DEVICE_TYPE_CPU),
            .is_integrated = rumor_opencl_number(&cl, devices[i], CL_DEVICE_HOST_UNIFIED_MEMORY)};
        rumor_opencl_text(&cl, devices[i], CL_DEVICE_NAME, out[i].details, sizeof out[i].details);
    }
    return RUMOR_OK;
}

rumor_status rumor_opencl_find(size_t index, rumor_opencl_api *cl, cl_device_id *out,
                               rumor_error *err) {
    cl_device_id devices[RUMOR_MAX_DEVICES];
    size_t count;
    RUMOR_TRY(find_all(cl, devices, &count, err));
    if (index >= count)
        return rumor_fail(err, RUMOR_FAILED, "the device is gone");
    *out = devices[index];
    return RUMOR_OK;
}
