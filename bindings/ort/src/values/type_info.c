// OrtTypeInfo. Its views as an optional, a sequence or a map are the same object under other names.
#include "values/type_info.h"

#include "values/shape_info.h"
#include "values/value.h"

// The layers around a tensor, from the outside in.
struct OrtTypeInfo {
    bool is_optional;
    bool is_sequence;
    ONNXTensorElementDataType key_type; // of a map, else undefined
    OrtTensorTypeAndShapeInfo tensor;
};

static ONNXType kind_of(const OrtTypeInfo *info) {
    if (info->is_optional) {
        return ONNX_TYPE_OPTIONAL;
    }
    if (info->is_sequence) {
        return ONNX_TYPE_SEQUENCE;
    }
    return info->key_type ? ONNX_TYPE_MAP : ONNX_TYPE_TENSOR;
}

// The copy has names of its own.
static OrtStatus *copy_of(const OrtTypeInfo *info, const char *const *names, OrtTypeInfo **out) {
    OrtTypeInfo *copy = malloc(sizeof *copy);
    if (!copy) {
        return fail_memory();
    }
    *copy = *info;
    memset((void *)copy->tensor.names, 0, sizeof copy->tensor.names);
    OrtStatus *status = ort_SetSymbolicDimensions(&copy->tensor, (const char **)names,
                                                  names ? info->tensor.rank : 0);
    if (status) {
        ort_ReleaseTypeInfo(copy);
        return status;
    }
    *out = copy;
    return NULL;
}

OrtStatus *type_info_create(const tenon_value_info *declared, OrtTypeInfo **out) {
    OrtTypeInfo info = {declared->is_optional,
                        declared->is_sequence,
                        their_type((tenon_type)declared->key_type),
                        {.type = their_type(declared->type)}};
    if (declared->rank >= 0) {
        TRY(ort_SetDimensions(&info.tensor, declared->shape, (size_t)declared->rank));
    }
    const char *names[TENON_MAX_RANK] = {0};
    for (int axis = 0; axis < declared->rank; axis++) { // one that an option has fixed has no name
        names[axis] = declared->shape[axis] < 0 ? declared->dim_names[axis] : NULL;
    }
    return copy_of(&info, names, out);
}

// An absent optional has no type, and gives NULL.
OrtStatus *ort_GetTypeInfo(const OrtValue *value, OrtTypeInfo **out) {
    REQUIRE(value && out);
    *out = NULL;
    const tenon_tensor *tensor = value->tensor;
    tenon_kind kind = tenon_tensor_kind(tensor);
    if (kind == TENON_NOTHING) {
        return NULL;
    }
    OrtTypeInfo info = {.is_sequence = kind == TENON_SEQUENCE,
                        .tensor.type = their_type(tenon_tensor_type(tensor))};
    if (kind == TENON_TENSOR) {
        info.tensor = shape_info_of(tensor);
    }
    const tenon_tensor *map = info.is_sequence ? tenon_sequence_item(tensor, 0) : tensor;
    info.key_type = their_type(tenon_tensor_type(tenon_map_keys(map)));
    return copy_of(&info, NULL, out);
}

void ort_ReleaseTypeInfo(OrtTypeInfo *info) {
    if (info) {
        shape_info_clear_names(&info->tensor);
        free(info);
    }
}

OrtStatus *ort_GetOnnxTypeFromTypeInfo(const OrtTypeInfo *info, ONNXType *out) {
    REQUIRE(info && out);
    *out = kind_of(info);
    return NULL;
}

// Tenon does not keep denotations.
OrtStatus *ort_GetDenotationFromTypeInfo(const OrtTypeInfo *info, const char **const out,
                                         size_t *length) {
    REQUIRE(info && out && length);
    *out = "";
    *length = 0;
    return NULL;
}

static const void *view_as(const OrtTypeInfo *info, ONNXType kind) {
    return kind_of(info) == kind ? info : NULL;
}

OrtStatus *ort_CastTypeInfoToTensorInfo(const OrtTypeInfo *info,
                                        const OrtTensorTypeAndShapeInfo **out) {
    REQUIRE(info && out);
    *out = view_as(info, ONNX_TYPE_TENSOR) ? &info->tensor : NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *info,
                                              const OrtOptionalTypeInfo **out) {
    REQUIRE(info && out);
    *out = view_as(info, ONNX_TYPE_OPTIONAL);
    return NULL;
}

OrtStatus *ort_CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *info,
                                              const OrtSequenceTypeInfo **out) {
    REQUIRE(info && out);
    *out = view_as(info, ONNX_TYPE_SEQUENCE);
    return NULL;
}

OrtStatus *ort_CastTypeInfoToMapTypeInfo(const OrtTypeInfo *info, const OrtMapTypeInfo **out) {
    REQUIRE(info && out);
    *out = view_as(info, ONNX_TYPE_MAP);
    return NULL;
}

// A new type, without the outermost layer.
static OrtStatus *contents_of(const void *view, OrtTypeInfo **out) {
    OrtTypeInfo inner = *(const OrtTypeInfo *)view;
    if (inner.is_optional) {
        inner.is_optional = false;
    } else if (inner.is_sequence) {
        inner.is_sequence = false;
    } else {
        inner.key_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    }
    return copy_of(&inner, (const char *const *)inner.tensor.names, out);
}

OrtStatus *ort_GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *info, OrtTypeInfo **out) {
    REQUIRE(info && out);
    return contents_of(info, out);
}

OrtStatus *ort_GetSequenceElementType(const OrtSequenceTypeInfo *info, OrtTypeInfo **out) {
    REQUIRE(info && out);
    return contents_of(info, out);
}

OrtStatus *ort_GetMapValueType(const OrtMapTypeInfo *info, OrtTypeInfo **out) {
    REQUIRE(info && out);
    return contents_of(info, out);
}

OrtStatus *ort_GetMapKeyType(const OrtMapTypeInfo *info, ONNXTensorElementDataType *out) {
    REQUIRE(info && out);
    *out = ((const OrtTypeInfo *)info)->key_type;
    return NULL;
}
