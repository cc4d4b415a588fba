// Opens a device of our own or takes up a host's, and lets it go again.
#include <stdio.h>

#include "base/uncached.h"
#include "providers/webgpu/native/native.h"

// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): wgpu.h extends the standard enums.

enum {
    DEFAULT_STORAGE_BUFFERS = 8,
    DEFAULT_SHARED_BYTES = 16384,
    DEFAULT_THREADS = 256,
    DEFAULT_GROUPS = 65535,
    CLOSING_SLEEP_US = 100,
    LOST_PATIENCE_NS = 1000000000
};

static const uint32_t features[] = {
    WGPUFeatureName_TimestampQuery, WGPUNativeFeature_TimestampQueryInsidePasses,
    WGPUFeatureName_ShaderF16,      WGPUFeatureName_Subgroups,
    WGPUNativeFeature_Subgroup,     DAWN_SUBGROUP_MATRIX};

tenon_webgpu_wishes gpu_wishes(void) {
    tenon_webgpu_wishes wishes = GPU_WISHED_LIMITS;
    wishes.features = features;
    wishes.feature_count = COUNT_OF(features);
    return wishes;
}

// ---- A device of our own. wgpu-native answers both requests before it returns.

static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView message,
                       void *user, void *unused) {
    (void)message;
    (void)unused;
    ((Gpu *)user)->handles.adapter = status == WGPURequestAdapterStatus_Success ? adapter : NULL;
    ((Gpu *)user)->holders--;
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                      void *user, void *unused) {
    (void)unused;
    if (status == WGPURequestDeviceStatus_Success) {
        ((Gpu *)user)->handles.device = device;
    } else {
        error_set("its device cannot be opened: %.*s", STRING_VIEW_ARGUMENTS(message));
    }
    ((Gpu *)user)->holders--;
}

// These two may outlive the Gpu, if the host has kept a reference to the device.
static void on_lost(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView message,
                    void *first, void *second) {
    (void)device;
    (void)first;
    (void)second;
    if (reason == WGPUDeviceLostReason_Unknown) {
        log_message(TENON_LOG_ERROR, "the GPU device was lost: %.*s",
                    STRING_VIEW_ARGUMENTS(message));
    }
}

static void on_error(const WGPUDevice *device, WGPUErrorType type, WGPUStringView message,
                     void *first, void *second) {
    (void)device;
    (void)type;
    (void)first;
    (void)second;
    log_message(TENON_LOG_ERROR, "WebGPU: %.*s", STRING_VIEW_ARGUMENTS(message));
}

static bool awaits_callbacks(const Gpu *gpu) {
    return gpu->holders > 1;
}

static void await_callbacks(Gpu *gpu) {
    while (awaits_callbacks(gpu)) {
        native_pump(gpu);
        sleep_us(awaits_callbacks(gpu) ? CLOSING_SLEEP_US : 0);
    }
}

#define DXC_NAME "dxcompiler.dll"

static void request_adapter_of(Gpu *gpu, const GpuOptions *options, WGPUInstanceBackend backend) {
    WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
                                 .backends = backend,
                                 .dx12ShaderCompiler = WGPUDx12Compiler_Dxc,
                                 .dxcPath = string_view(DXC_NAME),
                                 .flags = WGPUInstanceFlag_DiscardHalLabels};
    WGPUInstanceDescriptor descriptor = {
        .nextInChain = gpu->api.DeviceCreateShaderModuleTrusted ? &extras.chain : NULL};
    gpu->handles.instance = gpu->api.CreateInstance(&descriptor);
    if (gpu->handles.instance) {
        WGPURequestAdapterOptions wanted = {
            .powerPreference = options->saves_power ? WGPUPowerPreference_LowPower
                                                    : WGPUPowerPreference_HighPerformance};
        gpu->holders++;
        gpu->api.InstanceRequestAdapter(
            gpu->handles.instance, &wanted,
            (WGPURequestAdapterCallbackInfo){.mode = WGPUCallbackMode_AllowProcessEvents,
                                             .callback = on_adapter,
                                             .userdata1 = gpu});
        await_callbacks(gpu);
    }
    if (gpu->handles.instance && !gpu->handles.adapter) {
        gpu->api.InstanceRelease(gpu->handles.instance);
        gpu->handles.instance = NULL;
    }
}

