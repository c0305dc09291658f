#include "runtime/device/device.h"

#include "runtime/call/descriptor.h"
#include "runtime/device/opencl.h"
#include "runtime/system/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 128, NO_PLATFORMS = -1001 };

// A device's string, or its platform's if `platform` is given. To be freed.
static char *query_text(cla_call *call, cl_device_id id, cl_platform_id platform, cl_uint what)
{
    size_t size = 0;
    if (platform)
        cla_cl(call, clGetPlatformInfo, platform, what, 0, NULL, &size);
    else
        cla_cl(call, clGetDeviceInfo, id, what, 0, NULL, &size);
    char *text = cla_allocate(call, size + 1, 1);
    if (platform)
        cla_cl(call, clGetPlatformInfo, platform, what, size, text, NULL);
    else
        cla_cl(call, clGetDeviceInfo, id, what, size, text, NULL);
    return text;
}

// Some drivers pad their names with spaces.
static void copy_text(cla_call *call, cl_device_id id, cl_platform_id platform, cl_uint what,
                      char *target, size_t capacity)
{
    char *text = query_text(call, id, platform, what);
    if (cla_ok(call)) {
        snprintf(target, capacity, "%s", text + strspn(text, " "));
        for (size_t end = strlen(target); end > 0 && target[end - 1] == ' '; end--)
            target[end - 1] = '\0';
    }
    free(text);
}

// Drivers offer every dot product, and some have an instruction for only one mix of signs. Those
// with the first version of the extension cannot say.
static unsigned emulated_dots(cl_device_id id)
{
    enum { PACKED_ACCELERATION = 0x1075, SIGNED = 0, MIXED = 2 };
    cl_bool accelerated[6] = {0};
    if (clGetDeviceInfo(id, PACKED_ACCELERATION, sizeof accelerated, accelerated, NULL) !=
        CL_SUCCESS)
        return 0;
    return (accelerated[SIGNED] ? 0 : CLA_KHR_SIGNED_DOT) | (accelerated[MIXED] ? 0 : CLA_KHR_DOT);
}

// The kernels see that a sum of halves has overflowed only if it becomes infinite.
static bool halves_overflow(cl_device_id id)
{
    enum { HALF_FP_CONFIG = 0x1033, NEEDED = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN };
    cl_device_fp_config config = 0;
    clGetDeviceInfo(id, HALF_FP_CONFIG, sizeof config, &config, NULL);
    return (config & NEEDED) == NEEDED;
}

bool cla_device_query(cla_call *call, cl_device_id id, cla_device *device)
{
    *device = (cla_device){.info.struct_size = sizeof device->info};
    if (!cla_require_opencl(call))
        return false;
    clattn_device_info *info = &device->info;
    cl_device_type type = 0;
    cla_device_basics basics = {0};
    cl_bool unified = 0, images = 0;
    size_t group_size = 0, item_sizes[16] = {0};
#define NUMBER(what, target)                                                                       \
    cla_cl(call, clGetDeviceInfo, id, what, sizeof(target), &(target), NULL)
#define STRING(platform, what, target) copy_text(call, id, platform, what, target, sizeof(target))
    cla_cl(call, clGetDeviceInfo, id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &device->platform,
           NULL);
    NUMBER(CL_DEVICE_TYPE, type);
    NUMBER(CL_DEVICE_AVAILABLE, basics.available);
    NUMBER(CL_DEVICE_COMPILER_AVAILABLE, basics.compiler);
    NUMBER(CL_DEVICE_SINGLE_FP_CONFIG, basics.floats);
    NUMBER(CL_DEVICE_MAX_PARAMETER_SIZE, basics.argument_bytes);
    NUMBER(CL_DEVICE_HOST_UNIFIED_MEMORY, unified);
    NUMBER(CL_DEVICE_MAX_COMPUTE_UNITS, info->compute_units);
    NUMBER(CL_DEVICE_MAX_CLOCK_FREQUENCY, device->clock_mhz);
    NUMBER(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, info->vector_width);
    NUMBER(CL_DEVICE_GLOBAL_MEM_SIZE, info->memory_bytes);
    NUMBER(CL_DEVICE_MAX_MEM_ALLOC_SIZE, info->max_allocation_bytes);
    NUMBER(CL_DEVICE_LOCAL_MEM_SIZE, info->local_memory_bytes);
    NUMBER(CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size);
    NUMBER(CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes);
    NUMBER(CL_DEVICE_IMAGE_SUPPORT, images);
    STRING(NULL, CL_DEVICE_PROFILE, basics.profile);
    STRING(NULL, CL_DEVICE_NAME, info->name);
    STRING(NULL, CL_DEVICE_VENDOR, info->vendor);
    STRING(NULL, CL_DRIVER_VERSION, info->driver);
    STRING(NULL, CL_DEVICE_VERSION, device->version);
    STRING(device->platform, CL_PLATFORM_NAME, info->platform);
    if (images && strcmp(device->version, "OpenCL 1.2") >= 0)
        NUMBER(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, device->image_texels);
#undef NUMBER
#undef STRING
    info->type = type & CL_DEVICE_TYPE_GPU   ? CLATTN_DEVICE_GPU
                 : type & CL_DEVICE_TYPE_CPU ? CLATTN_DEVICE_CPU
                                             : CLATTN_DEVICE_OTHER;
    info->max_work_group_size = group_size < item_sizes[0] ? group_size : item_sizes[0];
    info->compute_units = info->compute_units ? info->compute_units : 1;
    info->shares_host_memory = unified;
    device->size = cla_size_of(device);
    char *extensions = query_text(call, id, NULL, CL_DEVICE_EXTENSIONS);
    if (cla_ok(call)) {
        device->lack = cla_find_lack(device, &basics, extensions);
        device->capabilities = cla_find_capabilities(device, extensions);
        if (device->capabilities & CLA_HALF_ARITHMETIC && !halves_overflow(id))
            device->capabilities &= ~(unsigned)CLA_HALF_ARITHMETIC;
        device->emulated = device->capabilities & CLA_KHR_DOT ? emulated_dots(id) : 0;
        info->merit = device->lack ? 0 : cla_merit(device);
    }
    free(extensions);
    return cla_ok(call);
}

