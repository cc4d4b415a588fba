// The public calls that take a host's WebGPU handles.
#include "api/options.h"
#include "providers/webgpu/gpu.h"
#include "providers/webgpu/webgpu_provider.h"
#include "runtime/inherited.h"
#include "runtime/run.h"

static Status check_context(const Context *context) {
    TRY(context_check_own(context));
    if (!context || context->provider != &webgpu_provider) {
        return fail(TENON_ERROR_ARGUMENT, "this needs a context of the provider webgpu");
    }
    if (!webgpu_handles(context->device).device) {
        return fail(TENON_ERROR_ARGUMENT,
                    "this context is on Tenon's plug-in, which has no webgpu.h handles (give it "
                    "the setting webgpu.implementation=native, or import your own device)");
    }
    return TENON_OK;
}

tenon_status tenon_webgpu_get_wishes(tenon_webgpu_wishes *wishes) {
    REQUIRE(wishes);
    tenon_webgpu_wishes ours = gpu_wishes();
    return sized_write(wishes, &ours, sizeof ours);
}

tenon_status tenon_webgpu_import(const tenon_webgpu_device *device,
                                 const tenon_context_options *options, tenon_context **context) {
    REQUIRE(device && context);
    *context = NULL;
    tenon_webgpu_device host;
    TRY(sized_read(&host, sizeof host, device));
    tenon_context_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    return context_import(&webgpu_provider, &ours, &host, context);
}

tenon_status tenon_webgpu_get_device(tenon_context *context, tenon_webgpu_device *device) {
    REQUIRE(device);
    TRY(check_context(context));
    tenon_webgpu_device ours = webgpu_handles(context->device);
    return sized_write(device, &ours, sizeof ours);
}

tenon_status tenon_webgpu_wrap_buffer(tenon_context *context, const tenon_webgpu_buffer *buffer,
                                      tenon_type type, const int64_t *shape, size_t rank,
                                      tenon_tensor **tensor) {
    REQUIRE(buffer && tensor);
    *tensor = NULL;
    tenon_webgpu_buffer range;
    Shape checked;
    Memory *memory = NULL;
    TRY(check_context(context));
    TRY(sized_read(&range, sizeof range, buffer));
    REQUIRE(range.buffer);
    TRY(tensor_shape_from(type, shape, rank, &checked));
    TRY(webgpu_wrap_buffer(context->device, &range, type_bytes(type, shape_count(&checked)),
                           &memory));
    return tensor_adopt(context, memory, type, &checked, tensor);
}

tenon_status tenon_webgpu_get_stretches(const tenon_tensor *tensor, tenon_webgpu_buffer *buffer,
                                        uint64_t *count, uint64_t *pitch) {
    REQUIRE(tensor && buffer && count && pitch);
    TRY(tensor_check_own(tensor));
    if (!tensor->context || tensor->context->provider != &webgpu_provider) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor is not on a WebGPU device");
    }
    TRY(check_context(tensor->context));
    tenon_webgpu_buffer ours = {0};
    TRY(webgpu_locate(tensor->memory, tensor_stored_bytes(tensor), &ours));
    *count = tensor->pitch.capacity ? shape_product(&tensor->shape, 0, tensor->pitch.axis) : 1;
    *pitch = tensor_stored_bytes(tensor) / *count;
    ours.bytes = tensor_bytes(tensor) / *count;
    return sized_write(buffer, &ours, sizeof ours);
}

tenon_status tenon_webgpu_get_buffer(const tenon_tensor *tensor, tenon_webgpu_buffer *buffer) {
    REQUIRE(tensor && buffer);
    tenon_webgpu_buffer ours = {.size = sizeof ours};
    uint64_t count = 0;
    uint64_t pitch = 0;
    TRY(tenon_webgpu_get_stretches(tensor, &ours, &count, &pitch));
    TRY(tensor_check_dense(tensor));
    ours.bytes = (uint64_t)round_up((int64_t)ours.bytes, sizeof(uint32_t));
    return sized_write(buffer, &ours, sizeof ours);
}

tenon_status tenon_webgpu_wrap_texture(tenon_context *context, const tenon_webgpu_texture *texture,
                                       tenon_type type, const int64_t *shape, size_t rank,
                                       tenon_tensor **tensor) {
    REQUIRE(texture && tensor);
    *tensor = NULL;
    tenon_webgpu_texture image;
    Shape checked;
    Memory *memory = NULL;
    TRY(check_context(context));
    TRY(sized_read(&image, sizeof image, texture));
    REQUIRE(image.texture);
    TRY(tensor_shape_from(type, shape, rank, &checked));
    TRY(webgpu_wrap_texture(context->device, &image, type, &checked, &memory));
    TRY(tensor_adopt(context, memory, type, &checked, tensor));
    (*tensor)->is_image = true;
    return TENON_OK;
}

tenon_status tenon_webgpu_map_boxes(const tenon_tensor *tensor, float *boxes, size_t count,
                                    size_t stride) {
    REQUIRE(tensor && (boxes || count == 0));
    if (!tensor->is_image) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor does not lie in a texture");
    }
    if (stride < 4) {
        return fail(TENON_ERROR_ARGUMENT, "a box has at least 4 numbers, not %zu", stride);
    }
    webgpu_map_boxes(tensor->memory, boxes, count, stride);
    return TENON_OK;
}

tenon_status tenon_webgpu_record(tenon_session *session, struct WGPUCommandEncoderImpl *encoder,
                                 const tenon_run_options *options, tenon_run **run) {
    REQUIRE(session && encoder && run);
    *run = NULL;
    TRY(session_check(session));
    int index = 0;
    while (index < session->contexts.count &&
           session->contexts.items[index]->provider != &webgpu_provider) {
        index++;
    }
    if (index == session->contexts.count) {
        return fail(TENON_ERROR_ARGUMENT, "the session has no WebGPU context to record for");
    }
    TRY(check_context(session->contexts.items[index]));
    tenon_run_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    TRY(run_create(session, &ours, run));
    Status status = run_record(*run, session->contexts.items[index], encoder);
    if (status != TENON_OK) {
        tenon_run_release(*run);
        *run = NULL;
    }
    return status;
}

tenon_status tenon_webgpu_submitted(tenon_run *run) {
    REQUIRE(run);
    return run_submitted(run);
}
