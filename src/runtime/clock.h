// The host's clock, which never goes back.
#ifndef CLA_CLOCK_H
#define CLA_CLOCK_H

#include <time.h>

static inline double cla_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
