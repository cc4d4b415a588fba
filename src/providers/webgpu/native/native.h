// What the files that implement the device layer over webgpu.h share.
#ifndef TENON_PROVIDERS_WEBGPU_NATIVE_H
#define TENON_PROVIDERS_WEBGPU_NATIVE_H

#include <stdatomic.h>
#include <wgpu.h>

#include "base/os/platform.h"
#include "providers/webgpu/native/layers.h"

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

// Standard ones at which wgpu-native aborts, so they are null there.
#define FUTURE_FUNCTIONS(X) \
    X(DeviceGetLostFuture) X(InstanceHasWGSLLanguageFeature) X(InstanceWaitAny)
// clang-format on

typedef struct Api {
#define X(name) __typeof__(wgpu##name) *(name);
    STANDARD_FUNCTIONS(X)
    EXTRA_FUNCTIONS(X)
    FUTURE_FUNCTIONS(X)
#undef X
} Api;

#define X(name) __typeof__(gpu_##name) native_##name;
LAYER_FUNCTIONS(X)
#undef X

struct Gpu {
    const Layer *layer;
    Api api;
    tenon_webgpu_device handles;
    GpuInfo info;
    bool is_plain;
    bool stamps_inside_passes;
    bool reads_in_place; // small results come back through the memory that uploads use
    _Atomic bool *is_lost;
    WGPUFuture loss;    // completes when the device is lost, if the implementation has futures
    atomic_int holders; // the provider, and each callback that has yet to come
    Mutex scopes;
    GpuBuffer *probe;
};

// Dawn's WGPUFeatureName for its subgroup matrices.
enum { DAWN_SUBGROUP_MATRIX = 0x00050034 };

// From the features of the device (capabilities.c).
void native_find_capabilities(const Gpu *gpu, Capabilities *capabilities);

// Frees the struct with its last holder.
void native_let_go(Gpu *gpu);

struct GpuTexture {
    WGPUTexture texture;
    WGPUTextureView view; // NULL if it is only copied to
    uint32_t level;
    uint32_t layer;
    WGPUTextureAspect aspect;
};

struct GpuPipeline {
    WGPUComputePipeline compute;
    WGPURenderPipeline render;
    WGPUBindGroupLayout layout;
};

static inline WGPUStringView string_view(const char *text) {
    return (WGPUStringView){text, WGPU_STRLEN};
}

static inline bool is_wgpu_native(const Gpu *gpu) {
    return gpu->api.QueueGetTimestampPeriod != NULL;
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

// For a call that is meant to be refused. Gives the message, which is empty if there was no error.
void scope_close_refused(Gpu *gpu, char message[ERROR_CAPACITY]);

// Sets `is_lost` if the device is lost, and leaves this thread's message alone.
void look_for_loss(Gpu *gpu);

// Fails if the device is known to be lost. It costs far less than a probe.
Status check_not_lost(Gpu *gpu);

// ---- Textures (textures.c)

WGPUTextureFormat native_format(GpuFormat format);
Status texture_check(Gpu *gpu, const GpuTexture *texture); // fails if it has been destroyed

#endif
