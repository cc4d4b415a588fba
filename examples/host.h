// What an application that uses WebGPU has already, before it meets Tenon: a device, and ways to
// make textures, submit commands and read results back. It is written for wgpu-native.
#ifndef TENON_EXAMPLES_HOST_H
#define TENON_EXAMPLES_HOST_H

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wgpu.h>
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include "tenon/webgpu.h"

enum { HOST_MOST_FEATURES = 16, HOST_ROW_ALIGNMENT = 256 };

typedef struct Host {
    WGPUInstance instance;
    WGPUAdapter adapter;
    WGPUDevice device;
    WGPUQueue queue;
    atomic_int errors; // that the device's callbacks have heard of
    atomic_int losses;
} Host;

static inline WGPUStringView host_string(const char *text) {
    return (WGPUStringView){text, WGPU_STRLEN};
}

// ---- The device

static inline void host_on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter,
                                   WGPUStringView message, void *host, void *unused) {
    (void)message, (void)unused;
    ((Host *)host)->adapter = status == WGPURequestAdapterStatus_Success ? adapter : NULL;
}

static inline void host_on_device(WGPURequestDeviceStatus status, WGPUDevice device,
                                  WGPUStringView message, void *host, void *unused) {
    (void)message, (void)unused;
    ((Host *)host)->device = status == WGPURequestDeviceStatus_Success ? device : NULL;
}

static inline void host_on_error(const WGPUDevice *device, WGPUErrorType type,
                                 WGPUStringView message, void *host, void *unused) {
    (void)device, (void)type, (void)unused;
    fprintf(stderr, "WebGPU: %.*s\n", (int)message.length, message.data);
    ((Host *)host)->errors++;
}

static inline void host_on_lost(const WGPUDevice *device, WGPUDeviceLostReason reason,
                                WGPUStringView message, void *host, void *unused) {
    (void)device, (void)reason, (void)message, (void)unused;
    ((Host *)host)->losses++;
}

static inline uint64_t host_least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline WGPULimits host_limits(const Host *host, const tenon_webgpu_wishes *wishes) {
    WGPULimits limits = WGPU_LIMITS_INIT;
    WGPULimits most = WGPU_LIMITS_INIT;
    if (wishes && wgpuAdapterGetLimits(host->adapter, &most) == WGPUStatus_Success) {
        limits.maxStorageBuffersPerShaderStage = (uint32_t)host_least(
            most.maxStorageBuffersPerShaderStage, wishes->max_storage_buffers_per_shader_stage);
        limits.maxComputeWorkgroupStorageSize = (uint32_t)host_least(
            most.maxComputeWorkgroupStorageSize, wishes->max_compute_workgroup_storage_size);
        limits.maxStorageBufferBindingSize =
            host_least(most.maxStorageBufferBindingSize, wishes->max_storage_buffer_binding_size);
        limits.maxBufferSize = host_least(most.maxBufferSize, wishes->max_buffer_size);
    }
    return limits;
}

// Grants as much of `wishes` as the adapter can. NULL gives no features and the default limits.
static inline bool host_open(Host *host, const tenon_webgpu_wishes *wishes) {
    // On Windows, Vulkan gives Tenon's kernels more than Direct3D 12 does; see docs/c.md.
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): wgpu.h extends the enum.
    WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
                                 .backends =
                                     WGPUInstanceBackend_Vulkan | WGPUInstanceBackend_Metal};
    *host =
        (Host){.instance = wgpuCreateInstance(&(WGPUInstanceDescriptor){&extras.chain, 0, 0, 0})};
    wgpuInstanceRequestAdapter(
        host->instance,
        &(WGPURequestAdapterOptions){.powerPreference = WGPUPowerPreference_HighPerformance},
        (WGPURequestAdapterCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous, host_on_adapter,
                                         host, NULL});
    if (!host->adapter) {
        return false;
    }
    WGPUFeatureName features[HOST_MOST_FEATURES];
    WGPULimits limits = host_limits(host, wishes);
    WGPUDeviceDescriptor descriptor = {
        .requiredFeatures = features,
        .requiredLimits = &limits,
        .deviceLostCallbackInfo = {NULL, WGPUCallbackMode_AllowSpontaneous, host_on_lost, host,
                                   NULL},
        .uncapturedErrorCallbackInfo = {NULL, host_on_error, host, NULL}};
    // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): as above.
    for (size_t at = 0; wishes && at < wishes->feature_count && at < HOST_MOST_FEATURES; at++) {
        if (wgpuAdapterHasFeature(host->adapter, (WGPUFeatureName)wishes->features[at])) {
            features[descriptor.requiredFeatureCount++] = (WGPUFeatureName)wishes->features[at];
        }
    }
    // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
    wgpuAdapterRequestDevice(host->adapter, &descriptor,
                             (WGPURequestDeviceCallbackInfo){NULL,
                                                             WGPUCallbackMode_AllowSpontaneous,
                                                             host_on_device, host, NULL});
    host->queue = host->device ? wgpuDeviceGetQueue(host->device) : NULL;
    return host->device != NULL;
}

