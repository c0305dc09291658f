#include "device/device.h"

struct attention_plan {
    struct attention_plan *next;
    clattn_attention_desc desc;
    clattn_attention *plan;
};

static void log_line(void *user, const char *message)
{
    const device *source = user;
    const bool is_warning = strncmp(message, "warning", strlen("warning")) == 0;
    ggml_log_internal(is_warning ? GGML_LOG_LEVEL_WARN : GGML_LOG_LEVEL_DEBUG, "%s: %s\n",
                      source->name, message);
}

bool device_add_user(job *work)
{
    device *own = work->device;
    const clattn_context_desc desc = {sizeof desc, CLATTN_CONTEXT_BOUND_QUEUE, .device = own->index,
                                      .log = log_line, .log_user = own};
    if (own->users == 0 && !check_clattn(work, clattn_context_create(&desc, &own->context)))
        return false;
    own->queue = clattn_context_queue(own->context);
    own->users++;
    return true;
}

static void release_scratch(device *own, clattn_tensor *bytes)
{
    own->held_bytes -= clattn_tensor_elements(*bytes);
    clattn_tensor_destroy(bytes);
}

void device_remove_user(job *work)
{
    device *own = work->device;
    if (--own->users > 0)
        return;
    own->is_busy = true;
    device_wait(work);
    free(own->staging);
    own->staging = NULL;
    for (int slot = 0; slot < SCRATCH_COUNT; slot++)
        release_scratch(own, &own->scratch[slot]);
    while (own->attention_plans) {
        struct attention_plan *first = own->attention_plans;
        own->attention_plans = first->next;
        clattn_attention_destroy(first->plan);
        free(first);
    }
    clattn_context_destroy(own->context);
    own->context = NULL;
    own->is_lost = false;
}

size_t device_free_bytes(job *work)
{
    const device *own = work->device;
    clattn_context_stats stats = {sizeof stats};
    if (own->context)
        clattn_context_get_stats(own->context, &stats);
    const uint64_t used = (uint64_t)own->held_bytes + stats.scratch_bytes;
    return (size_t)MIN(own->info.memory_bytes - MIN(used, own->info.memory_bytes), SIZE_MAX);
}

// Bytes of all ones are NaN in every float type.
static void spoil(void *host, size_t size)
{
    memset(host, 0xFF, size);
}

void device_read(job *work, cl_mem buffer, size_t offset, size_t size, void *host)
{
    device *own = work->device;
    if (own->read_count == MOST_READS)
        device_wait(work);
    if (!job_ok(work) || !check_opencl(work,
                                       opencl.EnqueueReadBuffer(own->queue, buffer, CL_FALSE,
                                                                offset, size, host, 0, NULL, NULL),
                                       "reading a tensor")) {
        spoil(host, size);
        return;
    }
    own->reads[own->read_count].host = host;
    own->reads[own->read_count++].size = size;
}

void device_wait(job *work)
{
    device *own = work->device;
    if (!own->is_busy)
        return;
    const clattn_status status = clattn_context_finish(own->context);
    check_clattn(work, status);
    own->is_lost |= status != CLATTN_OK;
    for (int i = 0; own->is_lost && i < own->read_count; i++)
        spoil(own->reads[i].host, own->reads[i].size);
    own->read_count = 0;
    own->staged_bytes = 0;
    own->is_busy = false;
}

const void *device_stage(job *work, const void *host, size_t size)
{
    device *own = work->device;
    if (size > STAGING_BYTES - own->staged_bytes)
        return NULL;
    if (!own->staging)
        own->staging = malloc(STAGING_BYTES);
    if (!own->staging)
        return NULL;
    own->staged_bytes += size;
    return memcpy(own->staging + own->staged_bytes - size, host, size);
}

clattn_tensor device_scratch(job *work, scratch_slot slot, clattn_dtype dtype,
                             const int64_t shape[4])
{
    device *own = work->device;
    clattn_tensor *bytes = &own->scratch[slot], view = clattn_device_tensor(NULL, dtype, 4, shape);
    const int64_t needed = clattn_tensor_elements(view) * (int64_t)clattn_dtype_size(dtype),
                  held = clattn_tensor_elements(*bytes);
    if (needed > held) {
        // Keys grow by one with each token, so there is room to spare.
        const int64_t size =
            MAX(needed, MIN(held + held / 2, (int64_t)own->info.max_allocation_bytes));
        release_scratch(own, bytes);
        check_clattn(work, clattn_tensor_create(own->context, CLATTN_BOOL, 1, &size, bytes));
        own->held_bytes += clattn_tensor_elements(*bytes);
    }
    view.buffer = bytes->buffer;
    return view;
}

clattn_attention *device_attention(job *work, const clattn_attention_desc *desc)
{
    device *own = work->device;
    for (const struct attention_plan *known = own->attention_plans; known; known = known->next)
        if (known->desc.dtype == desc->dtype && known->desc.kv_dtype == desc->kv_dtype &&
            known->desc.head_size == desc->head_size && known->desc.value_size == desc->value_size)
            return known->plan;
    struct attention_plan *added = job_allocate(work, sizeof *added);
    if (!added)
        return NULL;
    // A mask with no pattern needs other kernels, which must not compile in the middle of a
    // request.
    if (!check_clattn(work, clattn_attention_create(own->context, desc, &added->plan)) ||
        !check_clattn(work, clattn_attention_warm_up(added->plan))) {
        clattn_attention_destroy(added->plan);
        free(added);
        return NULL;
    }
    added->desc = *desc;
    added->next = own->attention_plans;
    own->attention_plans = added;
    return added->plan;
}
