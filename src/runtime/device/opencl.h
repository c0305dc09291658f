// The one place where the library's sources get the OpenCL functions.
//
// They come from a library that is opened at first use, so that an application starts on a machine
// with no driver.
#ifndef CLA_OPENCL_H
#define CLA_OPENCL_H

#include "runtime/call/error.h"

// Turns the result of the OpenCL function `what` into a status.
bool cla_cl_result(cla_call *call, cl_int result, const char *what);
#define cla_cl(call, function, ...)                                                                \
    cla_outcome(cla_ok(call) &&                                                                    \
                ((call)->dry || cla_cl_result(call, function(__VA_ARGS__), #function)))

// What to do on a machine with no device.
extern const char cla_install_advice[];

// Whether the driver can be used. Call it before the first use of OpenCL.
bool cla_require_opencl(cla_call *call);

// Whether this process is a fork of one that had used the driver. The driver's locks were then
// copied without its threads, so any call into it might wait for ever.
bool cla_forked(void);

// Whether the library could be opened. Nothing below may be called otherwise.
bool cla_opencl_present(void);

// clang-format off
#define CLA_OPENCL_FUNCTIONS(X) \
    X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext) \
    X(clCreateKernel) X(clCreateProgramWithBinary) X(clCreateProgramWithSource) \
    X(clEnqueueBarrierWithWaitList) X(clEnqueueMarkerWithWaitList) X(clEnqueueNDRangeKernel) \
    X(clEnqueueReadBuffer) X(clFinish) X(clFlush) X(clGetCommandQueueInfo) X(clGetDeviceIDs) \
    X(clGetDeviceInfo) X(clGetKernelWorkGroupInfo) X(clGetMemObjectInfo) \
    X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetProgramBuildInfo) X(clGetProgramInfo) \
    X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseEvent) X(clReleaseKernel) \
    X(clReleaseMemObject) X(clReleaseProgram) X(clRetainCommandQueue) X(clRetainContext) \
    X(clRetainMemObject) X(clSetKernelArg) X(clWaitForEvents) X(clEnqueueCopyBuffer) \
    X(clEnqueueWriteBuffer) X(clCreateImage)
// clang-format on

extern struct cla_opencl_table {
#define CLA_POINTER(name) __typeof__(name) *name##_; // NOLINT(bugprone-macro-parentheses)
    CLA_OPENCL_FUNCTIONS(CLA_POINTER)
#undef CLA_POINTER
} cla_opencl;

#define clBuildProgram(...) cla_opencl.clBuildProgram_(__VA_ARGS__)
#define clCreateBuffer(...) cla_opencl.clCreateBuffer_(__VA_ARGS__)
#define clCreateCommandQueue(...) cla_opencl.clCreateCommandQueue_(__VA_ARGS__)
#define clCreateContext(...) cla_opencl.clCreateContext_(__VA_ARGS__)
#define clCreateImage(...) cla_opencl.clCreateImage_(__VA_ARGS__)
#define clCreateKernel(...) cla_opencl.clCreateKernel_(__VA_ARGS__)
#define clCreateProgramWithBinary(...) cla_opencl.clCreateProgramWithBinary_(__VA_ARGS__)
#define clCreateProgramWithSource(...) cla_opencl.clCreateProgramWithSource_(__VA_ARGS__)
#define clEnqueueBarrierWithWaitList(...) cla_opencl.clEnqueueBarrierWithWaitList_(__VA_ARGS__)
#define clEnqueueCopyBuffer(...) cla_opencl.clEnqueueCopyBuffer_(__VA_ARGS__)
#define clEnqueueMarkerWithWaitList(...) cla_opencl.clEnqueueMarkerWithWaitList_(__VA_ARGS__)
#define clEnqueueNDRangeKernel(...) cla_opencl.clEnqueueNDRangeKernel_(__VA_ARGS__)
#define clEnqueueReadBuffer(...) cla_opencl.clEnqueueReadBuffer_(__VA_ARGS__)
#define clEnqueueWriteBuffer(...) cla_opencl.clEnqueueWriteBuffer_(__VA_ARGS__)
#define clFinish(...) cla_opencl.clFinish_(__VA_ARGS__)
#define clFlush(...) cla_opencl.clFlush_(__VA_ARGS__)
#define clGetCommandQueueInfo(...) cla_opencl.clGetCommandQueueInfo_(__VA_ARGS__)
#define clGetDeviceIDs(...) cla_opencl.clGetDeviceIDs_(__VA_ARGS__)
#define clGetDeviceInfo(...) cla_opencl.clGetDeviceInfo_(__VA_ARGS__)
#define clGetKernelWorkGroupInfo(...) cla_opencl.clGetKernelWorkGroupInfo_(__VA_ARGS__)
#define clGetMemObjectInfo(...) cla_opencl.clGetMemObjectInfo_(__VA_ARGS__)
#define clGetPlatformIDs(...) cla_opencl.clGetPlatformIDs_(__VA_ARGS__)
#define clGetPlatformInfo(...) cla_opencl.clGetPlatformInfo_(__VA_ARGS__)
#define clGetProgramBuildInfo(...) cla_opencl.clGetProgramBuildInfo_(__VA_ARGS__)
#define clGetProgramInfo(...) cla_opencl.clGetProgramInfo_(__VA_ARGS__)
#define clReleaseCommandQueue(...) cla_opencl.clReleaseCommandQueue_(__VA_ARGS__)
#define clReleaseContext(...) cla_opencl.clReleaseContext_(__VA_ARGS__)
#define clReleaseEvent(...) cla_opencl.clReleaseEvent_(__VA_ARGS__)
#define clReleaseKernel(...) cla_opencl.clReleaseKernel_(__VA_ARGS__)
#define clReleaseMemObject(...) cla_opencl.clReleaseMemObject_(__VA_ARGS__)
#define clReleaseProgram(...) cla_opencl.clReleaseProgram_(__VA_ARGS__)
#define clRetainCommandQueue(...) cla_opencl.clRetainCommandQueue_(__VA_ARGS__)
#define clRetainContext(...) cla_opencl.clRetainContext_(__VA_ARGS__)
#define clRetainMemObject(...) cla_opencl.clRetainMemObject_(__VA_ARGS__)
#define clSetKernelArg(...) cla_opencl.clSetKernelArg_(__VA_ARGS__)
#define clWaitForEvents(...) cla_opencl.clWaitForEvents_(__VA_ARGS__)

#endif
