#include "runtime/call/context.h"

#include "runtime/launch/blas.h"
#include "runtime/programs/variants.h"

#include <clattn/variants.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    KNOWN_FLAGS = CLATTN_CONTEXT_NO_DISK_CACHE | CLATTN_CONTEXT_NO_TUNING_FILE |
                  CLATTN_CONTEXT_COMPILE_ON_USE | CLATTN_CONTEXT_BOUND_QUEUE,
    PLACEHOLDER_BYTES = 64
};

void cla_log(const clattn_context *context, const char *format, ...)
{
    if (!context->log)
        return;
    char line[CLA_PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    context->log(context->log_user, line);
}

static void adopt_queue(cla_call *call, clattn_context *context, cl_command_queue queue)
{
    cl_context cl = NULL;
    cla_require_opencl(call);
    cl_command_queue_properties properties = 0;
    cla_cl(call, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &cl, NULL);
    cla_cl(call, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof(cl_device_id),
           &context->device_id, NULL);
    cla_cl(call, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties,
           NULL);
    context->out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    if (cla_cl(call, clRetainContext, cl))
        context->cl = cl;
    if (cla_cl(call, clRetainCommandQueue, queue))
        context->queue = queue;
}

static void create_queue(cla_call *call, clattn_context *context)
{
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)context->device.platform, 0};
    cl_int result = CL_SUCCESS;
    context->cl = clCreateContext(properties, 1, &context->device_id, NULL, NULL, &result);
    if (!cla_cl_result(call, result, "clCreateContext"))
        return;
    context->queue = clCreateCommandQueue(context->cl, context->device_id, 0, &result);
    cla_cl_result(call, result, "clCreateCommandQueue");
}

static void connect_device(cla_call *call, clattn_context *context, const clattn_context_desc *desc)
{
    if (!desc->queue)
        call->status = clattn_device_find(desc->device, &context->device_id);
    else if (cla_require(call, !desc->device, "desc has both a queue and the device '%s'",
                         desc->device))
        adopt_queue(call, context, desc->queue);
    const cla_device *device = &context->device;
    cla_device_query(call, context->device_id, &context->device);
    if (cla_ensure(call, !device->lack, CLATTN_UNSUPPORTED, "%s (%s) cannot be used: it needs %s",
                   device->info.name, device->version, device->lack) &&
        !desc->queue)
        create_queue(call, context);
    if (cla_ok(call)) {
        cl_int result = CL_SUCCESS;
        context->placeholder =
            clCreateBuffer(context->cl, CL_MEM_READ_WRITE, PLACEHOLDER_BYTES, NULL, &result);
        cla_cl_result(call, result, "clCreateBuffer");
    }
}

static clattn_kernel_shape choose_shape(cla_call *call, int32_t shape,
                                        const clattn_device_info *info)
{
    const char *named = getenv("CLATTN_KERNEL_SHAPE");
    if (shape == CLATTN_KERNEL_SHAPE_AUTO && named && *named &&
        cla_require(call, !strcmp(named, "cpu") || !strcmp(named, "gpu"),
                    "CLATTN_KERNEL_SHAPE is '%s'; expected cpu or gpu", named))
        shape = strcmp(named, "gpu") == 0 ? CLATTN_KERNEL_SHAPE_GPU : CLATTN_KERNEL_SHAPE_CPU;
    if (shape < CLATTN_KERNEL_SHAPE_AUTO || shape > CLATTN_KERNEL_SHAPE_GPU)
        cla_fail(call, CLATTN_INVALID_ARGUMENT, "kernel_shape is %d, not a clattn_kernel_shape",
                 shape);
    const bool gpu = shape == CLATTN_KERNEL_SHAPE_AUTO ? info->type != CLATTN_DEVICE_CPU
                                                       : shape == CLATTN_KERNEL_SHAPE_GPU;
    // The CPU kernels run at any work-group limit.
    return gpu && info->max_work_group_size >= CLA_SMALLEST_GROUP ? CLATTN_KERNEL_SHAPE_GPU
                                                                  : CLATTN_KERNEL_SHAPE_CPU;
}

clattn_status clattn_context_create(const clattn_context_desc *desc, clattn_context **context)
{
    cla_call call = {0};
    clattn_context_desc own;
    if (!cla_given(&call, context))
        return call.status;
    *context = NULL;
    cla_read(&call, desc, &own);
    cla_known_flags(&call, own.flags, KNOWN_FLAGS, "desc->flags");
    clattn_context *made = cla_allocate(&call, 1, sizeof *made);
    if (!made)
        return call.status;
    atomic_init(&made->references, 1);
    cla_fair_lock_init(&made->lock);
    made->log = own.log;
    made->log_user = own.log_user;
    made->on_launch = own.on_launch;
    made->on_launch_user = own.on_launch_user;
    made->scratch.limit = own.scratch_limit > INT64_MAX ? 0 : (int64_t)own.scratch_limit;

    connect_device(&call, made, &own);
    made->shape = choose_shape(&call, own.kernel_shape, &made->device.info);
    cla_variants_select(&call, made, own.variants);
    if (!cla_ok(&call)) {
        clattn_context_destroy(made);
        return call.status;
    }
    made->stats.kernel_shape = made->shape;
    made->compiles_on_use = own.flags & CLATTN_CONTEXT_COMPILE_ON_USE;
    made->pacing.wanted = made->device.info.type == CLATTN_DEVICE_GPU;
    made->pacing.requested = own.flags & CLATTN_CONTEXT_BOUND_QUEUE;
    atomic_init(&made->pacing.shared, own.queue != NULL);
    if (!(own.flags & CLATTN_CONTEXT_NO_DISK_CACHE))
        made->cache_folder = cla_disk_cache_folder(own.cache_dir);
    made->tuning_folder = cla_choose_folder(own.tuning_dir, "CLATTN_TUNING_DIR", CLA_CONFIG_FOLDER);
    made->tuning = cla_tuning_defaults(&made->device);
    if (!(own.flags & CLATTN_CONTEXT_NO_TUNING_FILE))
        cla_tuning_load(made);
    *context = made;
    return CLATTN_OK;
}

