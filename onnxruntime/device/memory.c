#include "device/memory.h"
#include "runtime/system/system.h"

#include <stdlib.h>
#include <string.h>

typedef struct mirror {
    struct mirror *next;
    range bytes;
    buffer *memory;
} mirror;

static cla_mutex lock = CLA_NEW_MUTEX;
static mirror *mirrors; // no two overlap
static const OrtMemoryInfo *memory_info;

static uintptr_t end_of(range bytes)
{
    return (uintptr_t)bytes.start + (uintptr_t)bytes.size;
}

static bool contains(range outer, range inner)
{
    return (uintptr_t)outer.start <= (uintptr_t)inner.start && end_of(inner) <= end_of(outer);
}

static bool overlap(range a, range b)
{
    return (uintptr_t)a.start < end_of(b) && (uintptr_t)b.start < end_of(a);
}

static void download(job *work, const buffer *memory, int64_t offset, range target)
{
    const clattn_tensor from = clattn_tensor_narrow(memory->bytes, 0, offset, target.size),
                        to = clattn_host_tensor(target.start, CLATTN_BOOL, 1, &target.size);
    CALL(work, clattn_copy(device_context(memory->owner), &from, &to, NULL));
}

// The next three need the lock.
static void drop_mirrors(job *work, range bytes, bool kept)
{
    for (mirror **link = &mirrors; *link && ok(work);) {
        mirror *found = *link;
        const bool dropped = overlap(found->bytes, bytes);
        if (dropped && (kept || !contains(bytes, found->bytes)))
            download(work, found->memory, 0, found->bytes);
        if (dropped && ok(work)) {
            *link = found->next;
            buffer_release(found->memory);
            free(found);
        } else {
            link = &found->next;
        }
    }
}

static mirror *find_mirror(range bytes)
{
    mirror *found = mirrors;
    while (found && !contains(found->bytes, bytes))
        found = found->next;
    return found;
}

static mirror *add_mirror(job *work, range bytes, buffer *memory)
{
    mirror *made = duplicate(work, &(mirror){mirrors, bytes, memory}, sizeof *made);
    if (made && memory) {
        memory->is_mirror = true;
        return mirrors = made;
    }
    buffer_release(memory);
    free(made);
    return NULL;
}

void memory_adopt(job *work, range bytes, buffer *memory)
{
    cla_mutex_lock(&lock);
    drop_mirrors(work, bytes, false);
    add_mirror(work, bytes, buffer_retain(memory));
    cla_mutex_unlock(&lock);
}

void memory_on_host(job *work, range bytes, bool kept)
{
    cla_mutex_lock(&lock);
    drop_mirrors(work, bytes, kept);
    cla_mutex_unlock(&lock);
}

buffer *memory_on_device(job *work, device *target, range bytes, bool kept, int64_t *offset)
{
    *offset = 0;
    if (bytes.size == 0)
        return NULL;
    cla_mutex_lock(&lock);
    const mirror *found = find_mirror(bytes);
    // A larger mirror is a dead tensor's. An output must not share it: the step's next output could
    // drop it.
    if (!found || found->memory->owner != target || (!kept && found->bytes.size != bytes.size)) {
        drop_mirrors(work, bytes, kept);
        found = add_mirror(work, bytes,
                           kept ? buffer_upload(work, target, bytes.start, bytes.size)
                                : buffer_take(work, target, bytes.size));
    }
    buffer *memory = found ? buffer_retain(found->memory) : NULL;
    *offset = found ? bytes.start - found->bytes.start : 0;
    cla_mutex_unlock(&lock);
    return memory;
}

range memory_of(job *work, const OrtValue *tensor)
{
    const void *data = NULL;
    size_t size = 0;
    CALL_ORT(work, ort->GetTensorData(tensor, &data));
    CALL_ORT(work, ort->GetTensorSizeInBytes(tensor, &size));
    return (range){(char *)data, (int64_t)size};
}

// An allocation's size is kept in front of it.
enum { HEADER_BYTES = 64 };

static void *ORT_API_CALL allocate_range(OrtAllocator *self, size_t size)
{
    (void)self;
    size_t *header = size < PTRDIFF_MAX - HEADER_BYTES ? malloc(HEADER_BYTES + size) : NULL;
    if (!header)
        return NULL;
    *header = size;
    return (char *)header + HEADER_BYTES;
}

