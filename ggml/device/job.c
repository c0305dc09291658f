#include "device/device.h"

#include <stdarg.h>
#include <stdio.h>

job job_begin(device *target)
{
    cla_mutex_lock(&target->lock);
    return (job){target, GGML_STATUS_SUCCESS};
}

enum ggml_status job_end(job *work)
{
    cla_mutex_unlock(&work->device->lock);
    return work->status;
}

void job_fail(job *work, enum ggml_status status, const char *format, ...)
{
    if (!job_ok(work))
        return;
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    GGML_LOG_ERROR("%s: %s\n", work->device->name, message);
    work->status = status;
}

bool check_clattn(job *work, clattn_status status)
{
    work->device->is_busy = true;
    if (status != CLATTN_OK)
        job_fail(work,
                 status == CLATTN_OUT_OF_MEMORY ? GGML_STATUS_ALLOC_FAILED : GGML_STATUS_FAILED,
                 "%s", clattn_last_error());
    return job_ok(work);
}

bool check_opencl(job *work, cl_int status, const char *what)
{
    const bool is_full =
        status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
    work->device->is_busy = true;
    if (status != CL_SUCCESS)
        job_fail(work, is_full ? GGML_STATUS_ALLOC_FAILED : GGML_STATUS_FAILED,
                 "%s failed with OpenCL's error %d", what, (int)status);
    return job_ok(work);
}

void *job_resize(job *work, void *memory, size_t bytes)
{
    void *resized = realloc(memory, MAX(bytes, 1));
    if (!resized)
        job_fail(work, GGML_STATUS_ALLOC_FAILED, "the host has no room for %zu bytes", bytes);
    return resized;
}

void *job_allocate(job *work, size_t bytes)
{
    void *memory = job_resize(work, NULL, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}
