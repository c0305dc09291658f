// Opens the OpenCL library at run time; see opencl.h.
#include "runtime/device/opencl.h"

#include "runtime/arithmetic.h"
#include "runtime/files/files.h"
#include "runtime/system/system.h"

struct cla_opencl_table cla_opencl;
static void *library; // NULL unless the table is whole

static const char *const names[] = {
#if defined(_WIN32)
    "OpenCL.dll",
#elif defined(__APPLE__)
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
#else
    "libOpenCL.so.1",
    // Android's vendors have these.
    "libOpenCL.so",
    "libOpenCL-pixel.so",
    "libGLES_mali.so",
    "libPVROCL.so",
#endif
};

// A Pixel's library has a look-up of its own.
static cla_function find(void *candidate, const char *name)
{
    typedef cla_function look_up(const char *name);
    look_up *own = (look_up *)cla_find_function(candidate, "loadOpenCLPointer");
    return own ? own(name) : cla_find_function(candidate, name);
}

// Takes the library if it has every function.
static void try_library(void *candidate)
{
    const cla_function switch_on = cla_find_function(candidate, "enableOpenCL"); // a Pixel's again
    if (switch_on)
        switch_on();
    struct cla_opencl_table table;
    bool whole = true;
#define FIND(name)                                                                                 \
    whole &= (table.name##_ = (__typeof__(table.name##_))find(candidate, #name)) != NULL;
    CLA_OPENCL_FUNCTIONS(FIND)
#undef FIND
    if (whole) {
        cla_opencl = table;
        library = candidate;
    }
}

static bool has_platform(void)
{
    cl_uint count = 0;
    return library && clGetPlatformIDs(0, NULL, &count) == CL_SUCCESS && count > 0;
}

static void load(void)
{
    const cla_path chosen = cla_environment_path("CLATTN_OPENCL_LIBRARY"),
                   fallback = cla_environment_path("CLATTN_FALLBACK_DRIVER");
    // An application's buffers belong to the OpenCL that it links to, and tools preload their own.
    try_library(chosen.text[0] ? cla_open_library(chosen.text) : cla_linked_libraries());
    for (size_t i = 0; i < CLA_COUNT(names) && !library && !chosen.text[0]; i++)
        try_library(cla_open_library(names[i]));
    if (fallback.text[0] && !has_platform())
        try_library(cla_open_library(fallback.text));
}

bool cla_opencl_present(void)
{
    static cla_once once = CLA_NEW_ONCE;
    cla_run_once(&once, load);
    return library != NULL;
}

clattn_function clattn_opencl_function(const char *name)
{
    return name && cla_opencl_present() ? find(library, name) : NULL;
}
