// What the device can do at best: the ceilings that every figure is set against.
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "trials/timing.h"

typedef struct {
    double gflops;    // of a kernel that only does FMAs
    double dot_gops;  // of one that only multiplies bytes and adds, on x86; elsewhere `gflops`
    double gigabytes; // a second, of one that only reads a buffer far larger than any cache
} machine_peaks;

// Its spec is a machine_peaks to fill in.
cla_trial_body measure_peaks;

// The benchmarks' own kernels. Each lasts until the trial ends.
cl_kernel build_kernel(cla_trial *trial, const char *text, const char *name, const char *options);
void set_argument(cla_trial *trial, cl_kernel kernel, cl_uint index, size_t size,
                  const void *value);
void enqueue(cla_trial *trial, cl_kernel kernel, size_t items,
             size_t group_size); // group_size 0: the driver's choice

// Exits with the library's message unless the call worked.
void require(clattn_status status);

#endif
