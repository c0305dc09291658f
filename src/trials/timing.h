// Timing by the host's clock, from a call to the end of the wait for it.
#ifndef CLA_TIMING_H
#define CLA_TIMING_H

#include "runtime/system/system.h"
#include "trials/trials.h"

// Sorts the values.
double cla_median(double *values, int64_t count);

typedef struct {
    double seconds; // to spend on it
    double median_ms, least_ms;
} cla_timing;

// A timer for a case, which fills in `timing`.
cla_timer cla_timer_for(cla_timing *timing);

#endif
