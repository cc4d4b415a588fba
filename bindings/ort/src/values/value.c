// Making and releasing values.
#include "values/value.h"

#include "tenon/cuda.h"
#include "values/allocator.h"
#include "values/shape_info.h"

OrtStatus *value_adopt(tenon_tensor *tensor, const OrtMemoryInfo *memory, OrtValue **out) {
    if (!(*out = malloc(sizeof **out))) {
        tenon_tensor_release(tensor);
        return fail_memory();
    }
    **out = (OrtValue){tensor, *memory, NULL};
    return NULL;
}

OrtStatus *value_share(const OrtValue *value, OrtValue **out) {
    tenon_tensor_retain(value->tensor);
    TRY(value_adopt(value->tensor, &value->memory, out));
    (*out)->cuda_pointer = value->cuda_pointer;
    return NULL;
}

OrtStatus *value_tensor(const OrtValue *value, tenon_context *cuda, tenon_tensor **tensor) {
    if (value->cuda_pointer) {
        return check(tenon_cuda_wrap(cuda, value->cuda_pointer, tenon_tensor_type(value->tensor),
                                     tenon_tensor_shape(value->tensor),
                                     tenon_tensor_rank(value->tensor), tensor));
    }
    tenon_tensor_retain(value->tensor);
    *tensor = value->tensor;
    return NULL;
}

void ort_ReleaseValue(OrtValue *value) {
    if (value) {
        tenon_tensor_release(value->tensor);
        free(value);
    }
}

OrtStatus *ort_CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data, size_t size,
                                              const int64_t *shape, size_t rank,
                                              ONNXTensorElementDataType type, OrtValue **out) {
    REQUIRE(memory && (data || size == 0) && out);
    if (memory->device == DEVICE_WEBGPU) {
        return fail(ORT_NOT_IMPLEMENTED, "a buffer of another WebGPU device cannot be a tensor; "
                                         "use CreateAllocator and CopyTensors");
    }
    bool is_on_host = memory->device == DEVICE_HOST;
    tenon_tensor *tensor = NULL;
    TRY(check(tenon_tensor_wrap(our_type(type), shape, rank, is_on_host ? data : NULL, &tensor)));
    size_t bytes = tenon_tensor_bytes(tensor);
    if (bytes > size) {
        tenon_tensor_release(tensor);
        return fail(ORT_INVALID_ARGUMENT, "the tensor needs %zu bytes, but %zu were given", bytes,
                    size);
    }
    TRY(value_adopt(tensor, memory, out));
    (*out)->cuda_pointer = is_on_host || bytes == 0 ? NULL : data;
    return NULL;
}

typedef struct Allocation {
    OrtAllocator *allocator;
    void *data;
} Allocation;

static void free_allocation(void *user) {
    Allocation *allocation = user;
    allocation->allocator->Free(allocation->allocator, allocation->data);
    free(allocation);
}

// The data stay the caller's if it fails.
OrtStatus *ort_CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *allocator, void *data,
                                                        size_t size, const int64_t *shape,
                                                        size_t rank, ONNXTensorElementDataType type,
                                                        OrtValue **out) {
    REQUIRE(allocator && out);
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation) {
        return fail_memory();
    }
    *allocation = (Allocation){allocator, data};
    OrtStatus *status = ort_CreateTensorWithDataAsOrtValue(allocator->Info(allocator), data, size,
                                                           shape, rank, type, out);
    if (status) {
        free(allocation);
        return status;
    }
    return check(tenon_tensor_set_release((*out)->tensor, free_allocation, allocation));
}

static OrtStatus *create_with_clients(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue **out) {
    tenon_tensor *outline = NULL;
    TRY(check(tenon_tensor_wrap(our_type(type), shape, rank, NULL, &outline)));
    size_t size = tenon_tensor_bytes(outline);
    tenon_tensor_release(outline);
    void *data = NULL;
    TRY(ort_AllocatorAlloc(allocator, size, &data));
    OrtStatus *status =
        ort_CreateTensorWithDataAndDeleterAsOrtValue(allocator, data, size, shape, rank, type, out);
    if (status) {
        allocator->Free(allocator, data);
    }
    return status;
}

OrtStatus *ort_CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue **out) {
    REQUIRE(allocator && out);
    tenon_context *context = NULL;
    bool is_own = is_own_allocator(allocator, &context);
    if (!is_own && type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
        return create_with_clients(allocator, shape, rank, type, out);
    }
    tenon_tensor *tensor = NULL;
    TRY(check(context ? tenon_tensor_create_on(context, our_type(type), shape, rank, &tensor)
                      : tenon_tensor_create(our_type(type), shape, rank, &tensor)));
    return value_adopt(tensor, is_own ? allocator->Info(allocator) : &host_memory, out);
}
