#include "runtime/opencl.h"

#include "runtime/arithmetic.h"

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