clattn_context *cla_dry_context(cla_call *call)
{
    const clattn_context *real = call->context;
    clattn_context *dry = cla_allocate(call, 1, sizeof *dry);
    if (!dry)
        return NULL;
    *dry = (clattn_context){.device = real->device,
                            .shape = real->shape,
                            .compiles_on_use = real->compiles_on_use,
                            .portable_only = real->portable_only,
                            .dry = true,
                            .square_blas_tiles = real->square_blas_tiles,
                            .tuning = real->tuning,
                            .scratch.limit = real->scratch.limit};
    atomic_init(&dry->references, 1);
    cla_fair_lock_init(&dry->lock);
    dry->variants = cla_allocate(call, clattn_variant_count(), sizeof *dry->variants);
    if (!dry->variants) {
        clattn_context_destroy(dry);
        return NULL;
    }
    memcpy(dry->variants, real->variants, clattn_variant_count() * sizeof *dry->variants);
    return dry;
}

clattn_context *cla_context_retain(clattn_context *context)
{
    atomic_fetch_add(&context->references, 1);
    return context;
}

void clattn_context_destroy(clattn_context *context)
{
    if (!context || cla_forked() || atomic_fetch_sub(&context->references, 1) > 1)
        return;
    // Drivers crash when a process exits with kernels still running.
    if (context->queue)
        clFinish(context->queue);
    cla_scratch_free(&context->scratch);
    cla_buffer_release(context->placeholder);
    cla_pacing_free(&context->pacing);
    cla_choices_free(context->choices);
    cla_kernels_free(context->kernels);
    free(context->variants);
    if (context->queue)
        clReleaseCommandQueue(context->queue);
    if (context->cl)
        clReleaseContext(context->cl);
    free(context);
}

clattn_status clattn_context_finish(clattn_context *context)
{
    // Without the lock, so that other threads can go on enqueueing.
    cla_call call = {.context = context, .queue = context ? context->queue : NULL};
    if (!cla_given(&call, context) || !cla_require_opencl(&call))
        return call.status;
    cla_finish(&call);
    if (call.status == CLATTN_DEVICE_LOST)
        context->lost = true;
    return call.status;
}

cl_context clattn_context_cl_context(const clattn_context *context)
{
    return context ? context->cl : NULL;
}

cl_command_queue clattn_context_queue(const clattn_context *context)
{
    if (!context)
        return NULL;
    atomic_store(&((clattn_context *)context)->pacing.shared, true);
    return context->queue;
}

cl_device_id clattn_context_device(const clattn_context *context)
{
    return context ? context->device_id : NULL;
}

clattn_status clattn_context_get_stats(clattn_context *context, clattn_context_stats *stats)
{
    cla_call call;
    if (cla_lock(&call, context)) {
        context->stats.scratch_bytes = (uint64_t)cla_scratch_held(&context->scratch);
        cla_write(&call, &context->stats, stats);
    }
    return cla_unlock(&call);
}

clattn_status clattn_context_release_scratch(clattn_context *context)
{
    cla_call call;
    if (cla_lock(&call, context))
        cla_scratch_free(&context->scratch);
    return cla_unlock(&call);
}

const char *clattn_engine_name(clattn_engine engine)
{
    static const char *const names[] = {"auto", "fused", "clblast"};
    return (size_t)engine < CLA_COUNT(names) ? names[engine] : NULL;
}

int clattn_engine_available(clattn_engine engine)
{
    return engine == CLATTN_ENGINE_CLBLAST ? cla_has_blas() : clattn_engine_name(engine) != NULL;
}

clattn_engine cla_choose_engine(cla_call *call, int32_t wanted)
{
    if (!cla_require(call, clattn_engine_name(wanted), "engine is %d, not a clattn_engine",
                     wanted) ||
        !cla_ensure(call, clattn_engine_available(wanted), CLATTN_UNSUPPORTED,
                    "the clblast engine needs the library CLBlast; install it (on Debian and "
                    "Ubuntu: libclblast1), or give its path in CLATTN_CLBLAST_LIBRARY"))
        return CLATTN_ENGINE_FUSED;
    if (wanted != CLATTN_ENGINE_AUTO)
        return wanted;
    const clattn_engine tuned = call->context->tuning.engine;
    return clattn_engine_available(tuned) ? tuned : CLATTN_ENGINE_FUSED;
}
