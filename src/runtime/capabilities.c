// What a device has beyond OpenCL 1.2, and what it lacks of it.
#include "runtime/device.h"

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

unsigned cla_find_capabilities(const cla_device *device, const char *extensions)
{
    unsigned found = 0;
    if (crashes_on_sub_groups(device->info.driver))
        return found;
    if (has_extension(extensions, "cl_khr_subgroups") &&
        strncmp(device->version, "OpenCL 2", 8) >= 0)
        found |= CLA_SUB_GROUPS;
    return found;
}

const char *cla_capability_name(unsigned capabilities)
{
    return capabilities & CLA_SUB_GROUPS ? "cl_khr_subgroups" : "nothing";
}

const char *cla_language_option(const cla_device *device, unsigned capabilities)
{
    if (!(capabilities & CLA_SUB_GROUPS))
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
