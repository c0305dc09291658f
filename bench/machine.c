#include "machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHAINS = 12, ROUNDS = 4096, GPU_GROUP_SIZE = 256, READ_STREAMS = 4 };

// Twelve chains cover the latency of two FMA units. A CPU's work-item reads four runs of its own,
// which keeps more cache lines in flight than one; a GPU's read side by side.
static const char source[] =
    "#define EACH(count) _Pragma(\"unroll\") for (int i = 0; i < count; i++)\n"
    "kernel void arithmetic(global VECTOR *data, float factor) {\n"
    "    VECTOR sums[CHAINS], total = 0;\n"
    "    EACH(CHAINS) sums[i] = data[i];\n"
    "    _Pragma(\"unroll 4\") for (int round = 0; round < ROUNDS; round++)\n"
    "        EACH(CHAINS) sums[i] = sums[i] * factor + factor;\n"
    "    EACH(CHAINS) total += sums[i];\n"
    "    data[CHAINS + get_global_id(0)] = total;\n"
    "}\n"
    "kernel void reading(global VECTOR *data, int run) {\n"
    "    const size_t group_size = get_local_size(0);\n"
    "    global VECTOR *own = data + get_group_id(0) * group_size * run * STREAMS + "
    "get_local_id(0);\n"
    "    VECTOR sums[STREAMS], total = 0;\n"
    "    EACH(STREAMS) sums[i] = 0;\n"
    "    for (int step = 0; step < run; step++)\n"
    "        EACH(STREAMS) sums[i] += own[(i * run + step) * group_size];\n"
    "    EACH(STREAMS) total += sums[i];\n"
    "    *own = total;\n"
    "}\n";

// Each step is four products in each lane. It has the arguments of `arithmetic`.
static const char dot_source[] =
    "#define EACH _Pragma(\"unroll\") for (int i = 0; i < CHAINS; i++)\n"
    "#define VNNI \"vpdpbusd %2, %2, %0\"\n"
    "#define AVX_VNNI \"%{vex%} vpdpbusd %2, %2, %0\"\n"
    "#define SHORTS \"vpmaddubsw %2, %2, %1; vpaddw %1, %0, %0\"\n"
    "kernel __attribute__((min_vector_width(512))) void dots(global float *data, float factor) {\n"
    "    VECTOR sums[CHAINS], products, bytes = factor, total = 0;\n"
    "    EACH sums[i] = data[i];\n"
    "    _Pragma(\"unroll 4\") for (int round = 0; round < ROUNDS; round++)\n"
    "        EACH __asm__ volatile(STEP : \"+v\"(sums[i]), \"=&v\"(products) : \"v\"(bytes));\n"
    "    EACH total += sums[i];\n"
    "    data[CHAINS + get_global_id(0)] = total.s0;\n"
    "}\n";

void require(clattn_status status)
{
    if (status == CLATTN_OK)
        return;
    fprintf(stderr, "%s: %s\n", clattn_status_name(status), clattn_last_error());
    exit(EXIT_FAILURE);
}

static void check(cla_trial *trial, cl_int result)
{
    char message[64];
    snprintf(message, sizeof message, "a kernel of the benchmark failed with OpenCL error %d",
             (int)result);
    if (result != CL_SUCCESS) {
        clattn_set_last_error(message);
        cla_try(trial, CLATTN_DRIVER_FAILED);
    }
}

static void release_kernel(void *kernel)
{
    clReleaseKernel(kernel);
}

static void release_tensor(void *tensor)
{
    clattn_tensor_destroy(tensor);
}

cl_kernel build_kernel(cla_trial *trial, const char *text, const char *name, const char *options)
{
    cl_int result = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(
        clattn_context_cl_context(cla_trial_context(trial)), 1, &text, NULL, &result);
    check(trial, result);
    result = clBuildProgram(program, 0, NULL, options, NULL, NULL);
    cl_kernel kernel = result == CL_SUCCESS ? clCreateKernel(program, name, &result) : NULL;
    clReleaseProgram(program);
    check(trial, result);
    cla_trial_defer(trial, release_kernel, kernel);
    return kernel;
}

void set_argument(cla_trial *trial, cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    check(trial, clSetKernelArg(kernel, index, size, value));
}

void enqueue(cla_trial *trial, cl_kernel kernel, size_t items, size_t group_size)
{
    check(trial,
          clEnqueueNDRangeKernel(clattn_context_queue(cla_trial_context(trial)), kernel, 1, NULL,
                                 &items, group_size ? &group_size : NULL, 0, NULL, NULL));
}

typedef struct {
    cl_kernel kernel;
    size_t items, group_size;
} launch;

static void run(cla_trial *trial, void *state)
{
    const launch *work = state;
    enqueue(trial, work->kernel, work->items, work->group_size);
}

