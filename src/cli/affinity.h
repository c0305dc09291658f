// Where the CPU driver's threads run.
#ifndef CLI_AFFINITY_H
#define CLI_AFFINITY_H

// Asks PoCL to keep each of its threads on one core, unless the user has chosen cores or threads.
// Call it before the first OpenCL call.
void pin_driver_threads(void);

#endif
