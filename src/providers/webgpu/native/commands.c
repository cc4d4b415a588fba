// Encodes commands, into an encoder of our own or of the host's, and submits ours.
#include "providers/webgpu/native/native.h"

struct GpuEncoder {
    Gpu *gpu;
    WGPUCommandEncoder commands; // ours is made on demand
    bool is_hosts;
    WGPUComputePassEncoder pass;
    const GpuPipeline *pipeline; // that the pass has set
};

Status native_encoder_create(Gpu *gpu, GpuEncoder **encoder) {
    *encoder = memory_zeroed(1, sizeof **encoder);
    if (!*encoder) {
        return fail_memory();
    }
    (*encoder)->gpu = gpu;
    return TENON_OK;
}

void native_encoder_free(GpuEncoder *encoder) {
    if (encoder) {
        native_encoder_reset(encoder, NULL);
        memory_free(encoder);
    }
}

static void end_pass(GpuEncoder *encoder) {
    if (encoder->pass) {
        encoder->gpu->api.ComputePassEncoderEnd(encoder->pass);
        encoder->gpu->api.ComputePassEncoderRelease(encoder->pass);
        encoder->pass = NULL;
    }
}

void native_encoder_reset(GpuEncoder *encoder, void *hosts) {
    end_pass(encoder);
    if (encoder->commands && !encoder->is_hosts) {
        encoder->gpu->api.CommandEncoderRelease(encoder->commands);
    }
    encoder->commands = hosts;
    encoder->is_hosts = hosts != NULL;
}

// The encoder, with no pass open.
static WGPUCommandEncoder commands_of(GpuEncoder *encoder) {
    const Gpu *gpu = encoder->gpu;
    end_pass(encoder);
    if (!encoder->commands) {
        encoder->commands = gpu->api.DeviceCreateCommandEncoder(
            gpu->handles.device,
            &(WGPUCommandEncoderDescriptor){.label = string_view("tenon run")});
    }
    return encoder->commands;
}

static Status submit(Gpu *gpu, WGPUCommandBuffer commands) {
    if (!is_wgpu_native(gpu)) {
        scope_open(gpu);
        gpu->api.QueueSubmit(gpu->handles.queue, 1, &commands);
        return scope_close(gpu, TENON_ERROR_DEVICE, "the GPU refused a command");
    }
    // wgpu-native aborts on any error in a submit. It hears of a driver's reset when it is polled.
    native_pump(gpu);
    TRY(native_probe(gpu));
    gpu->api.QueueSubmit(gpu->handles.queue, 1, &commands);
    return TENON_OK;
}

Status native_flush(GpuEncoder *encoder) {
    Gpu *gpu = encoder->gpu;
    WGPUCommandBuffer finished = NULL;
    scope_open(gpu);
    WGPUCommandEncoder commands = commands_of(encoder);
    if (!encoder->is_hosts) {
        finished = gpu->api.CommandEncoderFinish(
            commands, &(WGPUCommandBufferDescriptor){.label = string_view("tenon run")});
        native_encoder_reset(encoder, NULL);
    }
    Status status = scope_close(gpu, TENON_ERROR_DEVICE, "the GPU refused a command");
    if (finished && status == TENON_OK) {
        status = submit(gpu, finished);
    }
    if (finished) {
        gpu->api.CommandBufferRelease(finished);
    }
    return status;
}

static void begin_pass(GpuEncoder *encoder, const WGPUPassTimestampWrites *stamps) {
    WGPUComputePassDescriptor descriptor = {.label = string_view("tenon kernels"),
                                            .timestampWrites = stamps};
    WGPUCommandEncoder commands = commands_of(encoder);
    encoder->pass = encoder->gpu->api.CommandEncoderBeginComputePass(commands, &descriptor);
    encoder->pipeline = NULL;
}

void native_dispatch(GpuEncoder *encoder, const GpuWork *work, int count, GpuQueries *queries,
                     uint32_t first) {
    const Api *api = &encoder->gpu->api;
    WGPUQuerySet set = (WGPUQuerySet)queries;
    bool is_own_pass = set && !encoder->gpu->stamps_inside_passes;
    if (is_own_pass || !encoder->pass) {
        begin_pass(encoder,
                   is_own_pass ? &(WGPUPassTimestampWrites){NULL, set, first, first + 1} : NULL);
    }
    if (set && !is_own_pass) {
        api->ComputePassEncoderWriteTimestamp(encoder->pass, set, first);
    }
    for (const GpuWork *end = work + count; work < end; work++) {
        if (work->pipeline != encoder->pipeline) {
            api->ComputePassEncoderSetPipeline(encoder->pass, work->pipeline->compute);
            encoder->pipeline = work->pipeline;
        }
        api->ComputePassEncoderSetBindGroup(encoder->pass, 0, (WGPUBindGroup)work->group, 1,
                                            &work->uniform_offset);
        api->ComputePassEncoderDispatchWorkgroups(encoder->pass, work->grid[0], work->grid[1], 1);
    }
    if (is_own_pass) {
        end_pass(encoder);
    } else if (set) {
        api->ComputePassEncoderWriteTimestamp(encoder->pass, set, first + 1);
    }
}

void native_draw(GpuEncoder *encoder, const GpuWork *work, GpuTexture *target, GpuRectangle area) {
    const Api *api = &encoder->gpu->api;
    WGPURenderPassColorAttachment colour = {.view = target->view,
                                            .depthSlice = WGPU_DEPTH_SLICE_UNDEFINED,
                                            .loadOp = WGPULoadOp_Load,
                                            .storeOp = WGPUStoreOp_Store};
    WGPURenderPassDescriptor descriptor = {.label = string_view("tenon image"),
                                           .colorAttachmentCount = 1,
                                           .colorAttachments = &colour};
    WGPURenderPassEncoder pass =
        api->CommandEncoderBeginRenderPass(commands_of(encoder), &descriptor);
    api->RenderPassEncoderSetPipeline(pass, work->pipeline->render);
    api->RenderPassEncoderSetBindGroup(pass, 0, (WGPUBindGroup)work->group, 1,
                                       &work->uniform_offset);
    api->RenderPassEncoderSetScissorRect(pass, area.x, area.y, area.width, area.height);
    api->RenderPassEncoderDraw(pass, 3, 1, 0, 0);
    api->RenderPassEncoderEnd(pass);
    api->RenderPassEncoderRelease(pass);
}

void native_copy(GpuEncoder *encoder, GpuBinding source, GpuBinding destination) {
    encoder->gpu->api.CommandEncoderCopyBufferToBuffer(
        commands_of(encoder), (WGPUBuffer)source.buffer, source.offset,
        (WGPUBuffer)destination.buffer, destination.offset, source.bytes);
}

void native_copy_to_texture(GpuEncoder *encoder, GpuBuffer *source, uint32_t row_bytes,
                            GpuTexture *target, GpuRectangle area) {
    WGPUTexelCopyBufferInfo rows = {{0, row_bytes, area.height}, (WGPUBuffer)source};
    WGPUTexelCopyTextureInfo place = {
        target->texture, target->level, {area.x, area.y, target->layer}, WGPUTextureAspect_All};
    encoder->gpu->api.CommandEncoderCopyBufferToTexture(
        commands_of(encoder), &rows, &place, &(WGPUExtent3D){area.width, area.height, 1});
}

void native_resolve(GpuEncoder *encoder, GpuQueries *queries, uint32_t count,
                    GpuBuffer *destination) {
    encoder->gpu->api.CommandEncoderResolveQuerySet(commands_of(encoder), (WGPUQuerySet)queries, 0,
                                                    count, (WGPUBuffer)destination, 0);
}
