// What ONNX Runtime takes for the provider's device memory.
//
// It adds offsets to the addresses that it is given, and allocates before any session has chosen a
// device, so an address is real host memory. A range of it may have a mirror: a buffer that holds
// the range's content in its place. The host pages behind a mirror are never touched. Integers get
// no mirror, so lengths and token ids are read without waiting for the device.
#ifndef ORT_MEMORY_H
#define ORT_MEMORY_H

#include "device/device.h"

// With device type GPU and device id 0, this names the memory to applications.
enum { VENDOR_ID = 0x636c };

// Both last as long as the library. `info` must outlive the allocator's use.
OrtAllocator *memory_allocator(const OrtMemoryInfo *info);
OrtDataTransferImpl *memory_transfer(void);

typedef struct {
    char *start;
    int64_t size;
} range;

// The memory of a tensor, wherever it is.
range memory_of(job *work, const OrtValue *tensor);

// ONNX Runtime may also hand over another provider's host memory, which must get no mirror: nothing
// would tell us when it changes.
bool memory_is_ours(const OrtValue *tensor);

// Makes the range valid in host memory. Its content is undefined unless it is `kept`.
void memory_on_host(job *work, range bytes, bool kept);

// The same on a device. The caller releases the buffer, in which the range starts at `offset`.
buffer *memory_on_device(job *work, device *target, range bytes, bool kept, int64_t *offset);

// Makes a buffer that already has the range's content its mirror, which spares a copy.
void memory_adopt(job *work, range bytes, buffer *memory);

#endif
