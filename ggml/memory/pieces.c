#include "memory/pieces.h"

#include "memory/types.h"

ggml_backend_buffer_t buffer_of(const ggml_tensor *tensor)
{
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}

static size_t start_of(const ggml_tensor *tensor)
{
    return (uintptr_t)tensor->data - BASE_ADDRESS;
}

size_t offset_in(const piece *own, const ggml_tensor *tensor)
{
    return start_of(tensor) - own->start;
}

// The buffer has counted each piece's range already.
static void count_excess(job *work, piece *own)
{
    const int64_t range = (int64_t)(own->end - own->start),
                  excess = own->packed
                               ? clattn_weights_bytes(own->packed) - (own->plain ? 0 : range)
                               : 0;
    work->device->held_bytes += excess - own->excess_bytes;
    own->excess_bytes = excess;
}

static void drop_packed(job *work, piece *own)
{
    for (size_t math = 0; math < COUNT(own->layers); math++) {
        clattn_linear_destroy(own->layers[math]);
        own->layers[math] = NULL;
    }
    clattn_weights_destroy(own->packed);
    own->packed = NULL;
    count_excess(work, own);
}

static void drop_plain(job *work, piece *own)
{
    if (own->plain)
        opencl.ReleaseMemObject(own->plain);
    own->plain = NULL;
    count_excess(work, own);
}

static bool create_plain(job *work, piece *own)
{
    clattn_tensor bytes = {0};
    if (job_ok(work))
        check_clattn(work,
                     clattn_tensor_create(work->device->context, CLATTN_BOOL,
                                          CLATTN_SHAPE((int64_t)(own->end - own->start)), &bytes));
    own->plain = bytes.buffer;
    return job_ok(work);
}

static void fill(job *work, const piece *own, uint8_t value)
{
    check_opencl(work,
                 opencl.EnqueueFillBuffer(work->device->queue, own->plain, &value, 1, 0,
                                          own->end - own->start, 0, NULL, NULL),
                 "clearing a buffer");
}

// The plain bytes as the matrix that `type`, `rows` and `columns` describe.
static clattn_tensor plain_matrix(const piece *own)
{
    const bool in_blocks = blocks_of(own->type);
    return clattn_device_tensor(
        own->plain, in_blocks ? CLATTN_BOOL : dtype_of(own->type),
        CLATTN_SHAPE(own->rows,
                     in_blocks ? (int64_t)ggml_row_size(own->type, own->columns) : own->columns));
}

cl_mem piece_bytes(job *work, piece *own, access_mode use)
{
    if (!own->plain && create_plain(work, own)) {
        const clattn_tensor matrix = plain_matrix(own);
        if (!check_clattn(work, clattn_weights_read(own->packed, &matrix, NULL)))
            drop_plain(work, own);
        count_excess(work, own);
    }
    if (use == WRITES && own->plain && own->packed)
        drop_packed(work, own);
    return own->plain;
}

const clattn_weights *piece_pack(job *work, piece *own, const ggml_tensor *matrix)
{
    if (own->packed && own->type == matrix->type && own->columns == matrix->ne[0])
        return own->packed;
    if (!piece_bytes(work, own, WRITES))
        return NULL;
    own->type = matrix->type;
    own->rows = ggml_nrows(matrix);
    own->columns = matrix->ne[0];
    const clattn_weights_desc desc = {sizeof desc, .dtype = dtype_of(own->type), plain_matrix(own)};
    check_clattn(work, clattn_weights_create(work->device->context, &desc, &own->packed));
    // Until the packing has run, the driver cannot free the plain bytes. A whole model's would add
    // up.
    device_wait(work);
    piece_trim(work, own);
    return own->packed;
}

void piece_trim(job *work, piece *own)
{
    if (own->packed && !own->keeps_plain)
        drop_plain(work, own);
    count_excess(work, own);
}

