// A clattn context with its pool of buffers and its attention plans. Sessions that name the same
// OpenCL device and cache folder share one. Any thread may call these.
//
// The queue is in order, so a buffer may be reused as soon as its last reader is enqueued.
#ifndef ORT_DEVICE_H
#define ORT_DEVICE_H

#include "job.h"

#include <stdatomic.h>

typedef struct device device;

typedef struct buffer {
    struct buffer *next; // in the pool
    device *owner;       // kept open while the buffer has users
    clattn_tensor bytes;
    atomic_int users;
    bool pooled;
    bool is_mirror; // the application may then change its content; see memory.h
} buffer;

// Either string may be empty for clattn's default.
device *device_open(job *work, const char *name, const char *cache_dir);

// The one that was opened last, or NULL. It must be closed too.
device *device_latest(void);

void device_close(device *target);

clattn_context *device_context(const device *target);

// The size of the largest buffer, in bytes.
int64_t device_limit(const device *target);

// The plan belongs to the device.
clattn_attention *device_attention(job *work, device *target, const clattn_attention_desc *desc);

// A buffer of at least `size` bytes, with one user.
buffer *buffer_take(job *work, device *target, int64_t size);
buffer *buffer_upload(job *work, device *target, const void *data, int64_t size);

// Both accept NULL.
buffer *buffer_retain(buffer *memory);
void buffer_release(buffer *memory);

#endif
