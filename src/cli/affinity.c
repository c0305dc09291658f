#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for sched_getaffinity
#include "cli/affinity.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

// Left to itself, Linux often wakes two of them on one core, which can double a short run's time.
// PoCL pins thread i to core i, so this is only right when the process may use every core.
void pin_driver_threads(void)
{
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
        CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_CONF) && !getenv("POCL_MAX_PTHREAD_COUNT") &&
        !getenv("POCL_CPU_MAX_CU_COUNT"))
        setenv("POCL_AFFINITY", "1", 0);
#endif
}
