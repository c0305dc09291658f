#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Anything larger is taken for an uninitialised field, not for a struct of the future.
enum { MAX_STRUCT_SIZE = 1 << 16 };

void cla_fail(cla_call *call, clattn_status status, const char *format, ...)
{
    if (!cla_ok(call))
        return;
    call->status = status;
    char message[CLA_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): wrong for a file that is built twice
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    clattn_set_last_error(message);
}

bool cla_cl_result(cla_call *call, cl_int result, const char *what)
{
#define CODE(code, status)                                                                         \
    {                                                                                              \
        code, status, #code                                                                        \
    }
    static const struct {
        cl_int code;
        clattn_status status;
        const char *name;
    } known[] = {
        CODE(CL_OUT_OF_HOST_MEMORY, CLATTN_OUT_OF_MEMORY),
        CODE(CL_MEM_OBJECT_ALLOCATION_FAILURE, CLATTN_OUT_OF_MEMORY),
        CODE(CL_OUT_OF_RESOURCES, CLATTN_DRIVER_FAILED),
        CODE(CL_DEVICE_NOT_AVAILABLE, CLATTN_DEVICE_LOST),
        CODE(CL_COMPILER_NOT_AVAILABLE, CLATTN_BUILD_FAILED),
        CODE(CL_INVALID_DEVICE, CLATTN_INVALID_ARGUMENT),
        CODE(CL_INVALID_MEM_OBJECT, CLATTN_INVALID_ARGUMENT),
        CODE(CL_INVALID_EVENT_WAIT_LIST, CLATTN_INVALID_ARGUMENT),
        CODE(CL_INVALID_CONTEXT, CLATTN_DRIVER_FAILED),
        CODE(CL_INVALID_COMMAND_QUEUE, CLATTN_DRIVER_FAILED),
        CODE(CL_INVALID_WORK_GROUP_SIZE, CLATTN_DRIVER_FAILED),
        CODE(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CLATTN_DRIVER_FAILED),
    };
#undef CODE
    if (result == CL_SUCCESS)
        return cla_ok(call);
    for (size_t i = 0; i < CLA_COUNT(known); i++)
        if (known[i].code == result)
            cla_fail(call, known[i].status, "%s failed with %s", what, known[i].name);
    cla_fail(call, CLATTN_DRIVER_FAILED, "%s failed with OpenCL error %d", what, (int)result);
    return false;
}

void *cla_allocate(cla_call *call, size_t count, size_t size)
{
    if (!cla_ok(call))
        return NULL;
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        cla_fail(call, CLATTN_OUT_OF_MEMORY, "no host memory for %zu items of %zu bytes", count,
                 size);
    return memory;
}

static size_t checked_size(cla_call *call, const void *given, const char *name)
{
    uint32_t size = 0;
    memcpy(&size, given, sizeof size);
    const bool sound =
        cla_require(call, size >= 8 && size <= MAX_STRUCT_SIZE && size % 4 == 0,
                    "%s->struct_size is %u; set it to the struct's sizeof", name, size);
    return sound ? size : 0;
}

bool cla_read_struct(cla_call *call, const void *given, void *own, size_t size, const char *name)
{
    memset(own, 0, size);
    if (!given)
        return cla_ok(call);
    const size_t given_size = checked_size(call, given, name);
    for (size_t i = size; i < given_size; i++)
        if (((const unsigned char *)given)[i] != 0)
            cla_fail(
                call, CLATTN_UNSUPPORTED,
                "%s sets byte %zu, beyond the %zu that clattn %s knows; it needs a newer library",
                name, i, size, clattn_version());
    if (cla_ok(call))
        memcpy(own, given, given_size < size ? given_size : size);
    return cla_ok(call);
}

bool cla_write_struct(cla_call *call, const void *own, size_t size, void *given, const char *name)
{
    if (!cla_require(call, given, "%s is NULL", name))
        return false;
    const size_t given_size = checked_size(call, given, name), prefix = sizeof(uint32_t);
    if (cla_ok(call)) {
        memset((char *)given + prefix, 0, given_size - prefix);
        memcpy((char *)given + prefix, (const char *)own + prefix,
               (given_size < size ? given_size : size) - prefix);
    }
    return cla_ok(call);
}

bool cla_known_flags(cla_call *call, uint32_t flags, uint32_t known, const char *name)
{
    return cla_ensure(call, (flags & ~known) == 0, CLATTN_UNSUPPORTED,
                      "%s has the bits 0x%x, which clattn %s does not know", name, flags & ~known,
                      clattn_version());
}
