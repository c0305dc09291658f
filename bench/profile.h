// The device's own time for each of clattn's kernels, from OpenCL's events.
#ifndef BENCH_PROFILE_H
#define BENCH_PROFILE_H

#include "machine.h"

#include <jansson.h>

// A context on a queue that records times.
clattn_context *create_profiled_context(const char *device);

// A timer as cla_timer_for(), after which one more run is recorded.
cla_timer profiling_timer(cla_timing *timing);

// The last recorded run: for each kernel, in the order of their first launches, an object with its
// `name`, `launches` and `ms`. CLBlast's kernels are not among them.
json_t *recorded_kernels(void);

#endif
