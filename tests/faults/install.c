// Puts the shim between the library and the functions that it has loaded. The linker turns this
// file's references to OpenCL into those of shim.c.
#include "shim.h"

#include "runtime/device/opencl.h"
#include "runtime/launch/blas.h"
#include "runtime/launch/clblast.h"

cla_batched_sgemm CLBlastSgemmStridedBatched;

bool shim_install(void)
{
    if (!cla_opencl_present() || !cla_has_blas())
        return false;
#define LINK(name) cla_opencl.name##_ = name;
    CLA_OPENCL_FUNCTIONS(LINK)
#undef LINK
    cla_clblast.batched_sgemm = CLBlastSgemmStridedBatched;
    return true;
}
