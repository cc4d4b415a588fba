// What a value is, and where a tensor's elements lie.
#include "tenon/cuda.h"
#include "values/shape_info.h"
#include "values/value.h"

static const ONNXType KINDS[] = {[TENON_TENSOR] = ONNX_TYPE_TENSOR,
                                 [TENON_SEQUENCE] = ONNX_TYPE_SEQUENCE,
                                 [TENON_NOTHING] = ONNX_TYPE_UNKNOWN,
                                 [TENON_MAP] = ONNX_TYPE_MAP};

OrtStatus *ort_GetValueType(const OrtValue *value, ONNXType *out) {
    REQUIRE(value && out);
    *out = KINDS[tenon_tensor_kind(value->tensor)];
    return NULL;
}

OrtStatus *ort_HasValue(const OrtValue *value, int *out) {
    REQUIRE(value && out);
    *out = tenon_tensor_kind(value->tensor) != TENON_NOTHING;
    return NULL;
}

OrtStatus *ort_IsTensor(const OrtValue *value, int *out) {
    REQUIRE(value && out);
    *out = is_tensor(value);
    return NULL;
}

OrtStatus *ort_IsSparseTensor(const OrtValue *value, int *out) {
    REQUIRE(value && out);
    *out = 0;
    return NULL;
}

OrtStatus *ort_GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out) {
    REQUIRE(is_tensor(value) && out);
    if (!(*out = malloc(sizeof **out))) {
        return fail_memory();
    }
    **out = shape_info_of(value->tensor);
    return NULL;
}

OrtStatus *ort_GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                         ONNXTensorElementDataType *type,
                                                         const int64_t **shape, size_t *rank) {
    REQUIRE(is_tensor(value) && type && shape && rank);
    *type = their_type(tenon_tensor_type(value->tensor));
    *rank = tenon_tensor_rank(value->tensor);
    *shape = *rank ? tenon_tensor_shape(value->tensor) : NULL;
    return NULL;
}

OrtStatus *ort_GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out) {
    REQUIRE(is_tensor(value) && out);
    *out = &value->memory;
    return NULL;
}

OrtStatus *ort_GetTensorSizeInBytes(const OrtValue *value, size_t *out) {
    REQUIRE(is_tensor(value) && !has_strings(value) && out);
    *out = tenon_tensor_bytes(value->tensor);
    return NULL;
}

// Strings give NULL. Some clients ask for every tensor's data, and use them only for numbers.
OrtStatus *ort_GetTensorData(const OrtValue *value, const void **out) {
    REQUIRE(is_tensor(value) && out);
    if (!tenon_tensor_context(value->tensor)) {
        *out = value->cuda_pointer ? value->cuda_pointer : tenon_tensor_data(value->tensor);
        return NULL;
    }
    if (value->memory.device == DEVICE_WEBGPU) {
        return fail(ORT_NOT_IMPLEMENTED, "a tensor on WebGPU has no pointer; use CopyTensors");
    }
    return check(tenon_cuda_get_pointer(value->tensor, (void **)out));
}

OrtStatus *ort_GetTensorMutableData(OrtValue *value, void **out) {
    return ort_GetTensorData(value, (const void **)out);
}

OrtStatus *ort_TensorAt(OrtValue *value, const int64_t *location, size_t rank, void **out) {
    enum { BYTE = 8 };
    REQUIRE(is_tensor(value) && (location || rank == 0) && out);
    int bits = tenon_type_bits(tenon_tensor_type(value->tensor));
    REQUIRE(bits >= BYTE && rank == tenon_tensor_rank(value->tensor));
    const int64_t *shape = tenon_tensor_shape(value->tensor);
    int64_t index = 0;
    for (size_t axis = 0; axis < rank; axis++) {
        REQUIRE(location[axis] >= 0 && location[axis] < shape[axis]);
        index = index * shape[axis] + location[axis];
    }
    TRY(ort_GetTensorMutableData(value, out));
    *out = (char *)*out + index * (bits / BYTE);
    return NULL;
}
