// What lets JavaScript move a tensor to or from the GPU itself, past the module's memory.
#include "gpu/device.h"
#include "runtime/run.h"

// A host tensor that is about to be overwritten, and so is not cleared.
TENON_API tenon_status js_tensor_room(tenon_type type, const int64_t *dims, size_t rank,
                                      tenon_tensor **tensor) {
    if (type == TENON_STRING) {
        return tenon_tensor_create(type, dims, rank, tensor);
    }
    Shape shape;
    TRY(tensor_shape_from(type, dims, rank, &shape));
    return tensor_new(NULL, type, &shape, tensor);
}

// A tensor for JavaScript to write into, from the buffer pool of the session's first context, which
// is a GPU's. It is NULL if it would not lie in one buffer.
TENON_API tenon_status js_upload_target(tenon_session *session, tenon_type type,
                                        const int64_t *dims, size_t rank, tenon_tensor **tensor) {
    Shape shape;
    TRY(tensor_shape_from(type, dims, rank, &shape));
    TRY(tensor_new(session->contexts.pools[0], type, &shape, tensor));
    Device *device = (*tensor)->context->device;
    if (tensor_bytes(*tensor) > device->limits.buffer_bytes) {
        tensor_release(*tensor);
        *tensor = NULL;
        return TENON_OK;
    }
    shader_device(device)->counters.uploaded_bytes += tensor_bytes(*tensor);
    return TENON_OK;
}

// An output on the host, if the run only waits for its downloads and will not read it again.
// Otherwise NULL.
TENON_API const tenon_tensor *js_awaited_output(const tenon_run *run, int index) {
    if (run->phase != PHASE_FINISH) {
        return NULL;
    }
    const OutputBinding *binding = &run->bindings[index];
    const Tensor *tensor = binding->tensor;
    bool is_plain =
        tensor->kind == TENON_TENSOR && !run_output_is_formed(run, binding, tensor->type);
    return is_plain && !tensor->context ? tensor : NULL;
}

// The number of the awaited output in which `memory` lies, or -1.
TENON_API int js_downloaded_output(const tenon_run *run, const void *memory) {
    for (int at = 0; at < run->binding_count; at++) {
        const Tensor *tensor = js_awaited_output(run, at);
        if (tensor && (uintptr_t)memory - (uintptr_t)tensor->memory < tensor_bytes(tensor)) {
            return at;
        }
    }
    return -1;
}
