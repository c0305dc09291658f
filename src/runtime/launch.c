// The one place that sets kernel arguments and enqueues kernels.
#include "runtime/kernel.h"
#include "runtime/opencl.h"

// Below 2^16 every driver takes the grid, and PoCL does not compile a second form for it.
enum { MAX_GROUPS = 65535 };

int64_t cla_units_per_launch(const cla_call *call, double unit_flops)
{
    const clattn_context *context = call->context;
    const double flops = context->tuning.launch_mflop * 1e6 * context->device.info.compute_units;
    const double units = flops / (unit_flops + 1);
    return units < 1 ? 1 : units < INT32_MAX ? (int64_t)units : INT32_MAX;
}

void cla_launch(cla_call *call, const cla_work *work)
{
    if (!cla_ok(call) || work->units == 0)
        return;
    clattn_context *context = call->context;
    const cla_kernel *kernel = work->kernel;
    cl_uint index = 1;
    cla_cl(call, clSetKernelArg, kernel->handle, index++, work->params_size, work->params);
    for (int i = 0; work->score_buffers && i < CLA_SCORE_BUFFERS; i++, index++)
        cla_cl(call, clSetKernelArg, kernel->handle, index, sizeof(cl_mem),
               &work->score_buffers[i]);
    for (size_t i = 0; index < kernel->argument_count && i < CLA_COUNT(work->buffers); i++, index++)
        cla_cl(call, clSetKernelArg, kernel->handle, index, sizeof(cl_mem), &work->buffers[i]);

    const int64_t step = cla_min(
        cla_max(cla_units_per_launch(call, work->unit_flops), context->device.info.compute_units),
        MAX_GROUPS);
    for (cl_long first = 0; first < work->units && cla_ok(call); first += step) {
        const size_t team = (size_t)kernel->team;
        const size_t items = (size_t)cla_min(step, work->units - first) * team;
        cla_cl(call, clSetKernelArg, kernel->handle, 0, sizeof first, &first);
        cla_cl(call, clEnqueueNDRangeKernel, context->queue, kernel->handle, 1, NULL, &items, &team,
               0, NULL, NULL);
        context->stats.kernels_launched++;
        // A watchdog times what was submitted together.
        if (work->units > step)
            cla_cl(call, clFlush, context->queue);
    }
    cla_keep_order(call);
}

void cla_launch_grid(cla_call *call, grid_params *grid, const int64_t shape[4], cla_work work)
{
    if (!cla_ok(call))
        return;
    const int team = work.kernel->team;
    *grid = (grid_params){
        {shape[0], shape[1], shape[2], shape[3]}, 1, (i32)CEIL_DIV(shape[3], GRID_CHUNK)};
    while (grid->items_per_row < team &&
           (int64_t)grid->items_per_row * work.kernel->lanes < shape[3])
        grid->items_per_row *= 2;
    work.units =
        CEIL_DIV(shape[0] * shape[1] * shape[2], team / grid->items_per_row) * grid->chunks;
    cla_launch(call, &work);
}
