#include "precision.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// With few rows, the weights exceed a CPU's caches in every type.
enum { MANY_ROWS = 512, SMALL = 2048, LARGE = 8192 };
static const int row_counts[] = {1, 4, 16, MANY_ROWS};
enum { CASES = 2 * sizeof row_counts / sizeof row_counts[0] }; // for each type

static const struct {
    clattn_dtype dtype;
    double bits;
} types[] = {{CLATTN_F32, 32},      {CLATTN_F16, 16},      {CLATTN_BF16, 16},
             {CLATTN_Q8_0, 8.5},    {CLATTN_Q6_K, 6.5625}, {CLATTN_Q5_K, 5.5},
             {CLATTN_Q5_1, 6},      {CLATTN_Q5_0, 5.5},    {CLATTN_Q4_K, 4.5},
             {CLATTN_Q4_1, 5},      {CLATTN_Q4_0, 4.5},    {CLATTN_IQ4_NL, 4.5},
             {CLATTN_IQ4_XS, 4.25}, {CLATTN_MXFP4, 4.25},  {CLATTN_Q3_K, 3.4375},
             {CLATTN_Q2_K, 2.625},  {CLATTN_Q1_0, 1.125}};

static cla_linear_case case_of(clattn_dtype dtype, int rows, clattn_math math)
{
    cla_linear_case spec = {MANY_ROWS, SMALL, SMALL, .math = math};
    if (rows < MANY_ROWS)
        spec =
            (cla_linear_case){rows, LARGE, dtype >= CLATTN_Q4_0 ? 4 * LARGE : LARGE, .math = math};
    *(dtype >= CLATTN_Q4_0 ? &spec.blocks : &spec.dtype) = dtype;
    return spec;
}

void measure_precision(cla_trial_setup setup, const machine_peaks *peaks, const char *only,
                       double seconds, bool quiet, json_object *rows)
{
    if (!quiet)
        printf("%-28s %9s %8s %8s %13s %8s\n", "weights", "ms", "Gop/s", "of peak", "of bandwidth",
               "error");
    for (size_t i = 0; i < CASES * (sizeof types / sizeof types[0]); i++) {
        const clattn_dtype dtype = types[i / CASES].dtype;
        const clattn_math math = i % 2 ? CLATTN_MATH_FAST : CLATTN_MATH_EXACT;
        cla_linear_case spec = case_of(dtype, row_counts[i % CASES / 2], math);
        char name[64];
        snprintf(name, sizeof name, "%s, %s, %d row%s", clattn_dtype_name(dtype),
                 i % 2 ? "fast" : "exact", (int)spec.rows, spec.rows == 1 ? "" : "s");
        if (!strstr(name, only) || (dtype == CLATTN_F32 && math == CLATTN_MATH_FAST))
            continue;
        cla_timing timing = {seconds};
        spec.timer = cla_timer_for(&timing);
        double error = 0;
        require(clattn_context_release_scratch(setup.context));
        require(
            cla_trial_run(setup, spec.blocks ? cla_blocks_trial : cla_linear_trial, &spec, &error));
        const double weights = (double)(spec.inputs * spec.outputs),
                     flops = 2 * weights * (double)spec.rows,
                     gflops = flops / timing.median_ms / 1e6,
                     of_peak = gflops / (spec.blocks && math == CLATTN_MATH_FAST ? peaks->dot_gops
                                                                                 : peaks->gflops),
                     of_bandwidth = weights * types[i / CASES].bits / 8 / timing.median_ms / 1e6 /
                                    peaks->gigabytes;
        if (!quiet)
            printf("%-28s %9.3f %8.1f %7.0f%% %12.0f%% %8.1e\n", name, timing.median_ms, gflops,
                   100 * of_peak, 100 * of_bandwidth, error);
        fflush(stdout);
        json_object *row = add_object(rows, NULL);
        add_text(row, "name", name);
        add_text(row, "kind", "linear");
        add_text(row, "engine", clattn_engine_name(setup.engine));
        add_real(row, "median_ms", timing.median_ms);
        add_real(row, "gflops", gflops);
        add_real(row, "of_peak", of_peak);
        add_real(row, "of_bandwidth", of_bandwidth);
        add_real(row, "error", error);
    }
}
