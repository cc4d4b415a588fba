// The public calls that take a host's CUDA handles.
#include "api/options.h"
#include "providers/cuda/cuda_provider.h"
#include "runtime/inherited.h"
#include "runtime/tensor.h"

static Status check_context(const Context *context) {
    TRY(context_check_own(context));
    return context && context->provider == &cuda_provider
               ? TENON_OK
               : fail(TENON_ERROR_ARGUMENT, "this needs a context of the provider cuda");
}

tenon_status tenon_cuda_import(const tenon_cuda_device *device,
                               const tenon_context_options *options, tenon_context **context) {
    REQUIRE(device && context);
    *context = NULL;
    tenon_cuda_device host;
    TRY(sized_read(&host, sizeof host, device));
    tenon_context_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    return context_import(&cuda_provider, &ours, &host, context);
}

tenon_status tenon_cuda_get_device(tenon_context *context, tenon_cuda_device *device) {
    REQUIRE(device);
    TRY(check_context(context));
    tenon_cuda_device ours = cuda_handles(context->device);
    return sized_write(device, &ours, sizeof ours);
}

tenon_status tenon_cuda_synchronize(tenon_context *context) {
    TRY(check_context(context));
    return cuda_synchronize(context->device);
}

tenon_status tenon_cuda_wrap(tenon_context *context, void *pointer, tenon_type type,
                             const int64_t *shape, size_t rank, tenon_tensor **tensor) {
    REQUIRE(tensor);
    *tensor = NULL;
    Shape checked;
    Memory *memory = NULL;
    TRY(check_context(context));
    TRY(tensor_shape_from(type, shape, rank, &checked));
    TRY(cuda_wrap(context->device, pointer, type_bytes(type, shape_count(&checked)), &memory));
    return tensor_adopt(context, memory, type, &checked, tensor);
}

tenon_status tenon_cuda_get_pointer(const tenon_tensor *tensor, void **pointer) {
    REQUIRE(tensor && pointer);
    TRY(tensor_check_own(tensor));
    if (check_context(tensor->context) != TENON_OK) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor is not on a CUDA card");
    }
    TRY(tensor_check_dense(tensor));
    *pointer = cuda_locate(tensor->memory);
    return TENON_OK;
}
