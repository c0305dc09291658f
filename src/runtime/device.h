// Facts about a device.
#ifndef CLA_DEVICE_H
#define CLA_DEVICE_H

#include "runtime/error.h"

// What a variant may need beyond OpenCL 1.2.
typedef enum {
    CLA_SUB_GROUPS = 1,
    CLA_KHR_SHUFFLE = 2,
    CLA_INTEL_SHUFFLE = 4,
    CLA_INLINE_PTX = 8
} cla_capability;

// The full profile promises this much, and the largest kernels need it.
enum { CLA_ARGUMENT_BYTES = 1024 };

typedef struct {
    clattn_device_info info;
    char version[128];     // "OpenCL 1.2 ..."
    const char *lack;      // the first thing that it needs and does not have; NULL if it is usable
    unsigned capabilities; // cla_capability
    bool shares_host_memory;
    uint32_t clock_mhz;
    cl_platform_id platform;
} cla_device;

typedef struct {
    cl_bool available, compiler;
    cl_device_fp_config floats;
    size_t argument_bytes;
    char profile[32];
} cla_device_basics;

const char *cla_find_lack(const cla_device *device, const cla_device_basics *basics,
                          const char *extensions);
unsigned cla_find_capabilities(const cla_device *device, const char *extensions);

// For messages: the name of one of `capabilities`.
const char *cla_capability_name(unsigned capabilities);

// The -cl-std option under which the compiler offers them.
const char *cla_language_option(const cla_device *device, unsigned capabilities);

// For the calls that start from the application's own handles.
bool cla_require_opencl(cla_call *call);

bool cla_device_query(cla_call *call, cl_device_id id, cla_device *device);

// Whether `text` contains `part`, ignoring ASCII letter case.
bool cla_contains(const char *text, const char *part);

#endif
