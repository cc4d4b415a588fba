// Pipelines, and the bind groups and query sets that go with them.
#include "providers/webgpu/native/native.h"

static WGPUBindGroupLayout create_layout(const Gpu *gpu, GpuLayout layout) {
    WGPUBindGroupLayoutEntry entries[GPU_MAX_BINDINGS] = {0};
    for (int index = 0; index < layout.binding_count; index++) {
        entries[index].binding = (uint32_t)index;
        entries[index].visibility =
            layout.kind == GPU_DRAW_TEXTURE ? WGPUShaderStage_Fragment : WGPUShaderStage_Compute;
        if (index == 0) {
            entries[index].buffer = (WGPUBufferBindingLayout){.type = WGPUBufferBindingType_Uniform,
                                                              .hasDynamicOffset = true};
        } else if (index == 1 && layout.kind == GPU_STORE_TEXTURE) {
            entries[index].storageTexture = (WGPUStorageTextureBindingLayout){
                NULL, WGPUStorageTextureAccess_WriteOnly, native_format(layout.format),
                WGPUTextureViewDimension_2D};
        } else if (index >= 2 && layout.kind == GPU_LOAD_TEXTURE) {
            bool is_uint = layout.format == GPU_R16_UINT || layout.format == GPU_RG16_UINT;
            entries[index].texture = (WGPUTextureBindingLayout){
                .sampleType =
                    is_uint ? WGPUTextureSampleType_Uint : WGPUTextureSampleType_UnfilterableFloat,
                .viewDimension = WGPUTextureViewDimension_2D};
        } else {
            bool is_written = layout.writable >> (unsigned)index & 1U;
            entries[index].buffer.type =
                is_written ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage;
        }
    }
    return gpu->api.DeviceCreateBindGroupLayout(
        gpu->handles.device,
        &(WGPUBindGroupLayoutDescriptor){NULL, string_view("tenon layout"),
                                         (size_t)layout.binding_count, entries});
}

// Our kernels clamp every index that comes from data, so they can do without the checks.
static WGPUShaderModule create_module(const Gpu *gpu, const char *label, const char *source) {
    WGPUShaderSourceWGSL text = {{NULL, WGPUSType_ShaderSourceWGSL}, string_view(source)};
    WGPUShaderModuleDescriptor descriptor = {&text.chain, string_view(label)};
    if (gpu->api.DeviceCreateShaderModuleTrusted && !gpu->is_plain) {
        return gpu->api.DeviceCreateShaderModuleTrusted(gpu->handles.device, &descriptor,
                                                        WGPUShaderRuntimeChecks_None);
    }
    return gpu->api.DeviceCreateShaderModule(gpu->handles.device, &descriptor);
}

static void compile(const Gpu *gpu, const char *label, WGPUShaderModule module, GpuLayout layout,
                    GpuPipeline *pipeline) {
    const Api *api = &gpu->api;
    WGPUDevice device = gpu->handles.device;
    pipeline->layout = create_layout(gpu, layout);
    WGPUPipelineLayout whole = api->DeviceCreatePipelineLayout(
        device, &(WGPUPipelineLayoutDescriptor){NULL, string_view(label), 1, &pipeline->layout, 0});
    if (layout.kind == GPU_DRAW_TEXTURE) {
        WGPUColorWriteMask kept = layout.keeps_alpha ? WGPUColorWriteMask_Alpha : 0;
        WGPUColorTargetState target = {.format = native_format(layout.format),
                                       .writeMask = WGPUColorWriteMask_All & ~kept};
        WGPUFragmentState fragment = {.module = module,
                                      .entryPoint = string_view("main"),
                                      .targetCount = 1,
                                      .targets = &target};
        WGPURenderPipelineDescriptor descriptor = {
            .label = string_view(label),
            .layout = whole,
            .vertex = {.module = module, .entryPoint = string_view("corner")},
            .primitive.topology = WGPUPrimitiveTopology_TriangleList,
            .multisample = {.count = 1, .mask = UINT32_MAX},
            .fragment = &fragment};
        pipeline->render = api->DeviceCreateRenderPipeline(device, &descriptor);
    } else {
        WGPUComputePipelineDescriptor descriptor = {
            .label = string_view(label),
            .layout = whole,
            .compute = {.module = module, .entryPoint = string_view("main")}};
        pipeline->compute = api->DeviceCreateComputePipeline(device, &descriptor);
    }
    api->PipelineLayoutRelease(whole);
}

