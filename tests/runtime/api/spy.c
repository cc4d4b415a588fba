// Passes Tenon's calls on to wgpu-native and to the C library, counting them on the way.
#include "spy.h"

enum { MOST_HELD_FENCES = 16, FAR_BINDING = 1 << 30, HEADER_BYTES = 64 };

Spy spy;

static bool counts_down(atomic_int *countdown) {
    return *countdown > 0 && atomic_fetch_sub(countdown, 1) == 1;
}

// ---- Objects

// clang-format off
#define SHARED_KINDS(X) X(Instance) X(Adapter) X(Device) X(Queue) X(Buffer) X(Texture)

// The parent, the verb, the kind, the stem of the descriptor's name, and how to spoil the call.
#define CREATORS(X) \
    X(Device, CreateBindGroup, BindGroup, BindGroup, copy.entryCount = 0) \
    X(Device, CreateBindGroupLayout, BindGroupLayout, BindGroupLayout, \
      (copy.entries = &FAR_ENTRY, copy.entryCount = 1)) \
    X(Device, CreatePipelineLayout, PipelineLayout, PipelineLayout, copy.bindGroupLayoutCount = 0) \
    X(Device, CreateShaderModule, ShaderModule, ShaderModule, copy.nextInChain = &garbage.chain) \
    X(Device, CreateComputePipeline, ComputePipeline, ComputePipeline, \
      copy.compute.entryPoint = garbage.code) \
    X(Device, CreateRenderPipeline, RenderPipeline, RenderPipeline, \
      copy.vertex.entryPoint = garbage.code) \
    X(Device, CreateQuerySet, QuerySet, QuerySet, copy.count = FAR_BINDING) \
    X(Texture, CreateView, TextureView, TextureView, copy.baseMipLevel = FAR_BINDING) \
    X(CommandEncoder, Finish, CommandBuffer, CommandBuffer, \
      wgpuCommandEncoderPopDebugGroup(handle)) \
    X(CommandEncoder, BeginComputePass, ComputePassEncoder, ComputePass, \
      wgpuCommandEncoderPopDebugGroup(handle)) \
    X(CommandEncoder, BeginRenderPass, RenderPassEncoder, RenderPass, \
      wgpuCommandEncoderPopDebugGroup(handle))

#define OTHER_CALLS(X) \
    X(DeviceCreateBuffer) X(DeviceCreateCommandEncoder) X(DeviceCreateShaderModuleTrusted) \
    X(DevicePushErrorScope) X(DevicePopErrorScope) X(InstanceProcessEvents) X(QueueSubmit) \
    X(QueueOnSubmittedWorkDone) X(ComputePassEncoderDispatchWorkgroups) \
    X(ComputePassEncoderWriteTimestamp) X(CommandEncoderCopyBufferToBuffer) X(QueueWriteBuffer) \
    X(BufferMapAsync)
// clang-format on

static const WGPUBindGroupLayoutEntry FAR_ENTRY = {.binding = FAR_BINDING,
                                                   .buffer.type = WGPUBufferBindingType_Uniform};
static WGPUShaderSourceWGSL garbage = {{.sType = WGPUSType_ShaderSourceWGSL}, {"?", 1}};

static bool is_spoiled(void) {
    return counts_down(&spy.failing_call);
}

static void note_creation(Kind kind, WGPUStringView label) {
    spy.created[kind]++;
    spy.held[kind]++;
    spy.unlabelled += !label.data || strncmp(label.data, "tenon", strlen("tenon")) != 0;
}

#define X(parent, verb, kind, stem, spoil)                                                         \
    static WGPU##kind spied##parent##verb(WGPU##parent handle,                                     \
                                          const WGPU##stem##Descriptor *descriptor) {              \
        note_creation(KIND_##kind, descriptor->label);                                             \
        WGPU##stem##Descriptor copy = *descriptor;                                                 \
        if (is_spoiled()) {                                                                        \
            spoil;                                                                                 \
        }                                                                                          \
        return wgpu##parent##verb(handle, &copy);                                                  \
    }
CREATORS(X)
#undef X

#define X(kind)                                                                                    \
    static void spied##kind##AddRef(WGPU##kind handle) {                                           \
        spy.held[KIND_##kind]++;                                                                   \
        wgpu##kind##AddRef(handle);                                                                \
    }
SHARED_KINDS(X)
#undef X

#define X(kind)                                                                                    \
    static void spied##kind##Release(WGPU##kind handle) {                                          \
        spy.held[KIND_##kind]--;                                                                   \
        wgpu##kind##Release(handle);                                                               \
    }
SPIED_KINDS(X)
#undef X

