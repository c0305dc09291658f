#include "device/opencl.h"

struct opencl_table opencl;

bool find_opencl(void)
{
    bool whole = true;
#define FIND(name)                                                                                 \
    whole &= (opencl.name = (__typeof__(opencl.name))clattn_opencl_function("cl" #name)) != NULL;
    OPENCL_FUNCTIONS(FIND)
#undef FIND
    return whole;
}
