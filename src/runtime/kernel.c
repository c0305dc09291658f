// Finds a kernel in memory, else on disk, else compiles it.
#include "runtime/kernel.h"

#include "runtime/disk_cache.h"
#include "runtime/opencl.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PLAIN_TEAM = 64 };

int cla_lanes(const clattn_context *context)
{
    return context->gpu_shape ? 4 : context->tuning.cpu_vector_width;
}

static void release_handles(cla_kernel *kernel)
{
    if (kernel->handle)
        clReleaseKernel(kernel->handle);
    if (kernel->program)
        clReleaseProgram(kernel->program);
    kernel->handle = NULL;
    kernel->program = NULL;
}

void cla_kernels_free(cla_kernel *list)
{
    while (list) {
        cla_kernel *next = list->next;
        release_handles(list);
        free(list);
        list = next;
    }
}

static bool load_binary(clattn_context *context, cla_kernel *kernel, cla_hash key,
                        const char *options)
{
    size_t size = 0;
    unsigned char *binary = cla_disk_cache_load(context->cache_folder.text, key, &size);
    if (!binary)
        return false;
    const unsigned char *binaries[] = {binary};
    kernel->program =
        clCreateProgramWithBinary(context->cl, 1, &context->device_id, &size, binaries, NULL, NULL);
    free(binary);
    if (kernel->program &&
        clBuildProgram(kernel->program, 1, &context->device_id, options, NULL, NULL) == CL_SUCCESS)
        kernel->handle = clCreateKernel(kernel->program, kernel->source->name, NULL);
    if (!kernel->handle) {
        release_handles(kernel);
        return false;
    }
    context->stats.programs_from_cache++;
    cla_log(context, "loaded %s: %s", kernel->source->name, options);
    return true;
}

// The application's context may have more devices than ours, and the program a binary for each.
static bool store_binary(const clattn_context *context, cl_program program, cla_hash key)
{
    enum { MAX_DEVICES = 32 };
    cl_device_id devices[MAX_DEVICES] = {NULL};
    size_t sizes[MAX_DEVICES] = {0}, listed = 0;
    unsigned char *binaries[MAX_DEVICES] = {NULL};
    if (clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, &listed) !=
        CL_SUCCESS)
        return false;
    const size_t count = listed / sizeof(cl_device_id);
    bool sound = clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof(size_t), sizes,
                                  NULL) == CL_SUCCESS;
    // Some drivers write through every pointer, although the standard lets one be NULL.
    for (size_t i = 0; sound && i < count; i++)
        sound = (binaries[i] = calloc(sizes[i] + 1, 1)) != NULL;
    sound = sound && clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof(char *),
                                      binaries, NULL) == CL_SUCCESS;
    bool stored = false;
    for (size_t i = 0; i < count; i++) {
        if (sound && devices[i] == context->device_id && sizes[i] > 0)
            stored = cla_disk_cache_store(context->cache_folder.text, key, binaries[i], sizes[i]);
        free(binaries[i]);
    }
    return stored;
}

static void fail_with_build_log(cla_call *call, const cla_kernel *kernel, const char *options)
{
    const clattn_context *context = call->context;
    size_t size = 0;
    clGetProgramBuildInfo(kernel->program, context->device_id, CL_PROGRAM_BUILD_LOG, 0, NULL,
                          &size);
    char *log = calloc(size + 1, 1);
    if (log)
        clGetProgramBuildInfo(kernel->program, context->device_id, CL_PROGRAM_BUILD_LOG, size, log,
                              NULL);
    cla_fail(call, CLATTN_BUILD_FAILED, "%s could not compile %s (%s): %s",
             context->device.info.name, kernel->source->name, options, log ? log : "");
    free(log);
}

static bool compile(cla_call *call, cla_kernel *kernel, const char *options)
{
    clattn_context *context = call->context;
    const char *text = kernel->source->text;
    cl_int result = CL_SUCCESS;
    kernel->program = clCreateProgramWithSource(context->cl, 1, &text, NULL, &result);
    if (!cla_cl_result(call, result, "clCreateProgramWithSource"))
        return false;
    result = clBuildProgram(kernel->program, 1, &context->device_id, options, NULL, NULL);
    if (result == CL_BUILD_PROGRAM_FAILURE)
        fail_with_build_log(call, kernel, options);
    if (!cla_cl_result(call, result, "clBuildProgram"))
        return false;
    context->stats.programs_compiled++;
    cla_log(context, "compiled %s: %s", kernel->source->name, options);
    kernel->handle = clCreateKernel(kernel->program, kernel->source->name, &result);
    return cla_cl_result(call, result, "clCreateKernel");
}