#ifdef _WIN32
#define ADAPTER_CURE "install a Vulkan driver, or for Direct3D 12 put " DXC_NAME " beside Tenon"

// Direct3D 12 is the second choice, and only with DXC: FXC is far too slow for our matmuls.
static void find_adapter(Gpu *gpu, const GpuOptions *options) {
    request_adapter_of(gpu, options, WGPUInstanceBackend_Vulkan);
    if (!gpu->handles.adapter && (library_open_beside(DXC_NAME) || library_open(DXC_NAME))) {
        request_adapter_of(gpu, options, WGPUInstanceBackend_DX12);
    }
}
#else
#define ADAPTER_CURE "install a Vulkan, Metal or Direct3D 12 driver"

// OpenGL is left out: it is slow to start, and prints when there is no display.
static void find_adapter(Gpu *gpu, const GpuOptions *options) {
    request_adapter_of(gpu, options, WGPUInstanceBackend_Primary);
}
#endif

static Status request_adapter(Gpu *gpu, const GpuOptions *options) {
    find_adapter(gpu, options);
    return gpu->handles.adapter
               ? TENON_OK
               : fail(TENON_ERROR_UNAVAILABLE, "no GPU adapter was found (" ADAPTER_CURE ")");
}

static WGPULimits wanted_limits(const Gpu *gpu) {
    tenon_webgpu_wishes wishes = gpu_wishes();
    WGPULimits limits = WGPU_LIMITS_INIT;
    WGPULimits most = WGPU_LIMITS_INIT;
    if (!gpu->is_plain &&
        gpu->api.AdapterGetLimits(gpu->handles.adapter, &most) == WGPUStatus_Success) {
#define ASK(limit, wish) limits.limit = most.limit < wishes.wish ? most.limit : wishes.wish
        ASK(maxStorageBuffersPerShaderStage, max_storage_buffers_per_shader_stage);
        ASK(maxComputeWorkgroupStorageSize, max_compute_workgroup_storage_size);
        ASK(maxStorageBufferBindingSize, max_storage_buffer_binding_size);
        ASK(maxBufferSize, max_buffer_size);
#undef ASK
    }
    return limits;
}

static bool may_read_in_place(const Gpu *gpu) {
    WGPUAdapterInfo adapter = {.adapterType = WGPUAdapterType_Unknown};
    if (gpu->is_plain || !gpu->api.DeviceCreateShaderModuleTrusted || !can_copy_uncached() ||
        gpu->api.AdapterGetInfo(gpu->handles.adapter, &adapter) != WGPUStatus_Success) {
        return false;
    }
    bool is_vulkan = adapter.backendType == WGPUBackendType_Vulkan;
    gpu->api.AdapterInfoFreeMembers(adapter);
    return is_vulkan &&
           gpu->api.AdapterHasFeature(gpu->handles.adapter,
                                      (WGPUFeatureName)WGPUNativeFeature_MappablePrimaryBuffers);
}

static Status request_device(Gpu *gpu) {
    WGPUFeatureName wanted[COUNT_OF(features) + 1];
    WGPULimits limits = wanted_limits(gpu);
    WGPUDeviceDescriptor descriptor = {
        .label = string_view("tenon"),
        .requiredFeatures = wanted,
        .requiredLimits = &limits,
        .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_lost},
        .uncapturedErrorCallbackInfo.callback = on_error};
    for (int index = 0; index < COUNT_OF(features) && !gpu->is_plain; index++) {
        if (gpu->api.AdapterHasFeature(gpu->handles.adapter, (WGPUFeatureName)features[index])) {
            wanted[descriptor.requiredFeatureCount++] = (WGPUFeatureName)features[index];
        }
    }
    gpu->reads_in_place = may_read_in_place(gpu);
    if (gpu->reads_in_place) {
        wanted[descriptor.requiredFeatureCount++] =
            (WGPUFeatureName)WGPUNativeFeature_MappablePrimaryBuffers;
    }
    gpu->holders++;
    gpu->api.AdapterRequestDevice(
        gpu->handles.adapter, &descriptor,
        (WGPURequestDeviceCallbackInfo){
            .mode = WGPUCallbackMode_AllowProcessEvents, .callback = on_device, .userdata1 = gpu});
    await_callbacks(gpu);
    if (!gpu->handles.device) {
        return TENON_ERROR_UNAVAILABLE;
    }
    gpu->handles.queue = gpu->api.DeviceGetQueue(gpu->handles.device);
    return TENON_OK;
}

