#include "memory/transfers.h"

typedef struct {
    piece *piece;
    cl_mem bytes; // NULL after a failure
    size_t offset;
} place;

static place place_of(job *work, const ggml_tensor *tensor, size_t offset, access_mode use)
{
    piece *own = piece_of(work, tensor);
    return own ? (place){own, piece_bytes(work, own, use), offset_in(own, tensor) + offset}
               : (place){0};
}

// ggml's calls that write return nothing, so whatever next uses the buffer must fail.
static void end_write(job *work, const ggml_tensor *tensor, cl_int status)
{
    buffer_memory *memory = memory_of(work, tensor);
    if (!check_opencl(work, status, "writing a tensor") && memory)
        memory->is_spoiled = true;
}

void read_bytes(job *work, const ggml_tensor *tensor, size_t offset, size_t size, void *host)
{
    if (size == 0)
        return;
    const place from = place_of(work, tensor, offset, READS);
    device_read(work, from.bytes, from.offset, size, host);
    if (from.piece)
        piece_trim(work, from.piece);
}

void write_bytes(job *work, const ggml_tensor *tensor, size_t offset, size_t size, const void *host)
{
    if (size == 0)
        return;
    const place to = place_of(work, tensor, offset, WRITES);
    end_write(work, tensor,
              opencl.EnqueueWriteBuffer(work->device->queue, to.bytes, CL_FALSE, to.offset, size,
                                        host, 0, NULL, NULL));
}

void fill_bytes(job *work, const ggml_tensor *tensor, size_t offset, size_t size,
                const void *pattern, size_t pattern_size)
{
    if (size == 0)
        return;
    const place to = place_of(work, tensor, offset, WRITES);
    end_write(work, tensor,
              opencl.EnqueueFillBuffer(work->device->queue, to.bytes, pattern, pattern_size,
                                       to.offset, size, 0, NULL, NULL));
}

void copy_bytes(job *work, const ggml_tensor *source, const ggml_tensor *target)
{
    if (ggml_is_empty(source) ||
        (buffer_of(source) == buffer_of(target) && source->data == target->data))
        return;
    // Making the target's piece may move the source's.
    piece_of(work, source);
    const place to = place_of(work, target, 0, WRITES), from = place_of(work, source, 0, READS);
    end_write(work, target,
              opencl.EnqueueCopyBuffer(work->device->queue, from.bytes, to.bytes, from.offset,
                                       to.offset, ggml_nbytes(source), 0, NULL, NULL));
    if (from.piece)
        piece_trim(work, from.piece);
}
