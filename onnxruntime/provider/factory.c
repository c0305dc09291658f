// The two functions that ONNX Runtime looks up, and the factory that offers the provider to it.
#include "device/memory.h"
#include "provider/provider.h"
#include "runtime/system/system.h"

static const char *ORT_API_CALL get_name(const OrtEpFactory *self)
{
    (void)self;
    return PROVIDER_NAME;
}

static const char *ORT_API_CALL get_vendor(const OrtEpFactory *self)
{
    (void)self;
    return "clattn";
}

static uint32_t ORT_API_CALL get_vendor_id(const OrtEpFactory *self)
{
    (void)self;
    return VENDOR_ID;
}

static const char *ORT_API_CALL get_version(const OrtEpFactory *self)
{
    (void)self;
    return clattn_version();
}

// It is never released, since an application's tensors may outlive the factory.
static const OrtMemoryInfo *memory_info(job *work)
{
    static cla_mutex lock = CLA_NEW_MUTEX;
    static OrtMemoryInfo *info;
    cla_mutex_lock(&lock);
    if (!info)
        CALL_ORT(work, ort->CreateMemoryInfo_V2("Clattn", OrtMemoryInfoDeviceType_GPU, VENDOR_ID, 0,
                                                OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator,
                                                &info));
    const OrtMemoryInfo *made = info;
    cla_mutex_unlock(&lock);
    return made;
}

// ONNX Runtime's list of hardware cannot be matched to OpenCL's, and may lack a phone's GPU. So one
// entry stands for all OpenCL devices, and the option "device" chooses among them.
static OrtStatus *ORT_API_CALL offer_device(OrtEpFactory *self,
                                            const OrtHardwareDevice *const *hardware,
                                            size_t hardware_count, OrtEpDevice **offered,
                                            size_t capacity, size_t *count)
{
    watch_for_forks();
    job work = start_job();
    *count = 0;
    size_t present = 0;
    cl_device_id id = NULL;
    clattn_device_info info = {sizeof info};
    if (!ok(&work) || clattn_device_list(&id, 1, &present) != CLATTN_OK || !present ||
        !hardware_count || !capacity)
        return work.status;
    // A default that names no device is reported when a session is created.
    const bool has_default = clattn_device_find(NULL, &id) == CLATTN_OK &&
                             clattn_device_describe(id, &info) == CLATTN_OK;
    const OrtHardwareDeviceType type =
        info.type == CLATTN_DEVICE_GPU ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_CPU;
    size_t closest = hardware_count - 1;
    while (closest > 0 && ort->HardwareDevice_Type(hardware[closest]) != type)
        closest--;

    OrtKeyValuePairs *metadata = NULL;
    ort->CreateKeyValuePairs(&metadata);
    if (has_default)
        ort->AddKeyValuePair(metadata, "default_device", info.name);
    const OrtMemoryInfo *memory = memory_info(&work);
    if (CALL_ORT(&work, ort_ep->CreateEpDevice(self, hardware[closest], metadata, NULL, offered))) {
        if (CALL_ORT(&work, ort_ep->EpDevice_AddAllocatorInfo(*offered, memory)))
            *count = 1;
        else
            ort_ep->ReleaseEpDevice(*offered);
    }
    ort->ReleaseKeyValuePairs(metadata);
    return work.status;
}

static OrtStatus *ORT_API_CALL create_provider(OrtEpFactory *self,
                                               const OrtHardwareDevice *const *hardware,
                                               const OrtKeyValuePairs *const *metadata,
                                               size_t count, const OrtSessionOptions *options,
                                               const OrtLogger *logger, OrtEp **made)
{
    (void)self, (void)hardware, (void)metadata, (void)count;
    job work = start_job();
    work.subject = PROVIDER_NAME;
    *made = provider_create(&work, options, logger);
    return work.status;
}

static void ORT_API_CALL release_provider(OrtEpFactory *self, OrtEp *made)
{
    (void)self;
    provider_destroy(made);
}

static OrtStatus *ORT_API_CALL create_allocator(OrtEpFactory *self, const OrtMemoryInfo *info,
                                                const OrtKeyValuePairs *options,
                                                OrtAllocator **allocator)
{
    (void)self, (void)options;
    job work = start_job();
    *allocator = info && ok(&work) ? memory_allocator(memory_info(&work)) : NULL;
    return work.status;
}

static void ORT_API_CALL release_allocator(OrtEpFactory *self, OrtAllocator *allocator)
{
    (void)self, (void)allocator;
}

static OrtStatus *ORT_API_CALL create_transfer(OrtEpFactory *self, OrtDataTransferImpl **transfer)
{
    (void)self;
    *transfer = memory_transfer();
    return NULL;
}

static bool ORT_API_CALL is_stream_aware(const OrtEpFactory *self)
{
    (void)self;
    return false;
}

CLATTN_VISIBLE OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                            const OrtLogger *logger, OrtEpFactory **factories,
                                            size_t capacity, size_t *count);
CLATTN_VISIBLE OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                             const OrtLogger *logger, OrtEpFactory **factories, size_t capacity,
                             size_t *count)
{
    (void)registered_name, (void)logger;
    static OrtEpFactory factory = {.ort_version_supported = INTERFACE_VERSION,
                                   .GetName = get_name,
                                   .GetVendor = get_vendor,
                                   .GetSupportedDevices = offer_device,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .GetVendorId = get_vendor_id,
                                   .GetVersion = get_version,
                                   .CreateAllocator = create_allocator,
                                   .ReleaseAllocator = release_allocator,
                                   .CreateDataTransfer = create_transfer,
                                   .IsStreamAware = is_stream_aware};
    *count = 0;
    if (!base->GetApi(INTERFACE_VERSION))
        return base->GetApi(1)->CreateStatus(ORT_EP_FAIL,
                                             PROVIDER_NAME " needs ONNX Runtime 1.24 or later");
    ort = base->GetApi(INTERFACE_VERSION);
    ort_ep = ort->GetEpApi();
    if (capacity > 0)
        factories[(*count)++] = &factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
    (void)factory;
    return NULL;
}
