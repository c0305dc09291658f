// What a device has beyond OpenCL 1.2, and what it lacks of it.
#include "runtime/device/device.h"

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

// A device has a capability if it matches any of its rows. Those with only a name are found in
// other ways.
static const struct {
    cla_capability capability;
    const char *name;  // of the extension
    const char *since; // the version of OpenCL whose language it needs
    const char *model; // a part of the device's name
} known[] = {
    {CLA_SUB_GROUPS, "cl_khr_subgroups", "OpenCL 2"},
    {CLA_SUB_GROUPS, "cl_intel_subgroups", "OpenCL 2"}, // it has the same reductions
    {CLA_KHR_SHUFFLE, "cl_khr_subgroup_shuffle", "OpenCL 2"},
    {CLA_INTEL_SHUFFLE, "cl_intel_subgroups", "OpenCL 1"},
    {CLA_INLINE_PTX, "cl_nv_compiler_options", "OpenCL 1"}, // only NVIDIA's own driver has it
    {CLA_PTX_ARITHMETIC, "cl_nv_compiler_options", "OpenCL 1"},
    {CLA_KHR_DOT, "cl_khr_integer_dot_product", "OpenCL 3"},
    {CLA_KHR_SIGNED_DOT, "cl_khr_integer_dot_product", "OpenCL 3"},
    {CLA_MALI_DOT, "cl_arm_integer_dot_product_accumulate_int8", "OpenCL 1"},
    {CLA_HALF_ARITHMETIC, "cl_khr_fp16", "OpenCL 1"},
    {CLA_INTEL_DPAS, "cl_intel_subgroup_matrix_multiply_accumulate", "OpenCL 1"},
    // The compiler's built-in functions need AMD's own driver, which has this extension.
    {CLA_AMD_DOT, "cl_amd_media_ops", "OpenCL 1", "gfx"},
    {CLA_AMD_WMMA_11, "cl_amd_media_ops", "OpenCL 1", "gfx11"},
    {CLA_AMD_WMMA_12, "cl_amd_media_ops", "OpenCL 1", "gfx120"},
    {CLA_AMD_MFMA, "cl_amd_media_ops", "OpenCL 1", "gfx908"},
    {CLA_AMD_MFMA, "cl_amd_media_ops", "OpenCL 1", "gfx90a"},
    {CLA_AMD_MFMA, "cl_amd_media_ops", "OpenCL 1", "gfx94"},
    {CLA_AMD_MFMA, "cl_amd_media_ops", "OpenCL 1", "gfx95"},
    {CLA_IMAGES, "images"},
    {CLA_AVX2, "AVX2 under PoCL"},
    {CLA_AVX512, "AVX-512 BW under PoCL"},
    {CLA_AVX_VNNI, "AVX-VNNI under PoCL"},
    {CLA_AVX512_VNNI, "AVX-512 VNNI under PoCL"},
    {CLA_AVX512_BF16, "AVX-512 BF16 under PoCL"},
    {CLA_ARM_SDOT, "Arm's sdot under PoCL"},
    {CLA_ARM_I8MM, "Arm's i8mm under PoCL"},
    {CLA_HOST_CORES, "a CPU under PoCL"},
};

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool cla_contains(const char *text, const char *part)
{
    do {
        size_t i = 0;
        while (part[i] && lower(text[i]) == lower(part[i]))
            i++;
        if (!part[i])
            return true;
    } while (*text++);
    return false;
}

unsigned cla_find_capabilities(const cla_device *device, const char *extensions)
{
    const clattn_device_info *info = &device->info;
    unsigned found = CLA_EMULATION | (device->image_texels ? CLA_IMAGES : 0);
    for (size_t i = 0; i < CLA_COUNT(known); i++)
        if (known[i].since && has_extension(extensions, known[i].name) &&
            strcmp(device->version, known[i].since) >= 0 &&
            (!known[i].model || cla_contains(info->name, known[i].model)))
            found |= known[i].capability;
    // Other drivers for CPUs may crash on inline assembly.
    if (info->type == CLATTN_DEVICE_CPU &&
        cla_contains(info->platform, "Portable Computing Language"))
        found |= CLA_HOST_CORES | cla_host_capabilities();
    return crashes_on_sub_groups(info->driver) ? found & ~CLA_EXCHANGES : found;
}

const char *cla_capability_name(unsigned capabilities)
{
    for (size_t i = 0; i < CLA_COUNT(known); i++)
        if (capabilities & known[i].capability)
            return known[i].model ? known[i].model : known[i].name;
    return "nothing";
}

const char *cla_language_option(const cla_device *device, unsigned capabilities)
{
    if (!(capabilities & (CLA_SUB_GROUPS | CLA_KHR_SHUFFLE | CLA_KHR_DOT | CLA_KHR_SIGNED_DOT)))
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
