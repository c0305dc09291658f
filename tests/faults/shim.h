// Stands between the static library and OpenCL, CLBlast and the C library, through the linker's
// --wrap. It fails calls, counts what is alive, and makes the device look other than it is.
#ifndef TEST_SHIM_H
#define TEST_SHIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    long countdown;     // the call that takes it from 1 to 0 fails; 0 for none
    const char *failed; // that call's name
    long references;    // to OpenCL objects
    long blocks;        // of host memory
    bool device_lost;
    enum { DISK_FINE, DISK_FULL, DISK_KILLS } disk;
    uint64_t max_allocation; // these three are the device's own if 0
    size_t kernel_team;
    char driver_initial;
    size_t largest_buffer, largest_team; // seen so far
} shim_state;

extern shim_state shim;

#endif
