// The library's entry point, and its choice of devices.
#include "backend/backend.h"

#include <stdio.h>

enum { MOST_DEVICES = 64 };

typedef struct {
    cl_device_id id;
    size_t index;
    cl_uint vendor;
    clattn_device_info info;
} candidate;

static device devices[MOST_DEVICES];
static size_t device_count;

static const char *get_name(ggml_backend_reg_t registry)
{
    (void)registry;
    return "CLATTN";
}

static size_t get_device_count(ggml_backend_reg_t registry)
{
    (void)registry;
    return device_count;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t index)
{
    (void)registry;
    return index < device_count ? &devices[index].handle : NULL;
}

static struct ggml_backend_reg own_registry = {
    GGML_BACKEND_API_VERSION,
    {.get_name = get_name, .get_device_count = get_device_count, .get_device = get_device}};

// llama.cpp knows by this that Vulkan or CUDA offers the same GPU.
static void find_bus_id(device *own, cl_device_id id)
{
    enum { PCI_BUS_INFO = 0x410F }; // of cl_khr_pci_bus_info
    cl_uint pci[4];
    if (opencl.GetDeviceInfo(id, PCI_BUS_INFO, sizeof pci, pci, NULL) == CL_SUCCESS)
        snprintf(own->bus_id, sizeof own->bus_id, "%04x:%02x:%02x.%x", pci[0], pci[1], pci[2],
                 pci[3]);
}

static void offer(const candidate *chosen)
{
    device *own = &devices[device_count];
    own->handle = (struct ggml_backend_device){device_interface, &own_registry, own};
    own->buffer_type = (struct ggml_backend_buffer_type){buffer_type_interface, &own->handle, own};
    own->info = chosen->info;
    snprintf(own->name, sizeof own->name, "CLATTN%zu", device_count++);
    snprintf(own->index, sizeof own->index, "%zu", chosen->index);
    find_bus_id(own, chosen->id);
    own->lock = (cla_mutex)CLA_NEW_MUTEX;
    GGML_LOG_INFO("%s: %s, through %s\n", own->name, own->info.name, own->info.platform);
}

static int best_first(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    if (a->info.merit != b->info.merit)
        return a->info.merit > b->info.merit ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static size_t list_candidates(candidate candidates[MOST_DEVICES])
{
    cl_device_id ids[MOST_DEVICES];
    size_t listed = 0, count = 0;
    if (clattn_device_list(ids, MOST_DEVICES, &listed) != CLATTN_OK)
        GGML_LOG_WARN("CLATTN: %s\n", clattn_last_error());
    for (size_t i = 0; i < MIN(listed, MOST_DEVICES); i++) {
        candidate *next = &candidates[count];
        *next = (candidate){ids[i], i, .info = {sizeof next->info}};
        opencl.GetDeviceInfo(ids[i], CL_DEVICE_VENDOR_ID, sizeof next->vendor, &next->vendor, NULL);
        count += clattn_device_describe(ids[i], &next->info) == CLATTN_OK && next->info.merit > 0;
    }
    qsort(candidates, count, sizeof *candidates, best_first);
    return count;
}

// Two drivers may list one GPU, whose memory would then count twice. So each vendor's GPUs come
// from the driver of its best one.
static bool is_offered(const candidate *candidates, size_t which)
{
    const candidate *own = &candidates[which], *best = candidates;
    while (best < own && best->vendor != own->vendor)
        best++;
    return own->info.type == CLATTN_DEVICE_GPU &&
           strcmp(best->info.platform, own->info.platform) == 0;
}

static void find_devices(void)
{
    static candidate candidates[MOST_DEVICES];
    const char *name = getenv("CLATTN_DEVICE");
    const bool is_named = name && *name;
    cl_device_id named = NULL;
    if (is_named && clattn_device_find(name, &named) != CLATTN_OK)
        GGML_LOG_WARN("CLATTN: %s\n", clattn_last_error());
    const size_t count = find_opencl() ? list_candidates(candidates) : 0;
    for (size_t i = 0; i < count; i++)
        if (is_named ? candidates[i].id == named : is_offered(candidates, i))
            offer(&candidates[i]);
    if (device_count == 0 && !is_named)
        GGML_LOG_INFO("CLATTN: there is no OpenCL GPU; CLATTN_DEVICE can name another device\n");
}

CLATTN_VISIBLE ggml_backend_reg_t ggml_backend_init(void);

ggml_backend_reg_t ggml_backend_init(void)
{
    static cla_once once = CLA_NEW_ONCE;
    if (!host_is_compatible())
        return NULL;
    cla_run_once(&once, find_devices);
    return &own_registry;
}