static Status open_own(Gpu *gpu, const GpuOptions *options) {
    TRY(api_load_library(options->library, &gpu->handles));
    TRY(api_fill(&gpu->api, &gpu->handles));
    TRY(request_adapter(gpu, options));
    return request_device(gpu);
}

// ---- Either kind

static Status take_up(Gpu *gpu, const tenon_webgpu_device *host) {
    TRY(api_fill(&gpu->api, host));
    gpu->handles = *host;
    gpu->info.is_imported = true;
    gpu->api.InstanceAddRef(host->instance);
    gpu->api.AdapterAddRef(host->adapter);
    gpu->api.DeviceAddRef(host->device);
    gpu->api.QueueAddRef(host->queue);
    return TENON_OK;
}

static Status describe(Gpu *gpu) {
    const Api *api = &gpu->api;
    GpuInfo *info = &gpu->info;
    WGPUDevice device = gpu->handles.device;
    WGPULimits limits = WGPU_LIMITS_INIT;
    WGPUAdapterInfo adapter = {.adapterType = WGPUAdapterType_Unknown};
    if (api->DeviceGetLimits(device, &limits) != WGPUStatus_Success ||
        api->AdapterGetInfo(gpu->handles.adapter, &adapter) != WGPUStatus_Success) {
        return fail(TENON_ERROR_UNAVAILABLE, "its device does not say what it can do");
    }
    snprintf(info->name, sizeof info->name, "%.*s", STRING_VIEW_ARGUMENTS(adapter.device));
    info->implementation = is_wgpu_native(gpu) ? "wgpu-native" : "webgpu.h";
    info->is_software = adapter.adapterType == WGPUAdapterType_CPU;
    info->is_discrete = adapter.adapterType == WGPUAdapterType_DiscreteGPU;
    api->AdapterInfoFreeMembers(adapter);
    if (limits.maxStorageBuffersPerShaderStage < DEFAULT_STORAGE_BUFFERS ||
        limits.maxComputeWorkgroupStorageSize < DEFAULT_SHARED_BYTES ||
        limits.maxComputeInvocationsPerWorkgroup < DEFAULT_THREADS ||
        limits.maxComputeWorkgroupSizeX < DEFAULT_THREADS ||
        limits.maxComputeWorkgroupsPerDimension < DEFAULT_GROUPS) {
        return fail(TENON_ERROR_UNAVAILABLE, "the compute limits of %s are below WebGPU's defaults",
                    info->name);
    }
    tenon_webgpu_wishes wishes = gpu_wishes();
    info->storage_buffers = (uint32_t)min_i64(limits.maxStorageBuffersPerShaderStage,
                                              wishes.max_storage_buffers_per_shader_stage);
    info->shared_bytes = (uint32_t)min_i64(limits.maxComputeWorkgroupStorageSize,
                                           wishes.max_compute_workgroup_storage_size);
    info->storage_alignment = limits.minStorageBufferOffsetAlignment;
    info->buffer_bytes = wishes.max_buffer_size;
    info->buffer_bytes =
        limits.maxBufferSize < info->buffer_bytes ? limits.maxBufferSize : info->buffer_bytes;
    info->buffer_bytes = limits.maxStorageBufferBindingSize < info->buffer_bytes
                             ? limits.maxStorageBufferBindingSize
                             : info->buffer_bytes;
    info->has_timestamps = api->DeviceHasFeature(device, WGPUFeatureName_TimestampQuery);
    info->tick_ns =
        api->QueueGetTimestampPeriod ? api->QueueGetTimestampPeriod(gpu->handles.queue) : 1;
    if (api->DeviceGetLostFuture && api->InstanceWaitAny) {
        gpu->loss = api->DeviceGetLostFuture(device);
    }
    gpu->stamps_inside_passes =
        api->ComputePassEncoderWriteTimestamp &&
        api->DeviceHasFeature(device,
                              (WGPUFeatureName)WGPUNativeFeature_TimestampQueryInsidePasses);
    return TENON_OK;
}

// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)

Status native_open(const tenon_webgpu_device *host, const GpuOptions *options, Gpu **gpu) {
    if (host && !(host->instance && host->adapter && host->device && host->queue && host->lookup)) {
        return fail(TENON_ERROR_ARGUMENT,
                    "importing a device needs its instance, adapter, device, queue and lookup");
    }
    Gpu *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->layer = &native_layer;
    made->holders = 1;
    made->is_plain = options->is_plain;
    made->is_lost = options->is_lost;
    mutex_init(&made->scopes);
    Status status = host ? take_up(made, host) : open_own(made, options);
    if (status == TENON_OK) {
        status = describe(made);
    }
    if (status == TENON_OK) {
        GpuBuffer *probe = NULL; // an invalid one must not pass for a lost device
        status = native_buffer_create(made, "tenon probe", GPU_COPY_TO, sizeof(uint32_t), &probe);
        made->probe = probe;
    }
    if (status != TENON_OK) {
        native_close(made);
        return status;
    }
    native_find_capabilities(made, options->capabilities);
    gpu_pin_driver();
    *gpu = made;
    return TENON_OK;
}

// Waits for our callbacks, and says whether they came. A destroyed device still finishes its work,
// but wgpu-native never calls back from one that its driver has lost.
static bool settle(Gpu *gpu) {
    do {
        native_pump(gpu);
        look_for_loss(gpu);
        sleep_us(awaits_callbacks(gpu) ? CLOSING_SLEEP_US : 0);
    } while (awaits_callbacks(gpu) && !*gpu->is_lost);
    GpuSignal *fence = NULL;
    if (*gpu->is_lost && native_fence(gpu, &fence) == TENON_OK) {
        native_signal_release(fence);
    }
    for (uint64_t start = clock_ns();
         awaits_callbacks(gpu) && clock_ns() - start < LOST_PATIENCE_NS;) {
        native_pump(gpu);
        sleep_us(awaits_callbacks(gpu) ? CLOSING_SLEEP_US : 0);
    }
    return !awaits_callbacks(gpu);
}

void native_let_go(Gpu *gpu) {
    if (--gpu->holders == 0) {
        mutex_destroy(&gpu->scopes);
        memory_free(gpu);
    }
}

void native_close(Gpu *gpu) {
    const tenon_webgpu_device *handles = &gpu->handles;
    // wgpu-native aborts in the last release of a device that its driver has lost, so that stays.
    bool can_release = handles->device && settle(gpu);
    native_buffer_release(gpu, gpu->probe);
    if (can_release) {
        native_pump(gpu); // the implementation frees released objects only when it is polled
        gpu->api.QueueRelease(handles->queue);
        gpu->api.DeviceRelease(handles->device);
    }
    if (handles->adapter) {
        gpu->api.AdapterRelease(handles->adapter);
    }
    if (handles->instance) {
        gpu->api.InstanceRelease(handles->instance);
    }
    native_let_go(gpu);
}

const GpuInfo *native_info(const Gpu *gpu) {
    return &gpu->info;
}

tenon_webgpu_device native_handles(const Gpu *gpu) {
    return gpu->handles;
}

#define X(name) .name = native_##name,
const Layer native_layer = {LAYER_FUNCTIONS(X)};
#undef X
