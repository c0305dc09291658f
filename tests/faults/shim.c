#include "shim.h"

#include <clattn/device.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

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

#define WRAP_CREATE(name, type, parameters, arguments, after)                                      \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        if (fails(#name)) {                                                                        \
            *(error ? error : &(cl_int){0}) = CL_OUT_OF_HOST_MEMORY;                               \
            return NULL;                                                                           \
        }                                                                                          \
        type object = __real_##name arguments;                                                     \
        shim.references += object != NULL;                                                         \
        (void)(after);                                                                             \
        return object;                                                                             \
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

static int disguise(cl_uint what, void *value)
{
    if (value && what == CL_DEVICE_MAX_MEM_ALLOC_SIZE && shim.max_allocation)
        *(cl_ulong *)value = shim.max_allocation;
    if (value && what == CL_DRIVER_VERSION && shim.driver_initial)
        *(char *)value = shim.driver_initial;
    if (value && what == CL_KERNEL_WORK_GROUP_SIZE && shim.kernel_team)
        *(size_t *)value = shim.kernel_team;
    return 0;
}

// clang-format off
WRAP_CALL(clGetPlatformIDs, (cl_uint room, cl_platform_id *ids, cl_uint *count), (room, ids, count), 0)
WRAP_CALL(clGetDeviceIDs, (cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count), (id, type, room, ids, count), 0)
WRAP_CALL(clGetPlatformInfo, (cl_platform_id id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetDeviceInfo, (cl_device_id id, INFO), (id, PASS_INFO), disguise(what, value))
WRAP_CALL(clGetCommandQueueInfo, (cl_command_queue id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetMemObjectInfo, (cl_mem id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetProgramInfo, (cl_program id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetKernelInfo, (cl_kernel id, INFO), (id, PASS_INFO), 0)
WRAP_CALL(clGetKernelWorkGroupInfo, (cl_kernel id, cl_device_id device, INFO), (id, device, PASS_INFO), disguise(what, value))
WRAP_CALL(clRetainContext, (cl_context id), (id), shim.references++)
WRAP_CALL(clRetainCommandQueue, (cl_command_queue id), (id), shim.references++)
WRAP_CALL(clBuildProgram, (cl_program id, cl_uint count, const cl_device_id *devices, const char *options, void *notify, void *user), (id, count, devices, options, notify, user), 0)
WRAP_CALL(clSetKernelArg, (cl_kernel id, cl_uint index, size_t size, const void *value), (id, index, size, value), 0)
WRAP_CALL(clEnqueueNDRangeKernel, (cl_command_queue queue, cl_kernel id, cl_uint axes, const size_t *first, const size_t *items, const size_t *team, EVENTS), (queue, id, axes, first, items, team, PASS_EVENTS), KEEP_LARGEST(shim.largest_team, *team))
WRAP_CALL(clEnqueueReadBuffer, (cl_command_queue queue, cl_mem id, cl_bool block, size_t first, size_t size, void *data, EVENTS), (queue, id, block, first, size, data, PASS_EVENTS), 0)
WRAP_CALL(clEnqueueBarrierWithWaitList, (cl_command_queue queue, EVENTS), (queue, PASS_EVENTS), 0)
WRAP_CALL(clEnqueueMarkerWithWaitList, (cl_command_queue queue, EVENTS), (queue, PASS_EVENTS), shim.references++)
WRAP_CALL(clFlush, (cl_command_queue queue), (queue), 0)
WRAP_CREATE(clCreateContext, cl_context, (const void *properties, cl_uint count, const cl_device_id *devices, void *notify, void *user, cl_int *error), (properties, count, devices, notify, user, error), 0)
WRAP_CREATE(clCreateCommandQueue, cl_command_queue, (cl_context context, cl_device_id device, cl_bitfield flags, cl_int *error), (context, device, flags, error), 0)
WRAP_CREATE(clCreateBuffer, cl_mem, (cl_context context, cl_bitfield flags, size_t size, void *data, cl_int *error), (context, flags, size, data, error), KEEP_LARGEST(shim.largest_buffer, size))
WRAP_CREATE(clCreateProgramWithSource, cl_program, (cl_context context, cl_uint count, const char **texts, const size_t *sizes, cl_int *error), (context, count, texts, sizes, error), 0)
WRAP_CREATE(clCreateProgramWithBinary, cl_program, (cl_context context, cl_uint count, const cl_device_id *devices, const size_t *sizes, const void *binaries, cl_int *each, cl_int *error), (context, count, devices, sizes, binaries, each, error), 0)
WRAP_CREATE(clCreateKernel, cl_kernel, (cl_program program, const char *name, cl_int *error), (program, name, error), 0)
WRAP_RELEASE(clReleaseContext, cl_context)
WRAP_RELEASE(clReleaseCommandQueue, cl_command_queue)
WRAP_RELEASE(clReleaseMemObject, cl_mem)
WRAP_RELEASE(clReleaseProgram, cl_program)
WRAP_RELEASE(clReleaseKernel, cl_kernel)
WRAP_RELEASE(clReleaseEvent, cl_event)
#ifdef HAVE_CLBLAST
WRAP_CALL(CLBlastSgemmStridedBatched, (int layout, int a_order, int b_order, size_t m, size_t n, size_t k, float alpha, cl_mem a, size_t a0, size_t a1, size_t a2, cl_mem b, size_t b0, size_t b1, size_t b2, float beta, cl_mem c, size_t c0, size_t c1, size_t c2, size_t count, cl_command_queue *queue, cl_event *event), (layout, a_order, b_order, m, n, k, alpha, a, a0, a1, a2, b, b0, b1, b2, beta, c, c0, c1, c2, count, queue, event), 0)
#endif
// clang-format on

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
