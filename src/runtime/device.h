// Facts about a device.
#ifndef CLA_DEVICE_H
#define CLA_DEVICE_H

#include "runtime/error.h"

typedef struct {
    clattn_device_info info;
    char version[128]; // "OpenCL 1.2 ..."
    bool usable;       // OpenCL 1.2 or later, available, and with a compiler
    bool shares_host_memory;
    uint32_t clock_mhz;
    const char *sub_group_option; // the compiler option that sub-groups need; NULL without them
    cl_platform_id platform;
} cla_device;

// For the calls that start from the application's own handles.
bool cla_require_opencl(cla_call *call);

bool cla_device_query(cla_call *call, cl_device_id id, cla_device *device);

// Whether `text` contains `part`, ignoring ASCII letter case.
bool cla_contains(const char *text, const char *part);

#endif
