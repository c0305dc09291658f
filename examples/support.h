// What the larger examples share: errors end the program, and their own kernels run on clattn's
// queue, in order with its work.
#ifndef EXAMPLE_SUPPORT_H
#define EXAMPLE_SUPPORT_H

#include <clattn/clattn.h>

void check(clattn_status status);
void check_cl(cl_int result, const char *what);

cl_kernel build_kernel(clattn_context *context, const char *source, const char *name);

// Runs a kernel whose arguments are the buffers and then one int, on `items` work-items.
void launch(clattn_context *context, cl_kernel kernel, size_t items, const cl_mem *buffers,
            cl_uint count, cl_int number);
#define BUFFERS(...)                                                                               \
    (const cl_mem[]){__VA_ARGS__}, sizeof((const cl_mem[]){__VA_ARGS__}) / sizeof(cl_mem)

clattn_tensor new_tensor(clattn_context *context, int32_t rank, const int64_t *shape);
clattn_tensor upload(clattn_context *context, clattn_tensor host);

#endif
