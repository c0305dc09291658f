#include "shim.h"

#include <clattn/device.h>

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

shim_state shim;

static bool fails(const char *name)
{
    if (shim.countdown == 0 || --shim.countdown > 0)
        return false;
    shim.failed = name;
    return true;
}

// The linker chooses these names. CMakeLists.txt finds what to wrap by reading this file.
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

// `after` runs if the call worked.
#define WRAP_CALL(name, parameters, arguments, after)                                              \
    WRAP(cl_int, name, parameters)                                                                 \
    {                                                                                              \
        const cl_int result = fails(#name) ? CL_OUT_OF_RESOURCES : __real_##name arguments;        \
        if (result == CL_SUCCESS)                                                                  \
            (void)(after);                                                                         \
        return result;                                                                             \
    }

static void *refuse(cl_int *error, cl_int code)
{
    if (error)
        *error = code;
    return NULL;
}

static void *counted(void *object)
{
    shim.references += object != NULL;
    return object;
}

#define WRAP_CREATE(name, type, parameters, arguments)                                             \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        return fails(#name) ? refuse(error, CL_OUT_OF_HOST_MEMORY)                                 \
                            : counted(__real_##name arguments);                                    \
    }

#define WRAP_RELEASE(name, type)                                                                   \
    WRAP(cl_int, name, (type object))                                                              \
    {                                                                                              \
        shim.references--;                                                                         \
        return __real_##name(object);                                                              \
    }

#define INFO cl_uint what, size_t size, void *value, size_t *written
#define PASS_INFO what, size, value, written
#define EVENTS cl_uint waits, const cl_event *list, cl_event *event
#define PASS_EVENTS waits, list, event
#define KEEP_LARGEST(largest, value) ((largest) = (value) > (largest) ? (value) : (largest))

static void replace_text(const char *text, size_t size, void *value, size_t *written)
{
    if (text && value)
        snprintf(value, size, "%s", text);
    if (text && written)
        *written = strlen(text) + 1;
}

static cl_int disguise(cl_int result, INFO)
{
    const char *text = what == CL_DRIVER_VERSION                    ? shim.driver
                       : what == CL_DEVICE_VERSION                  ? shim.version
                       : what == CL_DEVICE_EXTENSIONS               ? shim.extensions
                       : what == CL_DEVICE_PROFILE && shim.embedded ? "EMBEDDED_PROFILE"
                                                                    : NULL;
    replace_text(text, size, value, written);
    if (value && what == CL_DEVICE_MAX_MEM_ALLOC_SIZE && shim.max_allocation)
        *(cl_ulong *)value = shim.max_allocation;
    if (value && what == CL_DEVICE_MAX_PARAMETER_SIZE && shim.argument_bytes)
        *(size_t *)value = shim.argument_bytes;
    if (value && what == CL_DEVICE_SINGLE_FP_CONFIG && shim.no_infinities)
        *(cl_device_fp_config *)value = CL_FP_ROUND_TO_ZERO;
    if (value && what == CL_DEVICE_TYPE && shim.gpu)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (value && what == CL_KERNEL_WORK_GROUP_SIZE && shim.group_limit)
        *(size_t *)value = shim.group_limit;
    enum { DOT_ACCELERATION = 0x1075 };
    const bool dots = what == DOT_ACCELERATION && shim.accelerated_dots;
    for (size_t i = 0; dots && value && i < size / sizeof(cl_bool); i++)
        ((cl_bool *)value)[i] = *shim.accelerated_dots >> i & 1;
    return text || dots ? CL_SUCCESS : result;
}

enum { MOST_KERNELS = 256, MARKERS = 8 };
static size_t argument_bytes; // of the launch that is being set up
static bool oversized;        // the program that was built last
static struct {
    cl_event event;
    long launches; // before it
} markers[MARKERS];

static void note_launch(cl_kernel kernel, size_t group_size)
{
    static cl_kernel seen[MOST_KERNELS];
    int i = 0;
    while (i < shim.kernels_seen && seen[i] != kernel)
        i++;
    if (i == shim.kernels_seen && i < MOST_KERNELS)
        seen[shim.kernels_seen++] = kernel;
    KEEP_LARGEST(shim.largest_group, group_size);
    shim.last_group = group_size;
    shim.launches++;
    KEEP_LARGEST(shim.largest_backlog, shim.launches - shim.awaited);
}

static bool is_dropped(cl_kernel kernel)
{
    char name[64] = "";
    return shim.drops &&
           clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL) ==
               CL_SUCCESS &&
           shim.drops(name);
}

