/** @file
 * Listing and choosing OpenCL devices.
 *
 * Any thread may call these functions, and they need no context. The device handles belong to the
 * driver, so there is nothing to release.
 */
#ifndef CLATTN_DEVICE_H
#define CLATTN_DEVICE_H

#include "status.h"

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120 /**< The application may define another first. */
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

/** What kind of processor a device is. */
typedef enum clattn_device_type {
    CLATTN_DEVICE_OTHER = 0, /**< Neither of the two below. */
    CLATTN_DEVICE_CPU = 1,   /**< The host's processor. */
    CLATTN_DEVICE_GPU = 2    /**< A discrete or integrated GPU. */
} clattn_device_type;

/** Facts about a device. Set `struct_size`; the library fills in the rest. */
typedef struct clattn_device_info {
    uint32_t struct_size;          /**< `sizeof(clattn_device_info)` */
    int32_t type;                  /**< A clattn_device_type. */
    uint32_t compute_units;        /**< Cores, or a GPU's multiprocessors. */
    uint32_t vector_width;         /**< Floats in one native vector. */
    uint64_t memory_bytes;         /**< Global memory. */
    uint64_t max_allocation_bytes; /**< The largest buffer. */
    uint64_t local_memory_bytes;   /**< Local memory of a work-group. */
    uint64_t max_work_group_size;  /**< Work-items in a one-dimensional work-group. */
    char name[256];                /**< The device's name. */
    char vendor[128];              /**< Its maker. */
    char platform[128];            /**< The OpenCL implementation. */
    char driver[128];              /**< The driver's version. */
    /** Orders devices as clattn_device_find() does: the higher, the better. It is 0 for a device
     * that clattn cannot use. */
    double merit;
    uint32_t shares_host_memory; /**< 1 for a CPU or an integrated GPU, and otherwise 0. */
} clattn_device_info;

/** Lists the devices of all platforms. It writes at most `capacity` of them to `devices`, and how
 * many there are to `count`. A machine with no driver gives a count of 0, which is not a
 * failure. */
CLATTN_API clattn_status clattn_device_list(cl_device_id *devices, size_t capacity, size_t *count);

/** Finds a device. `spec` is an index into clattn_device_list(), "gpu", "cpu", or part of a
 * device's or platform's name in any letter case. If it is NULL or empty, the environment variable
 * `CLATTN_DEVICE` is used. If that is not set either, this finds the best GPU, or a CPU device
 * where there is no GPU. */
CLATTN_API clattn_status clattn_device_find(const char *spec, cl_device_id *device);

/** Fills in `info` for `device`. */
CLATTN_API clattn_status clattn_device_describe(cl_device_id device, clattn_device_info *info);

/** A function of any type. Cast it to its own before you call it. */
typedef void (*clattn_function)(void);

/** Returns a function, such as "clFlush", of the OpenCL library that clattn uses. It is NULL if
 * there is no library or no such function, and otherwise lasts as long as the process. An
 * application can so work on clattn's queue and buffers without linking to OpenCL. */
CLATTN_API clattn_function clattn_opencl_function(const char *name);

#endif