static inline void host_close(const Host *host) {
    wgpuQueueRelease(host->queue);
    wgpuDeviceRelease(host->device);
    wgpuAdapterRelease(host->adapter);
    wgpuInstanceRelease(host->instance);
}

// wgpu-native does not implement wgpuGetProcAddress, so its functions are found as symbols.
static inline tenon_webgpu_function host_lookup(void *unused, const char *name) {
    (void)unused;
#ifdef _WIN32
    return (tenon_webgpu_function)GetProcAddress(GetModuleHandleW(L"wgpu_native.dll"), name);
#else
    void *program = dlopen(NULL, RTLD_NOW);
    void *address = dlsym(program, name);
    tenon_webgpu_function function = NULL;
    memcpy((void *)&function, (void *)&address, sizeof function);
    dlclose(program);
    return function;
#endif
}

static inline tenon_webgpu_device host_handles(const Host *host) {
    return (tenon_webgpu_device){.size = sizeof(tenon_webgpu_device),
                                 .instance = host->instance,
                                 .adapter = host->adapter,
                                 .device = host->device,
                                 .queue = host->queue,
                                 .lookup = host_lookup};
}

// ---- Commands

static inline WGPUCommandEncoder host_encoder(const Host *host) {
    return wgpuDeviceCreateCommandEncoder(host->device, NULL);
}

// Finishes, submits and releases the encoder.
static inline void host_submit(const Host *host, WGPUCommandEncoder encoder) {
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(host->queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
}

static inline void host_wait(const Host *host) {
    wgpuDevicePoll(host->device, true, NULL);
}

// ---- Buffers and textures

static inline WGPUBuffer host_buffer(const Host *host, WGPUBufferUsage usage, size_t bytes) {
    return wgpuDeviceCreateBuffer(host->device,
                                  &(WGPUBufferDescriptor){.usage = usage, .size = bytes});
}

static inline WGPUTexture host_texture(const Host *host, WGPUTextureFormat format,
                                       WGPUTextureUsage usage, uint32_t width, uint32_t height) {
    return wgpuDeviceCreateTexture(host->device,
                                   &(WGPUTextureDescriptor){.usage = usage,
                                                            .dimension = WGPUTextureDimension_2D,
                                                            .size = {width, height, 1},
                                                            .format = format,
                                                            .mipLevelCount = 1,
                                                            .sampleCount = 1});
}

static inline void host_write_texture(const Host *host, WGPUTexture texture, uint32_t texel_bytes,
                                      const void *texels) {
    WGPUExtent3D size = {wgpuTextureGetWidth(texture), wgpuTextureGetHeight(texture), 1};
    WGPUTexelCopyBufferLayout rows = {0, size.width * texel_bytes, size.height};
    wgpuQueueWriteTexture(host->queue, &(WGPUTexelCopyTextureInfo){.texture = texture}, texels,
                          (size_t)rows.bytesPerRow * size.height, &rows, &size);
}

static inline void host_on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *is_done,
                                  void *unused) {
    (void)status, (void)message, (void)unused;
    *(atomic_bool *)is_done = true;
}

// Submits the commands that fill `staging`, and waits for its contents.
static inline const uint8_t *host_map(const Host *host, WGPUCommandEncoder encoder,
                                      WGPUBuffer staging) {
    atomic_bool is_done = false;
    size_t bytes = wgpuBufferGetSize(staging);
    host_submit(host, encoder);
    wgpuBufferMapAsync(staging, WGPUMapMode_Read, 0, bytes,
                       (WGPUBufferMapCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous,
                                                   host_on_mapped, (void *)&is_done, NULL});
    while (!is_done) {
        host_wait(host);
    }
    return wgpuBufferGetConstMappedRange(staging, 0, bytes);
}

static inline void host_read_buffer(const Host *host, WGPUBuffer buffer, size_t offset,
                                    void *destination, size_t bytes) {
    WGPUBuffer staging =
        host_buffer(host, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, bytes);
    WGPUCommandEncoder encoder = host_encoder(host);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, offset, staging, 0, bytes);
    memcpy(destination, host_map(host, encoder, staging), bytes);
    wgpuBufferRelease(staging);
}

static inline void host_read_texture(const Host *host, WGPUTexture texture, uint32_t texel_bytes,
                                     void *texels) {
    WGPUExtent3D size = {wgpuTextureGetWidth(texture), wgpuTextureGetHeight(texture), 1};
    size_t row = (size_t)size.width * texel_bytes;
    size_t stride = (row + HOST_ROW_ALIGNMENT - 1) / HOST_ROW_ALIGNMENT * HOST_ROW_ALIGNMENT;
    WGPUBuffer staging =
        host_buffer(host, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, stride * size.height);
    WGPUCommandEncoder encoder = host_encoder(host);
    wgpuCommandEncoderCopyTextureToBuffer(
        encoder, &(WGPUTexelCopyTextureInfo){.texture = texture},
        &(WGPUTexelCopyBufferInfo){{0, (uint32_t)stride, size.height}, staging}, &size);
    const uint8_t *rows = host_map(host, encoder, staging);
    for (size_t y = 0; y < size.height; y++) {
        memcpy((uint8_t *)texels + y * row, rows + y * stride, row);
    }
    wgpuBufferRelease(staging);
}

#endif