static void take_step(void) {
    if (counts_down(&spy.losing_step)) {
        wgpuDeviceDestroy(spy.device);
    }
}

static WGPUBuffer spiedDeviceCreateBuffer(WGPUDevice device, const WGPUBufferDescriptor *wanted) {
    WGPUBufferDescriptor descriptor = *wanted;
    descriptor.size =
        counts_down(&spy.failing_buffer) || is_spoiled() ? UINT64_C(1) << 60 : descriptor.size;
    WGPUBuffer buffer = wgpuDeviceCreateBuffer(device, &descriptor);
    if (buffer) { // Dawn gives none when it has no memory to map
        note_creation(KIND_Buffer, descriptor.label);
    }
    return buffer;
}

static WGPUCommandEncoder
spiedDeviceCreateCommandEncoder(WGPUDevice device, const WGPUCommandEncoderDescriptor *descriptor) {
    take_step();
    note_creation(KIND_CommandEncoder, descriptor->label);
    return wgpuDeviceCreateCommandEncoder(device, descriptor);
}

static WGPUShaderModule
spiedDeviceCreateShaderModuleTrusted(WGPUDevice device,
                                     const WGPUShaderModuleDescriptor *descriptor,
                                     WGPUShaderRuntimeChecks checks) {
    note_creation(KIND_ShaderModule, descriptor->label);
    WGPUShaderModuleDescriptor copy = *descriptor;
    copy.nextInChain = is_spoiled() ? &garbage.chain : copy.nextInChain;
    return wgpuDeviceCreateShaderModuleTrusted(device, &copy, checks);
}

// ---- Commands

static void spiedDevicePushErrorScope(WGPUDevice device, WGPUErrorFilter filter) {
    if (filter == WGPUErrorFilter_Validation) {
        take_step();
    }
    spy.open_scopes++;
    wgpuDevicePushErrorScope(device, filter);
}

static WGPUFuture spiedDevicePopErrorScope(WGPUDevice device, WGPUPopErrorScopeCallbackInfo info) {
    spy.open_scopes--;
    return wgpuDevicePopErrorScope(device, info);
}

static void spiedInstanceProcessEvents(WGPUInstance instance) {
    take_step();
    spy.pumps++;
    wgpuInstanceProcessEvents(instance);
}

static void spiedQueueSubmit(WGPUQueue queue, size_t count, const WGPUCommandBuffer *commands) {
    spy.submits++;
    wgpuQueueSubmit(queue, count, commands);
}

static struct {
    WGPUQueue queue;
    WGPUQueueWorkDoneCallbackInfo info;
} held_fences[MOST_HELD_FENCES];
static int held_fence_count;

static WGPUFuture spiedQueueOnSubmittedWorkDone(WGPUQueue queue,
                                                WGPUQueueWorkDoneCallbackInfo info) {
    if (is_spoiled()) {
        info.callback(WGPUQueueWorkDoneStatus_Error, garbage.code, info.userdata1, info.userdata2);
        return (WGPUFuture){0};
    }
    if (!spy.holds_fences || held_fence_count == MOST_HELD_FENCES) {
        return wgpuQueueOnSubmittedWorkDone(queue, info);
    }
    held_fences[held_fence_count].queue = queue;
    held_fences[held_fence_count++].info = info;
    return (WGPUFuture){0};
}

void spy_finish_work(void) {
    spy.holds_fences = false;
    while (held_fence_count > 0) {
        held_fence_count--;
        wgpuQueueOnSubmittedWorkDone(held_fences[held_fence_count].queue,
                                     held_fences[held_fence_count].info);
    }
}

static void spiedComputePassEncoderDispatchWorkgroups(WGPUComputePassEncoder pass, uint32_t x,
                                                      uint32_t y, uint32_t z) {
    wgpuComputePassEncoderDispatchWorkgroups(
        pass, counts_down(&spy.failing_dispatch) || is_spoiled() ? FAR_BINDING : x, y, z);
}

static void spiedComputePassEncoderWriteTimestamp(WGPUComputePassEncoder pass, WGPUQuerySet queries,
                                                  uint32_t index) {
    spy.stamps_inside_passes++;
    wgpuComputePassEncoderWriteTimestamp(pass, queries, index);
}

static void spiedCommandEncoderCopyBufferToBuffer(WGPUCommandEncoder encoder, WGPUBuffer source,
                                                  uint64_t from, WGPUBuffer destination,
                                                  uint64_t to, uint64_t size) {
    wgpuCommandEncoderCopyBufferToBuffer(encoder, source, is_spoiled() ? FAR_BINDING : from,
                                         destination, to, size);
}

