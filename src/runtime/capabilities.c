// What a device has beyond OpenCL 1.2, and what it lacks of it.
#include "runtime/device.h"

#include "runtime/arithmetic.h"

#include <stdlib.h>
#include <string.h>

static bool has_extension(const char *extensions, const char *name)
{
    const size_t length = strlen(name);
    for (const char *at = extensions; (at = strstr(at, name)); at += length)
        if (at[length] == ' ' || at[length] == '\0')
            return true;
    return false;
}

// Adreno's compilers before E031.38.11 crash on sub-group functions, which no check survives.
static bool crashes_on_sub_groups(const char *driver)
{
    const char *version = strstr(driver, "E031.");
    if (!version)
        return false;
    char *end = NULL;
    const long major = strtol(version + strlen("E031."), &end, 10);
    return major < 38 || (major == 38 && (*end != '.' || strtol(end + 1, NULL, 10) < 11));
}

static const struct {
    cla_capability capability;
    const char *extension;
    const char *since; // the version of OpenCL whose language it needs
} known[] = {
    {CLA_SUB_GROUPS, "cl_khr_subgroups", "OpenCL 2"},
    {CLA_KHR_SHUFFLE, "cl_khr_subgroup_shuffle", "OpenCL 2"},
    {CLA_INTEL_SHUFFLE, "cl_intel_subgroups", "OpenCL 1"},
    {CLA_INLINE_PTX, "cl_nv_compiler_options", "OpenCL 1"}, // only NVIDIA's own driver has it
};

unsigned cla_find_capabilities(const cla_device *device, const char *extensions)
{
    unsigned found = 0;
    for (size_t i = 0; i < CLA_COUNT(known); i++)
        if (has_extension(extensions, known[i].extension) &&
            strcmp(device->version, known[i].since) >= 0)
            found |= known[i].capability;
    return crashes_on_sub_groups(device->info.driver) ? 0 : found;
}

const char *cla_capability_name(unsigned capabilities)
{
    for (size_t i = 0; i < CLA_COUNT(known); i++)
        if (capabilities & known[i].capability)
            return known[i].extension;
    return "nothing";
}

const char *cla_language_option(const cla_device *device, unsigned capabilities)
{
    if (!(capabilities & (CLA_SUB_GROUPS | CLA_KHR_SHUFFLE)))
        return "-cl-std=CL1.2";
    return strncmp(device->version, "OpenCL 3", 8) >= 0 ? "-cl-std=CL3.0" : "-cl-std=CL2.0";
}

const char *cla_find_lack(const cla_device *device, const cla_device_basics *basics,
                          const char *extensions)
{
    if (strncmp(device->version, "OpenCL 1.2", 10) < 0)
        return "OpenCL 1.2";
    if (!basics->available)
        return "to be available";
    if (!basics->compiler)
        return "a compiler";
    // Only a device of the embedded profile may lack the rest.
    if (strcmp(basics->profile, "EMBEDDED_PROFILE") == 0 &&
        !has_extension(extensions, "cles_khr_int64"))
        return "64-bit integers";
    if (!(basics->floats & CL_FP_INF_NAN))
        return "infinities and NaN";
    return basics->argument_bytes < CLA_ARGUMENT_BYTES ? "1024 bytes of kernel arguments" : NULL;
}
