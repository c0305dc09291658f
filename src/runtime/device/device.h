// Facts about a device.
#ifndef CLA_DEVICE_H
#define CLA_DEVICE_H

#include "runtime/call/error.h"

// What a variant may need beyond OpenCL 1.2.
typedef enum {
    CLA_SUB_GROUPS = 1 << 0,
    CLA_KHR_SHUFFLE = 1 << 1,
    CLA_INTEL_SHUFFLE = 1 << 2,
    CLA_INLINE_PTX = 1 << 3,
    CLA_EXCHANGES = (1 << 4) - 1, // those above

    // Arithmetic that only CLATTN_MATH_FAST may use.
    CLA_AVX2 = 1 << 4,
    CLA_AVX_VNNI = 1 << 5,
    CLA_AVX512_VNNI = 1 << 6,
    CLA_AVX512_BF16 = 1 << 7,
    CLA_ARM_SDOT = 1 << 8,
    CLA_KHR_DOT = 1 << 9,
    CLA_MALI_DOT = 1 << 10,
    CLA_PTX_ARITHMETIC = 1 << 11, // dp4a and mma; on older GPUs they fail to build
    CLA_AMD_DOT = 1 << 12,
    CLA_AMD_WMMA_11 = 1 << 13,
    CLA_AMD_WMMA_12 = 1 << 14,
    CLA_AMD_MFMA = 1 << 15,
    CLA_INTEL_DPAS = 1 << 16,
    CLA_AVX512 = 1 << 17,
    CLA_HALF_ARITHMETIC = 1 << 18,
    CLA_KHR_SIGNED_DOT = 1 << 19,
    CLA_ARM_I8MM = 1 << 20,
    CLA_EMULATION = 1 << 21, // of one of those in plain OpenCL C; it runs only where it is named
    CLA_FAST_ARITHMETIC = (1 << 22) - 1 - CLA_EXCHANGES,

    // PoCL on the host's own cores, whose atomic operations order all their memory.
    CLA_HOST_CORES = 1 << 22,
    CLA_IMAGES = 1 << 23
} cla_capability;

// The full profile promises this much, and the largest kernels need it.
enum { CLA_ARGUMENT_BYTES = 1024 };

// Compute units, which are a guess if the driver does not count them, and the floats that each
// works on in a cycle.
typedef struct {
    int64_t units, lanes;
} cla_device_size;

typedef struct {
    clattn_device_info info;
    cla_device_size size;
    char version[128];     // "OpenCL 1.2 ..."
    const char *lack;      // the first thing that it needs and does not have; NULL if it is usable
    unsigned capabilities; // cla_capability
    unsigned emulated;     // those of them that the driver has in software only
    uint32_t clock_mhz;
    size_t image_texels; // of the largest image of a buffer; 0 if it has no images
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

cla_device_size cla_size_of(const cla_device *device);

// Higher is better: usable, then a GPU, then on a native driver, and then fast.
double cla_merit(const cla_device *device);

// Those of the host's own processor.
unsigned cla_host_capabilities(void);

// For messages: the name of one of `capabilities`.
const char *cla_capability_name(unsigned capabilities);

// The -cl-std option under which the compiler offers them.
const char *cla_language_option(const cla_device *device, unsigned capabilities);

bool cla_device_query(cla_call *call, cl_device_id id, cla_device *device);

// Whether `text` contains `part`, ignoring ASCII letter case.
bool cla_contains(const char *text, const char *part);

#endif