// Replaces the pieces from `first` up to `last` by one that covers them and `merged`'s range.
static piece *merge(job *work, buffer_memory *memory, size_t first, size_t last, piece merged)
{
    piece *pieces = job_resize(work, memory->pieces, (memory->count + 1) * sizeof *pieces);
    if (!pieces)
        return NULL;
    memory->pieces = pieces;
    if (first < last) {
        merged.start = MIN(merged.start, pieces[first].start);
        merged.end = MAX(merged.end, pieces[last - 1].end);
    }
    if (create_plain(work, &merged) && memory->is_cleared)
        fill(work, &merged, memory->fill);
    for (piece *old = &pieces[first]; old < &pieces[last] && job_ok(work); old++)
        check_opencl(work,
                     opencl.EnqueueCopyBuffer(work->device->queue, piece_bytes(work, old, READS),
                                              merged.plain, 0, old->start - merged.start,
                                              old->end - old->start, 0, NULL, NULL),
                     "joining tensors that overlap");
    if (!job_ok(work)) {
        drop_plain(work, &merged);
        return NULL;
    }
    for (size_t i = first; i < last; i++) {
        drop_packed(work, &pieces[i]);
        drop_plain(work, &pieces[i]);
    }
    memmove(&pieces[first + 1], &pieces[last], (memory->count - last) * sizeof *pieces);
    memory->count = memory->count + 1 - (last - first);
    pieces[first] = merged;
    return &pieces[first];
}

// The first piece that ends after `offset`.
static size_t find(const buffer_memory *memory, size_t offset)
{
    size_t low = 0, high = memory->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (memory->pieces[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

buffer_memory *memory_of(job *work, const ggml_tensor *tensor)
{
    ggml_backend_buffer_t buffer = buffer_of(tensor);
    if (buffer && buffer->buft == &work->device->buffer_type && buffer->context)
        return buffer->context;
    job_fail(work, GGML_STATUS_FAILED, "the tensor '%s' is not in this device's memory",
             tensor->name);
    return NULL;
}

piece *piece_of(job *work, const ggml_tensor *tensor)
{
    ggml_backend_buffer_t buffer = buffer_of(tensor);
    buffer_memory *memory = memory_of(work, tensor);
    if (!memory)
        return NULL;
    if (memory->is_spoiled || work->device->is_lost)
        job_fail(work, GGML_STATUS_FAILED, "an earlier failure has spoiled the tensor '%s'",
                 tensor->name);
    if (!job_ok(work))
        return NULL;

    piece wanted = {start_of(tensor), start_of(tensor) + ggml_nbytes(tensor)};
    size_t first = find(memory, wanted.start);
    if (first < memory->count && memory->pieces[first].start <= wanted.start &&
        memory->pieces[first].end >= wanted.end)
        return &memory->pieces[first];

    const ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    wanted.start = MIN(wanted.start, start_of(whole));
    wanted.end = MAX(wanted.end, start_of(whole) + ggml_nbytes(whole));
    if (buffer->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE &&
        buffer->size <= work->device->info.max_allocation_bytes)
        wanted = (piece){0, buffer->size};
    size_t last = first = find(memory, wanted.start);
    while (last < memory->count && memory->pieces[last].start < wanted.end)
        last++;
    return merge(work, memory, first, last, wanted);
}

void pieces_clear(job *work, buffer_memory *memory, uint8_t value)
{
    memory->is_cleared = true;
    memory->fill = value;
    for (size_t i = 0; i < memory->count; i++)
        if (piece_bytes(work, &memory->pieces[i], WRITES))
            fill(work, &memory->pieces[i], value);
    memory->is_spoiled = !job_ok(work);
}

void pieces_release(job *work, buffer_memory *memory)
{
    for (size_t i = 0; i < memory->count; i++) {
        drop_packed(work, &memory->pieces[i]);
        drop_plain(work, &memory->pieces[i]);
    }
    free(memory->pieces);
}