// A ceiling is the best run, not the usual one.
static double least_seconds(cla_trial *trial, launch work)
{
    cla_timing timing = {0.5};
    const cla_timer timer = cla_timer_for(&timing);
    timer.measure(trial, run, &work, timer.user);
    return timing.least_ms / 1e3;
}

static bool supports(cla_trial *trial, const char *variant)
{
    for (size_t i = 0; i < clattn_variant_count(); i++) {
        clattn_variant_info info = {sizeof info};
        cla_try(trial, clattn_variant_describe(cla_trial_context(trial), i, &info));
        if (strcmp(info.name, variant) == 0)
            return info.flags & CLATTN_VARIANT_SUPPORTED;
    }
    return false;
}

// In Gop/s, of the best instruction that one of the library's variants uses; 0 if there is none.
static double measure_dots(cla_trial *trial, cl_mem data, size_t items)
{
    static const struct {
        const char *variant, *step;
        int lanes;
    } instructions[] = {{"blocks_vnni", "VNNI", 16},
                        {"blocks_avx_vnni", "AVX_VNNI", 8},
                        {"blocks_avx512", "SHORTS", 16},
                        {"blocks_avx2", "SHORTS", 8}};
    for (size_t i = 0; i < sizeof instructions / sizeof instructions[0]; i++) {
        if (!supports(trial, instructions[i].variant))
            continue;
        char options[128];
        snprintf(options, sizeof options, "-w -DVECTOR=float%d -DCHAINS=%d -DROUNDS=%d -DSTEP=%s",
                 instructions[i].lanes, CHAINS, ROUNDS, instructions[i].step);
        const launch dots = {build_kernel(trial, dot_source, "dots", options), items, 1};
        set_argument(trial, dots.kernel, 0, sizeof(cl_mem), (const void *)&data);
        set_argument(trial, dots.kernel, 1, sizeof(float), &(float){0.5F});
        return 8.0 * (double)items * CHAINS * ROUNDS * instructions[i].lanes /
               least_seconds(trial, dots) / 1e9;
    }
    return 0;
}

void measure_peaks(cla_trial *trial, const void *spec)
{
    machine_peaks *peaks = (machine_peaks *)spec;
    clattn_context *context = cla_trial_context(trial);
    clattn_device_info info = {sizeof info};
    int64_t width = 4;
    cla_try(trial, clattn_device_describe(clattn_context_device(context), &info));
    const bool cpu = info.type == CLATTN_DEVICE_CPU;
    if (cpu)
        cla_try(trial, clattn_tuning_get(context, "cpu_vector_width", &width));
    const size_t group_size =
        cpu ? 1 : (size_t)fmin(GPU_GROUP_SIZE, (double)info.max_work_group_size);

    const int64_t floats =
        (int64_t)fmin(0x1p27, exp2(floor(log2((double)info.max_allocation_bytes / 8))));
    clattn_tensor *data = cla_trial_memory(trial, 1, sizeof *data);
    const clattn_tensor zeros =
        clattn_host_tensor(cla_trial_memory(trial, floats, sizeof(float)), CLATTN_F32, 1, &floats);
    cla_trial_defer(trial, release_tensor, data);
    cla_try(trial, clattn_tensor_upload(context, &zeros, CLATTN_F32, data));
    char options[128];
    snprintf(options, sizeof options, "-w -DVECTOR=float%d -DCHAINS=%d -DROUNDS=%d -DSTREAMS=%d",
             (int)width, CHAINS, ROUNDS, READ_STREAMS);

    const cl_int steps = cpu ? 4096 : 16;
    const launch reading = {
        build_kernel(trial, source, "reading", options),
        (size_t)(floats / width / steps / READ_STREAMS) / group_size * group_size, group_size};
    set_argument(trial, reading.kernel, 0, sizeof(cl_mem), &data->buffer);
    set_argument(trial, reading.kernel, 1, sizeof steps, &steps);
    peaks->gigabytes = (double)reading.items * steps * READ_STREAMS * (double)width *
                       sizeof(float) / least_seconds(trial, reading) / 1e9;

    const launch arithmetic = {build_kernel(trial, source, "arithmetic", options),
                               (size_t)info.compute_units * (cpu ? 1024 : 16) * group_size,
                               group_size};
    set_argument(trial, arithmetic.kernel, 0, sizeof(cl_mem), &data->buffer);
    set_argument(trial, arithmetic.kernel, 1, sizeof(float), &(float){0.5F});
    peaks->gflops = 2.0 * (double)arithmetic.items * CHAINS * ROUNDS * (double)width /
                    least_seconds(trial, arithmetic) / 1e9;
    peaks->dot_gops = fmax(measure_dots(trial, data->buffer, arithmetic.items), peaks->gflops);
}
