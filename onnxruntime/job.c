#include "job.h"
#include "runtime/system/system.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 2560 };

const OrtApi *ort;
const OrtEpApi *ort_ep;

void fail(job *work, OrtErrorCode code, const char *format, ...)
{
    if (!ok(work))
        return;
    char message[MESSAGE_BYTES];
    const int start =
        work->subject ? snprintf(message, sizeof message, "%.400s: ", work->subject) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + start, sizeof message - (size_t)start, format, arguments);
    va_end(arguments);
    work->status = ort->CreateStatus(code, message);
}

bool accept_clattn_status(job *work, clattn_status status)
{
    if (status != CLATTN_OK)
        fail(work, status == CLATTN_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL, "%s",
             clattn_last_error());
    return status == CLATTN_OK;
}

static bool forked;

static void note_fork(void)
{
    forked = true;
}

static void add_fork_handler(void)
{
    cla_on_fork(note_fork);
}

void watch_for_forks(void)
{
    static cla_once once = CLA_NEW_ONCE;
    cla_run_once(&once, add_fork_handler);
}

bool is_forked(void)
{
    return forked;
}

job start_job(void)
{
    job work = {0};
    if (forked)
        fail(&work, ORT_EP_FAIL,
             PROVIDER_NAME " was registered before this process was forked, and OpenCL drivers do "
                           "not survive a fork; start a new process, or fork before registering");
    return work;
}

void *allocate(job *work, size_t count, size_t size)
{
    void *memory = ok(work) ? calloc(count ? count : 1, size ? size : 1) : NULL;
    if (!memory)
        fail(work, ORT_FAIL, "out of host memory");
    return memory;
}

void *duplicate(job *work, const void *data, size_t size)
{
    void *copy = allocate(work, size, 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

void log_line(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...)
{
    // ONNX Runtime prints whatever a plug-in gives it.
    OrtLoggingLevel least = ORT_LOGGING_LEVEL_WARNING;
    ort->ReleaseStatus(ort->Logger_GetLoggingSeverityLevel(logger, &least));
    if (level < least)
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ort->ReleaseStatus(
        ort->Logger_LogMessage(logger, level, message, ORT_TSTR("clattn"), 0, PROVIDER_NAME));
}
