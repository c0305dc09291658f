#include "trials/timing.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double cla_median(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static void measure(cla_trial *trial, void (*run)(cla_trial *, void *), void *state, void *user)
{
    enum { FEWEST_RUNS = 3, MOST_RUNS = 2000 };
    cla_timing *timing = user;
    double *times = cla_trial_memory(trial, MOST_RUNS, sizeof *times);
    const double deadline = cla_seconds() + timing->seconds;
    int runs = 0;
    while (runs < FEWEST_RUNS || (runs < MOST_RUNS && cla_seconds() < deadline)) {
        const double start = cla_seconds();
        run(trial, state);
        cla_try(trial, clattn_context_finish(cla_trial_context(trial)));
        times[runs++] = 1e3 * (cla_seconds() - start);
    }
    timing->median_ms = cla_median(times, runs);
    timing->least_ms = times[0];
}

cla_timer cla_timer_for(cla_timing *timing)
{
    return (cla_timer){measure, timing, cla_check_sample};
}