static void spiedQueueWriteBuffer(WGPUQueue queue, WGPUBuffer buffer, uint64_t offset,
                                  const void *data, size_t size) {
    bool can_succeed = size > 0 && offset % sizeof(uint32_t) == 0;
    wgpuQueueWriteBuffer(queue, buffer, can_succeed && is_spoiled() ? FAR_BINDING : offset, data,
                         size);
}

static WGPUFuture spiedBufferMapAsync(WGPUBuffer buffer, WGPUMapMode mode, size_t offset,
                                      size_t size, WGPUBufferMapCallbackInfo info) {
    return wgpuBufferMapAsync(buffer, mode, is_spoiled() ? FAR_BINDING : offset, size, info);
}

// ---- The table

#define ENTRY(name) {"wgpu" #name, (tenon_webgpu_function)spied##name},
#define CREATOR_ENTRY(parent, verb, kind, stem, spoil) ENTRY(parent##verb)
#define ADD_ENTRY(kind) ENTRY(kind##AddRef)
#define RELEASE_ENTRY(kind) ENTRY(kind##Release)

static const struct {
    const char *name;
    tenon_webgpu_function function;
} table[] = {OTHER_CALLS(ENTRY) CREATORS(CREATOR_ENTRY) SHARED_KINDS(ADD_ENTRY)
                 SPIED_KINDS(RELEASE_ENTRY)};

static bool is_withheld(const char *name) {
    // These would let Tenon destroy the host's device or block on it.
    static const char never[] = "wgpuDeviceDestroy wgpuDevicePoll wgpuInstanceWaitAny";
    static const char extras[] = "wgpuGetVersion wgpuComputePassEncoderWriteTimestamp "
                                 "wgpuQueueGetTimestampPeriod";
    return strstr(never, name) || (spy.missing && strcmp(name, spy.missing) == 0) ||
           (spy.is_standard && (strstr(extras, name) || strstr(name, "Trusted")));
}

tenon_webgpu_function spy_lookup(void *unused, const char *name) {
    if (is_withheld(name) || !host_lookup(unused, name)) {
        return NULL;
    }
    for (size_t index = 0; index < sizeof table / sizeof *table; index++) {
        if (strcmp(table[index].name, name) == 0) {
            return table[index].function;
        }
    }
    return host_lookup(unused, name);
}

const char *spy_kind_name(Kind kind) {
#define X(kind) #kind,
    static const char *const names[] = {SPIED_KINDS(X)};
#undef X
    return names[kind];
}

int spy_lasting_objects(void) {
    return spy.created[KIND_Buffer] + spy.created[KIND_BindGroup] +
           spy.created[KIND_ComputePipeline] + spy.created[KIND_RenderPipeline];
}

size_t objects_alive(WGPUInstance instance) {
    if (!host_lookup(NULL, "wgpuGenerateReport")) {
        return 0;
    }
    WGPUGlobalReport report;
    WGPURegistryReport kinds[sizeof report.hub / sizeof(WGPURegistryReport)];
    wgpuGenerateReport(instance, &report);
    memcpy(kinds, &report.hub, sizeof kinds);
    size_t count = 0;
    for (size_t index = 0; index < sizeof kinds / sizeof *kinds; index++) {
        count += kinds[index].numKeptFromUser;
    }
    return count - (spy.expects_refusals ? report.hub.commandBuffers.numKeptFromUser : 0);
}

// ---- Host memory. A header before each block holds its size.

#ifdef _WIN32
#define aligned_alloc(alignment, bytes) _aligned_malloc(bytes, alignment)
#define aligned_free _aligned_free
#else
#define aligned_free free
#endif

static void *allocate(void *unused, size_t bytes, size_t alignment) {
    (void)unused;
    size_t whole = (bytes / HEADER_BYTES + 2) * HEADER_BYTES;
    if (spy.on_allocation) {
        spy.on_allocation(spy.user);
    }
    if (alignment > HEADER_BYTES || counts_down(&spy.failing_allocation)) {
        return NULL;
    }
    size_t *header = aligned_alloc(HEADER_BYTES, whole);
    if (!header) {
        return NULL;
    }
    *header = bytes;
    spy.heap_bytes += bytes;
    return (char *)header + HEADER_BYTES;
}

static void release(void *unused, void *memory) {
    (void)unused;
    size_t *header = (size_t *)((char *)memory - HEADER_BYTES);
    spy.heap_bytes -= *header;
    aligned_free(header);
}

const tenon_allocator SPY_ALLOCATOR = {sizeof(tenon_allocator), allocate, release, NULL};