static void ORT_API_CALL free_range(OrtAllocator *self, void *start)
{
    (void)self;
    if (!start || is_forked())
        return;
    size_t *header = (size_t *)((char *)start - HEADER_BYTES);
    job work = {0}; // nothing is downloaded, so nothing can fail
    memory_on_host(&work, (range){start, (int64_t)*header}, false);
    free(header);
}

static const OrtMemoryInfo *ORT_API_CALL describe(const OrtAllocator *self)
{
    (void)self;
    return memory_info;
}

OrtAllocator *memory_allocator(const OrtMemoryInfo *info)
{
    static OrtAllocator allocator = {INTERFACE_VERSION, allocate_range, free_range, describe,
                                     allocate_range};
    cla_mutex_lock(&lock);
    if (memory_info != info)
        memory_info = info;
    cla_mutex_unlock(&lock);
    return &allocator;
}

static bool is_ours(const OrtMemoryDevice *place)
{
    return ort_ep->MemoryDevice_GetDeviceType(place) == OrtMemoryInfoDeviceType_GPU &&
           ort_ep->MemoryDevice_GetVendorId(place) == VENDOR_ID;
}

bool memory_is_ours(const OrtValue *tensor)
{
    return is_ours(ort_ep->Value_GetMemoryDevice(tensor));
}

static bool is_host(const OrtMemoryDevice *place)
{
    return ort_ep->MemoryDevice_GetDeviceType(place) == OrtMemoryInfoDeviceType_CPU ||
           ort_ep->MemoryDevice_GetMemoryType(place) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

static bool ORT_API_CALL can_copy(const OrtDataTransferImpl *self, const OrtMemoryDevice *from,
                                  const OrtMemoryDevice *to)
{
    (void)self;
    return is_ours(from) ? is_ours(to) || is_host(to) : is_host(from) && is_ours(to);
}

static void read_range(job *work, range source, range target)
{
    cla_mutex_lock(&lock);
    const mirror *found = find_mirror(source);
    buffer *memory = found ? buffer_retain(found->memory) : NULL;
    const int64_t offset = found ? source.start - found->bytes.start : 0;
    if (!found)
        drop_mirrors(work, source, true);
    cla_mutex_unlock(&lock);
    if (memory)
        download(work, memory, offset, target);
    else if (ok(work))
        memmove(target.start, source.start, (size_t)target.size);
    buffer_release(memory);
}

// Floats go straight to the device that is likeliest to read them, which saves a copy.
static bool upload_early(job *work, const OrtValue *tensor, range source, range target)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    CALL_ORT(work, ort->GetTensorTypeAndShape(tensor, &info));
    CALL_ORT(work, ort->GetTensorElementType(info, &type));
    ort->ReleaseTensorTypeAndShapeInfo(info);
    const bool floats = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ||
                        type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
    device *likeliest = floats ? device_latest() : NULL;
    if (!likeliest || source.size > device_limit(likeliest)) {
        device_close(likeliest);
        return false;
    }
    buffer *memory = buffer_upload(work, likeliest, source.start, source.size);
    cla_mutex_lock(&lock);
    add_mirror(work, target, memory);
    cla_mutex_unlock(&lock);
    device_close(likeliest);
    return true;
}

static void copy_tensor(job *work, const OrtValue *from, const OrtValue *to)
{
    const range source = memory_of(work, from), target = memory_of(work, to);
    if (!require(work, source.size == target.size,
                 "a tensor of %" PRId64 " bytes cannot be copied to one of %" PRId64, source.size,
                 target.size) ||
        source.size == 0 || source.start == target.start)
        return;
    memory_on_host(work, target, overlap(source, target));
    if (memory_is_ours(from) || !upload_early(work, from, source, target))
        read_range(work, source, target);
}

static OrtStatus *ORT_API_CALL copy_tensors(OrtDataTransferImpl *self, const OrtValue **from,
                                            OrtValue **to, OrtSyncStream **streams, size_t count)
{
    (void)self, (void)streams;
    job work = start_job();
    for (size_t i = 0; i < count && ok(&work); i++)
        copy_tensor(&work, from[i], to[i]);
    return work.status;
}

static void ORT_API_CALL release_transfer(OrtDataTransferImpl *self)
{
    (void)self;
}

OrtDataTransferImpl *memory_transfer(void)
{
    static OrtDataTransferImpl transfer = {INTERFACE_VERSION, release_transfer, can_copy,
                                           copy_tensors};
    return &transfer;
}
