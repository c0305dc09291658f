// The few OpenCL functions that the back end calls itself. They come from clattn, so that it loads
// on a machine with no OpenCL.
#ifndef BACKEND_OPENCL_H
#define BACKEND_OPENCL_H

#include <clattn/device.h>

#include <stdbool.h>

// clang-format off
#define OPENCL_FUNCTIONS(X) \
    X(EnqueueCopyBuffer) X(EnqueueFillBuffer) X(EnqueueReadBuffer) X(EnqueueWriteBuffer) X(Flush) \
    X(GetDeviceInfo) X(ReleaseMemObject)
// clang-format on

extern struct opencl_table {
#define OPENCL_POINTER(name) __typeof__(cl##name) *name; // NOLINT(bugprone-macro-parentheses)
    OPENCL_FUNCTIONS(OPENCL_POINTER)
#undef OPENCL_POINTER
} opencl;

// Fills in the table, and says whether it is whole.
bool find_opencl(void);

#endif