Status native_pipeline_create(Gpu *gpu, const char *label, const char *source, GpuLayout layout,
                              GpuPipeline **pipeline) {
    GpuPipeline *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    // This is slow, so other threads may open and close scopes of their own inside this one.
    scope_open(gpu);
    mutex_unlock(&gpu->scopes);
    WGPUShaderModule module = create_module(gpu, label, source);
    compile(gpu, label, module, layout, made);
    gpu->api.ShaderModuleRelease(module);
    mutex_lock(&gpu->scopes);
    Status status = scope_close(gpu, TENON_ERROR_DEVICE, "a kernel does not compile");
    if (status != TENON_OK) {
        native_pipeline_release(gpu, made);
        return status;
    }
    *pipeline = made;
    return TENON_OK;
}

void native_pipeline_release(Gpu *gpu, GpuPipeline *pipeline) {
    if (!pipeline) {
        return;
    }
    if (pipeline->compute) {
        gpu->api.ComputePipelineRelease(pipeline->compute);
    }
    if (pipeline->render) {
        gpu->api.RenderPipelineRelease(pipeline->render);
    }
    gpu->api.BindGroupLayoutRelease(pipeline->layout);
    memory_free(pipeline);
}

Status native_group_create(Gpu *gpu, const GpuPipeline *pipeline, const GpuBinding *bindings,
                           int count, GpuGroup **group) {
    WGPUBindGroupEntry entries[GPU_MAX_BINDINGS];
    for (int index = 0; index < count; index++) {
        const GpuBinding *binding = &bindings[index];
        entries[index] =
            (WGPUBindGroupEntry){.binding = (uint32_t)index,
                                 .buffer = (WGPUBuffer)binding->buffer,
                                 .offset = binding->offset,
                                 .size = binding->bytes,
                                 .textureView = binding->texture ? binding->texture->view : NULL};
    }
    WGPUBindGroupDescriptor descriptor = {NULL, string_view("tenon bindings"), pipeline->layout,
                                          (size_t)count, entries};
    scope_open(gpu);
    *group = (GpuGroup *)gpu->api.DeviceCreateBindGroup(gpu->handles.device, &descriptor);
    Status status = scope_close(gpu, TENON_ERROR_DEVICE, "a kernel's tensors cannot be bound");
    if (status != TENON_OK) {
        native_group_release(gpu, *group);
        *group = NULL;
    }
    return status;
}

void native_group_release(Gpu *gpu, GpuGroup *group) {
    if (group) {
        gpu->api.BindGroupRelease((WGPUBindGroup)group);
    }
}

Status native_queries_create(Gpu *gpu, uint32_t count, GpuQueries **queries) {
    WGPUQuerySetDescriptor descriptor = {NULL, string_view("tenon times"), WGPUQueryType_Timestamp,
                                         count};
    scope_open(gpu);
    *queries = (GpuQueries *)gpu->api.DeviceCreateQuerySet(gpu->handles.device, &descriptor);
    Status status = scope_close(gpu, TENON_ERROR_DEVICE, "timestamp queries cannot be made");
    if (status != TENON_OK) {
        native_queries_release(gpu, *queries);
        *queries = NULL;
    }
    return status;
}

void native_queries_release(Gpu *gpu, GpuQueries *queries) {
    if (queries) {
        gpu->api.QuerySetRelease((WGPUQuerySet)queries);
    }
}
