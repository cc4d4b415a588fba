// The calls that take a page's WebNN objects.
#include "providers/webnn/webnn_provider.h"
#include "runtime/tensor.h"

TENON_API tenon_status js_webnn_import(MlContext *ml, const char *name, size_t tensor_bytes,
                                       tenon_context **context) {
    WebnnHost host = {ml, name, tensor_bytes};
    return context_import(&webnn_provider, &(tenon_context_options){0}, &host, context);
}

// It frees the memory, also when it fails.
TENON_API tenon_status js_webnn_wrap(tenon_context *context, Memory *memory, tenon_type type,
                                     const int64_t *dims, size_t rank, tenon_tensor **tensor) {
    Shape shape;
    Status status = tensor_shape_from(type, dims, rank, &shape);
    if (status != TENON_OK) {
        context->provider->memory->free(context->device, memory);
        return status;
    }
    return tensor_adopt(context, memory, type, &shape, tensor);
}

TENON_API Memory *js_webnn_memory(const tenon_tensor *tensor) {
    return tensor->memory;
}
