#include "support.h"

#include <stdio.h>
#include <stdlib.h>

void check(clattn_status status)
{
    if (status == CLATTN_OK)
        return;
    fprintf(stderr, "%s\n", clattn_last_error());
    exit(EXIT_FAILURE);
}

void check_cl(cl_int result, const char *what)
{
    if (result == CL_SUCCESS)
        return;
    fprintf(stderr, "%s failed with OpenCL error %d\n", what, (int)result);
    exit(EXIT_FAILURE);
}

cl_kernel build_kernel(clattn_context *context, const char *source, const char *name)
{
    cl_int result = CL_SUCCESS;
    cl_program program =
        clCreateProgramWithSource(clattn_context_cl_context(context), 1, &source, NULL, &result);
    check_cl(result, "clCreateProgramWithSource");
    check_cl(clBuildProgram(program, 0, NULL, "-w", NULL, NULL), "clBuildProgram");
    cl_kernel kernel = clCreateKernel(program, name, &result);
    check_cl(result, "clCreateKernel");
    clReleaseProgram(program);
    return kernel;
}

void launch(clattn_context *context, cl_kernel kernel, size_t items, const cl_mem *buffers,
            cl_uint count, cl_int number)
{
    for (cl_uint i = 0; i < count; i++)
        check_cl(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]), "clSetKernelArg");
    check_cl(clSetKernelArg(kernel, count, sizeof number, &number), "clSetKernelArg");
    check_cl(clEnqueueNDRangeKernel(clattn_context_queue(context), kernel, 1, NULL, &items, NULL, 0,
                                    NULL, NULL),
             "clEnqueueNDRangeKernel");
}

clattn_tensor new_tensor(clattn_context *context, int32_t rank, const int64_t *shape)
{
    clattn_tensor tensor;
    check(clattn_tensor_create(context, CLATTN_F32, rank, shape, &tensor));
    return tensor;
}

clattn_tensor upload(clattn_context *context, clattn_tensor host)
{
    clattn_tensor tensor;
    check(clattn_tensor_upload(context, &host, host.dtype, &tensor));
    return tensor;
}
