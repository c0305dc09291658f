#include "runtime/device/opencl.h"

#include "runtime/arithmetic.h"
#include "runtime/system/system.h"

const char cla_install_advice[] =
#if defined(_WIN32)
    "install the graphics driver from your GPU's maker, or Microsoft's OpenCL Compatibility Pack, "
    "or Intel's CPU Runtime for OpenCL to run on the CPU";
#elif defined(__ANDROID__)
    "the phone's maker must install it, and the app's manifest must name it in uses-native-library";
#elif defined(__APPLE__)
    "without Apple's framework, install PoCL and give its loader's path in CLATTN_OPENCL_LIBRARY";
#else
    "install the OpenCL driver for your GPU (on Debian and Ubuntu: mesa-opencl-icd, "
    "intel-opencl-icd or nvidia-opencl-icd), or pocl-opencl-icd to run on the CPU";
#endif

static bool forked;

bool cla_forked(void)
{
    return forked;
}

static void note_fork(void)
{
    forked = true;
}

static void watch_for_forks(void)
{
    cla_on_fork(note_fork);
}

bool cla_require_opencl(cla_call *call)
{
    static cla_once once = CLA_NEW_ONCE;
    cla_run_once(&once, watch_for_forks);
    return cla_ensure(call, !forked, CLATTN_UNSUPPORTED,
                      "this process is a fork of one that had used clattn, and OpenCL drivers do "
                      "not survive a fork; start a new process, or fork before the first call") &&
           cla_ensure(call, cla_opencl_present(), CLATTN_NO_DEVICE,
                      "there is no OpenCL library; %s", cla_install_advice);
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