static void note_marker(cl_event event)
{
    memmove(markers + 1, markers, (MARKERS - 1) * sizeof *markers);
    markers[0].event = event;
    markers[0].launches = shim.launches;
    shim.references++;
}

static void note_wait(cl_event event)
{
    int i = 0;
    while (i < MARKERS - 1 && markers[i].event != event)
        i++;
    shim.awaited = markers[i].launches;
}

// clang-format off
WRAP_CALL(clGetPlatformIDs, (cl_uint room, cl_platform_id *ids, cl_uint *count), (room, ids, count), 0)
WRAP_CALL(clGetDeviceIDs, (cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count), (id, type, room, ids, count), 0)
WRAP_CALL(clGetPlatformInfo, (cl_platform_id id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetCommandQueueInfo, (cl_command_queue id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetMemObjectInfo, (cl_mem id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetProgramInfo, (cl_program id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetKernelWorkGroupInfo, (cl_kernel id, cl_device_id device, INFO), (id, device, PASS_INFO), disguise(CL_SUCCESS, PASS_INFO))
WRAP_CALL(clRetainContext, (cl_context id), (id), shim.references++)
WRAP_CALL(clRetainMemObject, (cl_mem id), (id), shim.references++)
WRAP_CALL(clRetainCommandQueue, (cl_command_queue id), (id), shim.references++)
WRAP_CALL(clEnqueueReadBuffer, (cl_command_queue queue, cl_mem id, cl_bool block, size_t first, size_t size, void *data, EVENTS), (queue, id, block, first, size, data, PASS_EVENTS), 0)
WRAP_CALL(clEnqueueWriteBuffer, (cl_command_queue queue, cl_mem id, cl_bool block, size_t first, size_t size, const void *data, EVENTS), (queue, id, block, first, size, data, PASS_EVENTS), 0)
WRAP_CALL(clEnqueueCopyBuffer, (cl_command_queue queue, cl_mem source, cl_mem target, size_t from, size_t to, size_t size, EVENTS), (queue, source, target, from, to, size, PASS_EVENTS), 0)
WRAP_CALL(clEnqueueBarrierWithWaitList, (cl_command_queue queue, EVENTS), (queue, PASS_EVENTS), 0)
WRAP_CALL(clEnqueueMarkerWithWaitList, (cl_command_queue queue, EVENTS), (queue, PASS_EVENTS), note_marker(*event))
WRAP_CALL(clWaitForEvents, (cl_uint count, const cl_event *list), (count, list), note_wait(*list))
WRAP_CALL(clFlush, (cl_command_queue queue), (queue), shim.flushes++)
WRAP_CREATE(clCreateContext, cl_context, (const void *properties, cl_uint count, const cl_device_id *devices, void *notify, void *user, cl_int *error), (properties, count, devices, notify, user, error))
WRAP_CREATE(clCreateCommandQueue, cl_command_queue, (cl_context context, cl_device_id device, cl_bitfield flags, cl_int *error), (context, device, flags, error))
WRAP_CREATE(clCreateProgramWithBinary, cl_program, (cl_context context, cl_uint count, const cl_device_id *devices, const size_t *sizes, const void *binaries, cl_int *each, cl_int *error), (context, count, devices, sizes, binaries, each, error))
WRAP_RELEASE(clReleaseContext, cl_context)
WRAP_RELEASE(clReleaseCommandQueue, cl_command_queue)
WRAP_CREATE(clCreateImage, cl_mem, (cl_context context, cl_bitfield flags, const void *format, const void *desc, void *data, cl_int *error), (context, flags, format, desc, data, error))
WRAP_RELEASE(clReleaseMemObject, cl_mem)
WRAP_RELEASE(clReleaseProgram, cl_program)
WRAP_RELEASE(clReleaseKernel, cl_kernel)
WRAP_RELEASE(clReleaseEvent, cl_event)
WRAP_CALL(CLBlastSgemmStridedBatched, (int layout, int a_order, int b_order, size_t m, size_t n, size_t k, float alpha, cl_mem a, size_t a0, size_t a1, size_t a2, cl_mem b, size_t b0, size_t b1, size_t b2, float beta, cl_mem c, size_t c0, size_t c1, size_t c2, size_t count, cl_command_queue *queue, cl_event *event), (layout, a_order, b_order, m, n, k, alpha, a, a0, a1, a2, b, b0, b1, b2, beta, c, c0, c1, c2, count, queue, event), 0)
// clang-format on

WRAP(cl_int, clGetDeviceInfo, (cl_device_id id, INFO))
{
    return fails("clGetDeviceInfo") ? CL_OUT_OF_RESOURCES
                                    : disguise(__real_clGetDeviceInfo(id, PASS_INFO), PASS_INFO);
}

WRAP(cl_int, clEnqueueNDRangeKernel,
     (cl_command_queue queue, cl_kernel id, cl_uint axes, const size_t *first, const size_t *items,
      const size_t *group_size, EVENTS))
{
    if (fails("clEnqueueNDRangeKernel"))
        return CL_OUT_OF_RESOURCES;
    if (is_dropped(id))
        return CL_SUCCESS;
    note_launch(id, *group_size);
    return __real_clEnqueueNDRangeKernel(queue, id, axes, first, items, group_size, PASS_EVENTS);
}

WRAP(cl_mem, clCreateBuffer,
     (cl_context context, cl_bitfield flags, size_t size, void *data, cl_int *error))
{
    const bool too_large = shim.host_memory && size > shim.host_memory;
    if (too_large && !(flags & CL_MEM_ALLOC_HOST_PTR))
        abort();
    if (fails("clCreateBuffer") || too_large)
        return refuse(error, CL_OUT_OF_HOST_MEMORY);
    KEEP_LARGEST(shim.largest_buffer, size);
    return counted(__real_clCreateBuffer(context, flags, size, data, error));
}

static bool calls(const char *text, const char *function)
{
    for (const char *at = text; (at = strstr(at, function)); at++)
        if (at > text && !isalnum((unsigned char)at[-1]) && at[-1] != '_')
            return true;
    return false;
}

WRAP(cl_program, clCreateProgramWithSource,
     (cl_context context, cl_uint count, const char **texts, const size_t *sizes, cl_int *error))
{
    if (fails("clCreateProgramWithSource") || count != 1 || sizes)
        return refuse(error, CL_OUT_OF_HOST_MEMORY);
    const char *both[] = {calls(*texts, "sin(") || calls(*texts, "cos(") ? "#error cannot link\n"
                          : shim.prelude                                 ? shim.prelude
                                                                         : "\n",
                          *texts};
    return counted(__real_clCreateProgramWithSource(context, 2, both, NULL, error));
}

WRAP(cl_int, clBuildProgram,
     (cl_program id, cl_uint count, const cl_device_id *devices, const char *options, void *notify,
      void *user))
{
    if (shim.on_build)
        shim.on_build();
    if (shim.deadly && strstr(options, shim.deadly))
        raise(SIGKILL);
    oversized = shim.refusal && strtoul(strstr(options, "GROUP_SIZE=") + strlen("GROUP_SIZE="),
                                        NULL, 10) > shim.group_limit;
    if (oversized && !shim.refuses_late)
        return shim.refusal;
    return fails("clBuildProgram")
               ? CL_OUT_OF_RESOURCES
               : __real_clBuildProgram(id, count, devices, options, notify, user);
}

WRAP(cl_kernel, clCreateKernel, (cl_program program, const char *name, cl_int *error))
{
    if (oversized || fails("clCreateKernel"))
        return refuse(error, oversized ? shim.refusal : CL_OUT_OF_HOST_MEMORY);
    return counted(__real_clCreateKernel(program, name, error));
}

// Argument 1 is set first, and the buffers follow it.
WRAP(cl_int, clSetKernelArg, (cl_kernel id, cl_uint index, size_t size, const void *value))
{
    argument_bytes = index == 1 ? sizeof(cl_long) + size : argument_bytes + (index ? size : 0);
    if (argument_bytes > 1024 || (index > 1 && (!value || !*(const cl_mem *)value)))
        return CL_INVALID_ARG_VALUE;
    return fails("clSetKernelArg") ? CL_OUT_OF_RESOURCES
                                   : __real_clSetKernelArg(id, index, size, value);
}

WRAP(cl_int, clFinish, (cl_command_queue queue))
{
    const cl_int result = __real_clFinish(queue);
    return fails("clFinish") || shim.device_lost ? CL_OUT_OF_RESOURCES : result;
}

// The library allocates with nothing else.
WRAP(void *, calloc, (size_t count, size_t size))
{
    void *memory = fails("calloc") ? NULL : __real_calloc(count, size);
    shim.blocks += memory != NULL;
    if (!memory)
        errno = ENOMEM;
    return memory;
}

WRAP(void, free, (void *memory))
{
    shim.blocks -= memory != NULL;
    __real_free(memory);
}

WRAP(size_t, fwrite, (const void *data, size_t size, size_t count, FILE *file))
{
    if (shim.disk == DISK_FINE)
        return __real_fwrite(data, size, count, file);
    const size_t written = __real_fwrite(data, size, count / 2, file);
    if (fflush(file) == 0 && shim.disk == DISK_KILLS)
        raise(SIGKILL);
    errno = ENOSPC;
    return written;
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
