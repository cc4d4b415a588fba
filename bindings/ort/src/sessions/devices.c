// OrtEpDevice and OrtHardwareDevice: the default device of each provider that has one.
#include <pthread.h>

#include "sessions/session_options.h"
#include "tenon/ort.h"
#include "values/memory_info.h"

struct OrtHardwareDevice {
    OrtHardwareDeviceType type;
    uint32_t vendor; // 0 where Tenon does not know it
    OrtKeyValuePairs metadata;
};

struct OrtEpDevice {
    const char *provider; // ONNX Runtime's name
    const OrtMemoryInfo *memory;
    OrtHardwareDevice hardware;
};

// They are found once, and last as long as the process.
static OrtEpDevice devices[MOST_PROVIDERS + 1];
static const OrtEpDevice *listed[MOST_PROVIDERS + 1];
static size_t device_count;

static void add_device(const char *provider, const tenon_context_info *info) {
    Device kind = DEVICE_CUDA; // TensorRT's too
    for (int other = 0; other < DEVICE_COUNT; other++) {
        kind = strcmp(info->provider, DEVICE_PROVIDERS[other]) == 0 ? (Device)other : kind;
    }
    bool is_cpu = kind == DEVICE_HOST || info->is_software;
    OrtEpDevice *device = &devices[device_count];
    device->provider = provider;
    device->memory = device_memory(kind);
    device->hardware.type = is_cpu ? OrtHardwareDeviceType_CPU : OrtHardwareDeviceType_GPU;
    device->hardware.vendor = device->memory->vendor;
    ort_AddKeyValuePair(&device->hardware.metadata, "Description", info->device);
    listed[device_count++] = device;
}

static void find_devices(void) {
    const char *name = NULL;
    for (size_t index = 0; (name = tenon_ort_provider_name(index)); index++) {
        tenon_context *context = NULL;
        tenon_context_info info = {.size = sizeof info};
        if (tenon_context_default(tenon_ort_find_provider(name), NULL, &context) == TENON_OK &&
            tenon_context_get_info(context, &info) == TENON_OK) {
            add_device(name, &info);
        }
        tenon_context_release(context);
    }
}

OrtStatus *ort_GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **out, size_t *count) {
    REQUIRE(env && out && count);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_devices);
    *out = listed;
    *count = device_count;
    return NULL;
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions *options, OrtEnv *env,
                                                        const OrtEpDevice *const *chosen,
                                                        size_t count, const char *const *keys,
                                                        const char *const *values,
                                                        size_t key_count) {
    REQUIRE(env && chosen && count == 1 && chosen[0]);
    return ort_SessionOptionsAppendExecutionProvider(options, chosen[0]->provider, keys, values,
                                                     key_count);
}

const char *ort_EpDevice_EpName(const OrtEpDevice *device) {
    return device ? device->provider : NULL;
}

const char *ort_EpDevice_EpVendor(const OrtEpDevice *device) {
    return device ? "Tenon" : NULL;
}

const OrtKeyValuePairs *ort_EpDevice_EpMetadata(const OrtEpDevice *device) {
    static char *texts[] = {"version", TENON_VERSION};
    static const OrtKeyValuePairs metadata = {&texts[0], &texts[1], 1};
    return device ? &metadata : NULL;
}

const OrtKeyValuePairs *ort_EpDevice_EpOptions(const OrtEpDevice *device) {
    static const OrtKeyValuePairs none;
    return device ? &none : NULL;
}

const OrtMemoryInfo *ort_EpDevice_MemoryInfo(const OrtEpDevice *device, OrtDeviceMemoryType type) {
    return device && type == OrtDeviceMemoryType_DEFAULT ? device->memory : NULL;
}

const OrtHardwareDevice *ort_EpDevice_Device(const OrtEpDevice *device) {
    return device ? &device->hardware : NULL;
}

OrtHardwareDeviceType ort_HardwareDevice_Type(const OrtHardwareDevice *device) {
    return device ? device->type : OrtHardwareDeviceType_CPU;
}

uint32_t ort_HardwareDevice_VendorId(const OrtHardwareDevice *device) {
    return device ? device->vendor : 0;
}

const char *ort_HardwareDevice_Vendor(const OrtHardwareDevice *device) {
    return ort_HardwareDevice_VendorId(device) == NVIDIA ? "NVIDIA" : "";
}

const OrtKeyValuePairs *ort_HardwareDevice_Metadata(const OrtHardwareDevice *device) {
    return device ? &device->metadata : NULL;
}