static size_t list_devices(cla_call *call, cl_device_id *devices)
{
    // Several drivers start up unsafely when two threads ask for devices at once.
    static cla_mutex first_use = CLA_NEW_MUTEX;
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    size_t count = 0;
    cla_mutex_lock(&first_use);
    const cl_int result = cla_opencl_present()
                              ? clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count)
                              : NO_PLATFORMS;
    if (result == NO_PLATFORMS || !cla_cl_result(call, result, "clGetPlatformIDs"))
        platform_count = 0;
    for (cl_uint p = 0; p < platform_count && p < MAX_PLATFORMS && count < MAX_DEVICES; p++) {
        // A platform that is empty or broken must not hide the others.
        const cl_uint room = (cl_uint)(MAX_DEVICES - count);
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, room, devices + count, &found) ==
            CL_SUCCESS)
            count += found < room ? found : room;
    }
    cla_mutex_unlock(&first_use);
    return count;
}

clattn_status clattn_device_list(cl_device_id *devices, size_t capacity, size_t *count)
{
    cla_call call = {0};
    if (!cla_given(&call, count) || (capacity > 0 && !cla_given(&call, devices)))
        return call.status;
    cl_device_id all[MAX_DEVICES];
    *count = list_devices(&call, all);
    for (size_t i = 0; i < *count && i < capacity; i++)
        devices[i] = all[i];
    return call.status;
}

clattn_status clattn_device_describe(cl_device_id device, clattn_device_info *info)
{
    cla_call call = {0};
    cla_device facts;
    if (cla_given(&call, device) && cla_device_query(&call, device, &facts))
        cla_write(&call, &facts.info, info);
    return call.status;
}

static bool matches(const char *spec, size_t index, const cla_device *device)
{
    const size_t length = strlen(spec);
    // Longer numbers are model names, such as 3060.
    if (length > 0 && length < 3 && strspn(spec, "0123456789") == length)
        return strtoul(spec, NULL, 10) == index;
    if (length == 3 && cla_contains(spec, "gpu"))
        return device->info.type == CLATTN_DEVICE_GPU;
    if (length == 3 && cla_contains(spec, "cpu"))
        return device->info.type == CLATTN_DEVICE_CPU;
    return cla_contains(device->info.name, spec) || cla_contains(device->info.platform, spec);
}

clattn_status clattn_device_find(const char *spec, cl_device_id *device)
{
    cla_call call = {0};
    if (!cla_given(&call, device))
        return call.status;
    *device = NULL;
    if (!spec || !*spec)
        spec = getenv("CLATTN_DEVICE");
    if (!spec)
        spec = "";

    cl_device_id all[MAX_DEVICES];
    const size_t count = list_devices(&call, all);
    char names[1024] = "";
    double best = -1;
    cla_call queries = {0};
    for (size_t i = 0; i < count; i++) {
        cla_call query = {0};
        cla_device facts;
        if (!cla_device_query(&query, all[i], &facts)) {
            queries = query;
            continue;
        }
        const size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%zu: %s", used ? "; " : "", i,
                 facts.info.name);
        if (matches(spec, i, &facts) && cla_merit(&facts) > best) {
            best = cla_merit(&facts);
            *device = all[i];
        }
    }
    if (!*device && !cla_ok(&queries))
        return queries.status;
    if (cla_ensure(&call, count > 0, CLATTN_NO_DEVICE, "no OpenCL device was found; %s",
                   cla_install_advice))
        cla_require(&call, *device, "no OpenCL device matches '%s'; the devices are %s", spec,
                    names);
    return call.status;
}
