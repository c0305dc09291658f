// An OpenCL device as ggml sees it. All its buffers and streams share one clattn context, whose
// queue is in order.
#ifndef BACKEND_DEVICE_H
#define BACKEND_DEVICE_H

#include "device/job.h"
#include "device/opencl.h"
#include "runtime/system/system.h"

typedef enum {
    SCRATCH_FIRST, // this and the next three are free again after each step
    SCRATCH_SECOND,
    SCRATCH_PARTIAL_RESULT,
    SCRATCH_LOG_SUMS,
    SCRATCH_UNIT_PAIRS,
    SCRATCH_ROTATIONS, // the first of the job's tables of cosines and sines
    SCRATCH_COUNT = SCRATCH_ROTATIONS + MOST_ROTATIONS
} scratch_slot;

enum { MOST_READS = 32, STAGING_BYTES = 1 << 18 };

struct device {
    struct ggml_backend_device handle;
    struct ggml_backend_buffer_type buffer_type;
    char name[24];   // such as CLATTN0
    char index[24];  // into clattn's list of devices
    char bus_id[48]; // empty if the driver does not tell
    clattn_device_info info;

    cla_mutex lock; // held by a job, and guards all that follows
    int users;      // the context exists while there are any
    clattn_context *context;
    cl_command_queue queue;
    int64_t held_bytes; // of buffers and scratch memory
    bool is_busy;       // work has been enqueued since the last wait
    bool is_lost;       // enqueued work has failed, so no buffer can be trusted
    clattn_tensor scratch[SCRATCH_COUNT];
    struct attention_plan *attention_plans;
    struct {
        void *host;
        size_t size;
    } reads[MOST_READS]; // that are still in the queue
    int read_count;
    char *staging; // copies of small writes that may still be in the queue
    size_t staged_bytes;
};

// Each buffer and each stream is a user.
bool device_add_user(job *work);
void device_remove_user(job *work);

// The device's memory, less what this process holds of it.
size_t device_free_bytes(job *work);

// Enqueues a read, which is complete after device_wait(). If it fails, `host` is filled with NaN,
// since ggml has no status for it.
void device_read(job *work, cl_mem buffer, size_t offset, size_t size, void *host);

// Returns when all work has ended, apart from staged writes, which nothing can overtake.
void device_wait(job *work);

// Returns a copy of `host` that lasts until a write that is enqueued next has run, or NULL if it is
// too large. A token has several small inputs, and to wait for each would cost more than a layer.
const void *device_stage(job *work, const void *host, size_t size);

// A packed tensor of rank 4. Its content lasts until the slot is asked for a larger one.
clattn_tensor device_scratch(job *work, scratch_slot slot, clattn_dtype dtype,
                             const int64_t shape[4]);

// The plan belongs to the device.
clattn_attention *device_attention(job *work, const clattn_attention_desc *desc);

#endif
