// What the files that implement the device layer over webgpu.h share.
#ifndef TENON_PROVIDERS_WEBGPU_NATIVE_H
#define TENON_PROVIDERS_WEBGPU_NATIVE_H

#include <stdatomic.h>
#include <wgpu.h>

#include "base/platform.h"
#include "providers/webgpu/gpu.h"

// clang-format off
#define STANDARD_FUNCTIONS(X) \
    X(AdapterAddRef) X(AdapterGetInfo) X(AdapterGetLimits) X(AdapterHasFeature) \
    X(AdapterInfoFreeMembers) X(AdapterRelease) X(AdapterRequestDevice) \
    X(BindGroupLayoutRelease) X(BindGroupRelease) \
    X(BufferAddRef) X(BufferGetConstMappedRange) X(BufferGetMappedRange) X(BufferGetSize) \
    X(BufferGetUsage) X(BufferMapAsync) X(BufferRelease) X(BufferUnmap) \
    X(CommandBufferRelease) X(CommandEncoderBeginComputePass) X(CommandEncoderBeginRenderPass) \
    X(CommandEncoderCopyBufferToBuffer) X(CommandEncoderCopyBufferToTexture) \
    X(CommandEncoderFinish) X(CommandEncoderRelease) X(CommandEncoderResolveQuerySet) \
    X(ComputePassEncoderDispatchWorkgroups) X(ComputePassEncoderEnd) X(ComputePassEncoderRelease) \
    X(ComputePassEncoderSetBindGroup) X(ComputePassEncoderSetPipeline) X(ComputePipelineRelease) \
    X(CreateInstance) \
    X(DeviceAddRef) X(DeviceCreateBindGroup) X(DeviceCreateBindGroupLayout) X(DeviceCreateBuffer) \
    X(DeviceCreateCommandEncoder) X(DeviceCreateComputePipeline) X(DeviceCreatePipelineLayout) \
    X(DeviceCreateQuerySet) X(DeviceCreateRenderPipeline) X(DeviceCreateShaderModule) \
    X(DeviceGetLimits) X(DeviceGetQueue) X(DeviceHasFeature) X(DevicePopErrorScope) \
    X(DevicePushErrorScope) X(DeviceRelease) \
    X(InstanceAddRef) X(InstanceProcessEvents) X(InstanceRelease) X(InstanceRequestAdapter) \
    X(PipelineLayoutRelease) X(QuerySetRelease) \
    X(QueueAddRef) X(QueueOnSubmittedWorkDone) X(QueueRelease) X(QueueSubmit) X(QueueWriteBuffer) \
    X(RenderPassEncoderDraw) X(RenderPassEncoderEnd) X(RenderPassEncoderRelease) \
    X(RenderPassEncoderSetBindGroup) X(RenderPassEncoderSetPipeline) \
    X(RenderPassEncoderSetScissorRect) X(RenderPipelineRelease) X(ShaderModuleRelease) \
    X(TextureAddRef) X(TextureCreateView) X(TextureGetDepthOrArrayLayers) X(TextureGetDimension) \
    X(TextureGetFormat) X(TextureGetHeight) X(TextureGetMipLevelCount) X(TextureGetSampleCount) \
    X(TextureGetUsage) X(TextureGetWidth) X(TextureRelease) X(TextureViewRelease)

// wgpu-native's own, which are null for any other implementation or version.
#define EXTRA_FUNCTIONS(X) \
    X(ComputePassEncoderWriteTimestamp) X(DeviceCreateShaderModuleTrusted) X(QueueGetTimestampPeriod)
// clang-format on

typedef struct Api {
#define X(name) __typeof__(wgpu##name) *(name);
    STANDARD_FUNCTIONS(X)
    EXTRA_FUNCTIONS(X)
#undef X
} Api;

struct Gpu {
    Api api;
    tenon_webgpu_device handles;
    GpuInfo info;
    bool is_plain;
    bool stamps_inside_passes;
    bool reads_in_place; // small results come back through the memory that uploads use
    _Atomic bool *is_lost;
    atomic_int awaited; // callbacks that have yet to come
    Mutex scopes;
    GpuBuffer *probe;
};

struct GpuTexture {
    WGPUTexture texture;
    WGPUTextureView view; // NULL if it is only copied to
    uint32_t level;
    uint32_t layer;
};

struct GpuPipeline {
    WGPUComputePipeline compute;
    WGPURenderPipeline render;
    WGPUBindGroupLayout layout;
};

static inline WGPUStringView string_view(const char *text) {
    return (WGPUStringView){text, WGPU_STRLEN};
}

// For printf's "%.*s".
#define STRING_VIEW_ARGUMENTS(view)                                                                \
    ((view).length > INT32_MAX ? INT32_MAX : (int)(view).length), ((view).data ? (view).data : "")

// ---- Functions (api.c)

// Finds and loads wgpu-native, and sets the handles' `lookup`.
Status api_load_library(const char *path, tenon_webgpu_device *handles);
Status api_fill(Api *api, const tenon_webgpu_device *handles);

// ---- Errors (scope.c). Every call that can fail lies in a scope, or the host would hear of it.

// wgpu-native keeps one stack of scopes for all threads, so a scope excludes our other threads.
void scope_open(Gpu *gpu);

// Fails with `status` and "ACTION: CAUSE" if anything in the scope did, or for a lost device.
Status scope_close(Gpu *gpu, Status status, const char *action);

WGPUTextureFormat native_format(GpuFormat format);

#endif