static void build(cla_call *call, cla_kernel *kernel)
{
    clattn_context *context = call->context;
    const clattn_device_info *info = &context->device.info;
    char options[CLA_OPTIONS_SIZE + 64];
    // Some drivers print warnings to the application's stderr.
    snprintf(options, sizeof options, "-w -DLANES=%d -DTEAM=%d %s", kernel->lanes, kernel->team,
             kernel->options);
    const char *const identity[] = {info->platform,          info->name,           info->driver,
                                    context->device.version, kernel->source->text, options};
    const cla_hash key = cla_hash_strings(identity, CLA_COUNT(identity));
    const bool caching = context->cache_folder.text[0] != '\0';
    if (caching && load_binary(context, kernel, key, options))
        return;
    if (compile(call, kernel, options) && caching && !store_binary(context, kernel->program, key))
        cla_log(context, "could not cache %s in %s", kernel->source->name,
                context->cache_folder.text);
}

// Registers and local memory can make a kernel's own limits lower than the device's.
static bool fits(cla_call *call, const cla_kernel *kernel)
{
    const clattn_context *context = call->context;
    size_t team = 0;
    cl_ulong local_bytes = 0;
    cla_cl(call, clGetKernelWorkGroupInfo, kernel->handle, context->device_id,
           CL_KERNEL_WORK_GROUP_SIZE, sizeof team, &team, NULL);
    cla_cl(call, clGetKernelWorkGroupInfo, kernel->handle, context->device_id,
           CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes, NULL);
    return team >= (size_t)kernel->team && local_bytes <= context->device.info.local_memory_bytes;
}

static bool build_largest_team(cla_call *call, cla_kernel *kernel)
{
    while ((uint64_t)kernel->team > call->context->device.info.max_work_group_size)
        kernel->team /= 2;
    for (;; kernel->team /= 2) {
        const bool can_shrink = kernel->team > CLA_SMALLEST_TEAM;
        build(call, kernel);
        // Some compilers refuse a kernel that is too large, instead of reporting its limits.
        if (call->status == CLATTN_BUILD_FAILED && can_shrink)
            call->status = CLATTN_OK;
        else if (fits(call, kernel) ||
                 !cla_ensure(call, can_shrink, CLATTN_UNSUPPORTED,
                             "%s cannot run %s even with %d work-items",
                             call->context->device.info.name, kernel->source->name, kernel->team))
            break;
        release_handles(kernel);
    }
    return cla_cl(call, clGetKernelInfo, kernel->handle, CL_KERNEL_NUM_ARGS,
                  sizeof kernel->argument_count, &kernel->argument_count, NULL);
}

const cla_kernel *cla_kernel_get(cla_call *call, const cla_source *source, int lanes, int team,
                                 const char *format, ...)
{
    if (!cla_ok(call))
        return NULL;
    cla_kernel wanted = {.source = source, .wanted_team = team, .team = team, .lanes = lanes};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(wanted.options, sizeof wanted.options, format, arguments);
    va_end(arguments);
    for (const cla_kernel *known = call->context->kernels; known; known = known->next)
        if (known->source == source && known->wanted_team == team && known->lanes == lanes &&
            strcmp(known->options, wanted.options) == 0)
            return known;

    cla_kernel *kernel = cla_allocate(call, 1, sizeof *kernel);
    if (!kernel)
        return NULL;
    *kernel = wanted;
    if (!build_largest_team(call, kernel)) {
        cla_kernels_free(kernel);
        return NULL;
    }
    kernel->next = call->context->kernels;
    call->context->kernels = kernel;
    return kernel;
}

static const cla_kernel *of_both_shapes(cla_call *call, const cla_source *source, bool reduces)
{
    if (!cla_ok(call))
        return NULL;
    const clattn_context *context = call->context;
    const int lanes = cla_lanes(context), team = context->gpu_shape ? PLAIN_TEAM : 1;
    if (reduces && team > 1 && context->tuning.gpu_sub_groups && context->device.sub_group_option)
        return cla_kernel_get(call, source, lanes, team, "-DSUB_GROUPS=1 %s",
                              context->device.sub_group_option);
    return cla_kernel_get(call, source, lanes, team, "-cl-std=CL1.2");
}

const cla_kernel *cla_kernel_plain(cla_call *call, const cla_source *source)
{
    return of_both_shapes(call, source, false);
}

const cla_kernel *cla_kernel_reducing(cla_call *call, const cla_source *source)
{
    return of_both_shapes(call, source, true);
}
