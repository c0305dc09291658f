// Kernels: compiled on demand, kept for the life of the context, and launched.
//
// Each file in kernels/ is one program with one kernel of its name. Its arguments are the first
// unit, a struct from params.h, and buffers. A work-group does one unit of work.
#ifndef CLA_KERNEL_H
#define CLA_KERNEL_H

#include "runtime/context.h"

#include "common/params.h"

typedef struct {
    const char *name;
    const char *text; // with its includes resolved
} cla_source;

#include "kernel_sources.h" // generated: a cla_source_NAME for each kernel

enum { CLA_SMALLEST_TEAM = 16, CLA_OPTIONS_SIZE = 256, CLA_SCORE_BUFFERS = 11 };

typedef struct cla_kernel {
    struct cla_kernel *next;
    const cla_source *source;
    char options[CLA_OPTIONS_SIZE];
    int wanted_team, team; // the driver may allow this kernel less than was wanted
    int lanes;
    cl_uint argument_count;
    cl_program program;
    cl_kernel handle;
} cla_kernel;

// Floats in the vectors of this context's kernels.
int cla_lanes(const clattn_context *context);

// The kernel built with these -D options. A team above 1 is halved until the device takes it.
// NULL after a failure.
const cla_kernel *cla_kernel_get(cla_call *call, const cla_source *source, int lanes, int team,
                                 const char *format, ...) CLA_PRINTF(5);

// A kernel that needs no options and suits both shapes.
const cla_kernel *cla_kernel_plain(cla_call *call, const cla_source *source);

// The same for one that uses team.cl.
const cla_kernel *cla_kernel_reducing(cla_call *call, const cla_source *source);

void cla_kernels_free(cla_kernel *list);

typedef struct {
    const cla_kernel *kernel;
    int64_t units;
    double unit_flops; // roughly; long work is cut into launches that no watchdog ends
    const void *params;
    size_t params_size;
    const cl_mem *score_buffers; // CLA_SCORE_BUFFERS that come first, or NULL
    cl_mem buffers[10];          // as many as the kernel takes; absent ones are NULL
} cla_work;

#define CLA_PARAMS(value) .params = &(value), .params_size = sizeof(value)

// How much work one launch may hold; at least 1.
int64_t cla_units_per_launch(const cla_call *call, double unit_flops);

void cla_launch(cla_call *call, const cla_work *work);

// Launches a kernel that uses grid.cl over `shape`. `grid` is the one inside work.params.
void cla_launch_grid(cla_call *call, grid_params *grid, const int64_t shape[4], cla_work work);

#endif
