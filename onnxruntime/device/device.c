#include "device/device.h"
#include "runtime/system/system.h"

#include <stdlib.h>
#include <string.h>

typedef struct plan {
    struct plan *next;
    clattn_attention_desc desc;
    clattn_attention *attention;
} plan;

struct device {
    struct device *next;
    clattn_context *context;
    char *cache_dir;
    int users;
    buffer *idle; // the most recently used first, which is likeliest to be in a cache
    int64_t limit, busy_bytes, peak_bytes;
    plan *plans;
};

// The second lock is held while kernels compile. The first guards all else, and is held briefly.
static cla_mutex lock = CLA_NEW_MUTEX, plans_lock = CLA_NEW_MUTEX;
static device *devices;

static void destroy_buffers(buffer *list)
{
    while (list) {
        buffer *next = list->next;
        clattn_tensor_destroy(&list->bytes);
        free(list);
        list = next;
    }
}

static void destroy(device *target)
{
    destroy_buffers(target->idle);
    while (target->plans) {
        plan *next = target->plans->next;
        clattn_attention_destroy(target->plans->attention);
        free(target->plans);
        target->plans = next;
    }
    clattn_context_destroy(target->context);
    free(target->cache_dir);
    free(target);
}

static device *create(job *work, const char *name, const char *cache_dir)
{
    device *made = allocate(work, 1, sizeof *made);
    if (!made)
        return NULL;
    made->cache_dir = duplicate(work, cache_dir, strlen(cache_dir) + 1);
    const clattn_context_desc desc = {sizeof desc, .device = *name ? name : NULL,
                                      .cache_dir = *cache_dir ? cache_dir : NULL};
    clattn_device_info info = {sizeof info};
    if (!CALL(work, clattn_context_create(&desc, &made->context)) ||
        !CALL(work, clattn_device_describe(clattn_context_device(made->context), &info))) {
        destroy(made);
        return NULL;
    }
    made->limit = (int64_t)info.max_allocation_bytes;
    made->next = devices;
    return devices = made;
}

device *device_open(job *work, const char *name, const char *cache_dir)
{
    cl_device_id id = NULL;
    if (!CALL(work, clattn_device_find(name, &id)))
        return NULL;
    cla_mutex_lock(&lock);
    device *found = devices;
    while (found && (clattn_context_device(found->context) != id ||
                     strcmp(found->cache_dir, cache_dir) != 0))
        found = found->next;
    found = found ? found : create(work, name, cache_dir);
    if (found)
        found->users++;
    cla_mutex_unlock(&lock);
    return found;
}

device *device_latest(void)
{
    cla_mutex_lock(&lock);
    device *found = devices;
    if (found)
        found->users++;
    cla_mutex_unlock(&lock);
    return found;
}

void device_close(device *target)
{
    if (!target)
        return;
    cla_mutex_lock(&lock);
    const bool last = --target->users == 0;
    for (device **link = &devices; last && *link; link = &(*link)->next) {
        if (*link == target) {
            *link = target->next;
            break;
        }
    }
    cla_mutex_unlock(&lock);
    if (last)
        destroy(target);
}

clattn_context *device_context(const device *target)
{
    return target->context;
}

int64_t device_limit(const device *target)
{
    return target->limit;
}

static bool is_same_plan(const clattn_attention_desc *a, const clattn_attention_desc *b)
{
    return a->engine == b->engine && a->dtype == b->dtype && a->kv_dtype == b->kv_dtype &&
           a->head_size == b->head_size && a->value_size == b->value_size && a->math == b->math;
}

clattn_attention *device_attention(job *work, device *target, const clattn_attention_desc *desc)
{
    cla_mutex_lock(&plans_lock);
    plan *found = target->plans;
    while (found && !is_same_plan(&found->desc, desc))
        found = found->next;
    plan made = {target->plans, *desc};
    if (!found && CALL(work, clattn_attention_create(target->context, desc, &made.attention))) {
        found = duplicate(work, &made, sizeof made);
        if (found)
            target->plans = found;
        else
            clattn_attention_destroy(made.attention);
    }
    cla_mutex_unlock(&plans_lock);
    return found ? found->attention : NULL;
}

// Rounds up by at most a quarter, so that a growing tensor seldom needs a new buffer.
static int64_t size_class(int64_t size)
{
    int64_t step = 256;
    while (step < size / 8)
        step *= 2;
    return size > step ? (size + step - 1) / step * step : step;
}

// Takes an idle buffer of that size. If there is none, the pool is cut to twice what was ever in
// use at once, so that sizes which no longer occur do not pile up.
static buffer *take_idle(device *target, int64_t size, buffer **surplus)
{
    for (buffer **link = &target->idle; *link; link = &(*link)->next) {
        buffer *found = *link;
        if (found->bytes.shape[0] == size) {
            *link = found->next;
            return found;
        }
    }
    int64_t room = 2 * target->peak_bytes;
    buffer **link = &target->idle;
    while (*link && (room -= (*link)->bytes.shape[0]) >= 0)
        link = &(*link)->next;
    *surplus = *link;
    *link = NULL;
    return NULL;
}

static buffer *hand_out(job *work, device *target, buffer *memory, bool pooled)
{
    if (!memory || !ok(work)) {
        free(memory);
        return NULL;
    }
    memory->next = NULL;
    memory->owner = target;
    memory->pooled = pooled;
    memory->is_mirror = false;
    atomic_store(&memory->users, 1);
    cla_mutex_lock(&lock);
    target->users++;
    target->busy_bytes += pooled ? memory->bytes.shape[0] : 0;
    if (target->busy_bytes > target->peak_bytes)
        target->peak_bytes = target->busy_bytes;
    cla_mutex_unlock(&lock);
    return memory;
}

buffer *buffer_take(job *work, device *target, int64_t size)
{
    if (!ok(work))
        return NULL;
    size = size_class(size) <= target->limit ? size_class(size) : size;
    buffer *surplus = NULL;
    cla_mutex_lock(&lock);
    buffer *memory = take_idle(target, size, &surplus);
    cla_mutex_unlock(&lock);
    destroy_buffers(surplus);
    if (!memory) {
        memory = allocate(work, 1, sizeof *memory);
        if (memory)
            CALL(work,
                 clattn_tensor_create(target->context, CLATTN_BOOL, 1, &size, &memory->bytes));
    }
    return hand_out(work, target, memory, true);
}

buffer *buffer_upload(job *work, device *target, const void *data, int64_t size)
{
    buffer *memory = allocate(work, 1, sizeof *memory);
    const clattn_tensor source = clattn_host_tensor(data, CLATTN_BOOL, 1, &size);
    if (memory)
        CALL(work, clattn_tensor_upload(target->context, &source, CLATTN_BOOL, &memory->bytes));
    return hand_out(work, target, memory, false);
}

buffer *buffer_retain(buffer *memory)
{
    if (memory)
        atomic_fetch_add(&memory->users, 1);
    return memory;
}

void buffer_release(buffer *memory)
{
    if (!memory || atomic_fetch_sub(&memory->users, 1) > 1)
        return;
    device *owner = memory->owner;
    if (memory->pooled) {
        cla_mutex_lock(&lock);
        owner->busy_bytes -= memory->bytes.shape[0];
        memory->next = owner->idle;
        owner->idle = memory;
        cla_mutex_unlock(&lock);
    } else {
        destroy_buffers(memory);
    }
    device_close(owner);
}
