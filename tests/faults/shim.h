// Stands between the static library and OpenCL, CLBlast and the C library, through the linker's
// --wrap. It fails calls, counts what is alive, and makes the device look other than it is.
//
// It always refuses what some real driver does: NULL buffers, programs that call the plain sine or
// cosine, and more than 1024 bytes of arguments.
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
    // The device and driver are their own where these are 0.
    uint64_t max_allocation;
    size_t argument_bytes;
    bool gpu, embedded, no_infinities;
    const char *driver, *version, *extensions;
    const unsigned *accelerated_dots; // a bit for each field of that query
    const char *prelude;              // goes before every program
    size_t host_memory;     // a larger buffer aborts, as on PoCL, unless it is allocated at once
    size_t group_limit;     // of every kernel
    int refusal;            // the error for a larger work-group, instead of a report of the limit
    bool refuses_late;      // in clCreateKernel, not in clBuildProgram
    const char *deadly;     // a build whose options contain this kills the process
    void (*on_build)(void); // runs at the start of each build
    bool (*drops)(const char *kernel); // says which launches report success and do nothing

    // Seen so far.
    size_t largest_buffer, largest_group, last_group;
    long launches, awaited, largest_backlog; // the backlog is the launches that nobody waited for
    long flushes;
    int kernels_seen; // that were launched
} shim_state;

extern shim_state shim;

// Call it once, before the library. False if OpenCL or CLBlast is missing.
bool shim_install(void);

#endif
