// What lets JavaScript move a tensor to or from the GPU itself, past the module's memory.
#include "gpu/device.h"
#include "runtime/run.h"

// A tensor for JavaScript to write into, from the buffer pool of the session's first context, which
// is a GPU's.
TENON_API tenon_status js_upload_target(tenon_session *session, tenon_type type,
                                        const int64_t *dims, size_t rank, tenon_tensor **tensor) {
    Shape shape;
    TRY(tensor_shape_from(type, dims, rank, &shape));
    TRY(tensor_new(session->contexts.pools[0], type, &shape, tensor));
    shader_device((*tensor)->context->device)->counters.uploaded_bytes += tensor_bytes(*tensor);
    return TENON_OK;
}

// The number of the output that a download into `memory` completes, if the run will not read it
// again. Otherwise -1.
TENON_API int js_downloaded_output(const tenon_run *run, const void *memory) {
    for (int at = 0; run->phase == PHASE_FINISH && at < run->binding_count; at++) {
        const OutputBinding *binding = &run->bindings[at];
        const Tensor *tensor = binding->tensor;
        if (!tensor->context && tensor->memory == memory &&
            !run_output_is_formed(run, binding, tensor->type)) {
            return at;
        }
    }
    return -1;
}
