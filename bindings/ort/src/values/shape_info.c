// OrtTensorTypeAndShapeInfo.
#include "values/shape_info.h"

#include "pairs.h"

static const struct {
    tenon_type ours;
    ONNXTensorElementDataType theirs;
} RENUMBERED[] = {{TENON_FLOAT8E8M0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0},
                  {TENON_UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2},
                  {TENON_INT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2}};

ONNXTensorElementDataType their_type(tenon_type type) {
    for (size_t index = 0; index < COUNT_OF(RENUMBERED); index++) {
        if (type == RENUMBERED[index].ours) {
            return RENUMBERED[index].theirs;
        }
    }
    return (ONNXTensorElementDataType)type;
}

tenon_type our_type(ONNXTensorElementDataType type) {
    for (size_t index = 0; index < COUNT_OF(RENUMBERED); index++) {
        if (type == RENUMBERED[index].theirs) {
            return RENUMBERED[index].ours;
        }
    }
    return (tenon_type)type;
}

OrtTensorTypeAndShapeInfo shape_info_of(const tenon_tensor *tensor) {
    OrtTensorTypeAndShapeInfo info = {.type = their_type(tenon_tensor_type(tensor)),
                                      .has_shape = true,
                                      .rank = tenon_tensor_rank(tensor)};
    memcpy(info.dims, tenon_tensor_shape(tensor), info.rank * sizeof *info.dims);
    return info;
}

void shape_info_clear_names(OrtTensorTypeAndShapeInfo *info) {
    for (size_t axis = 0; axis < TENON_MAX_RANK; axis++) {
        free(info->names[axis]);
        info->names[axis] = NULL;
    }
}

OrtStatus *ort_CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out) {
    REQUIRE(out);
    *out = calloc(1, sizeof **out);
    return *out ? NULL : fail_memory();
}

void ort_ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) {
    if (info) {
        shape_info_clear_names(info);
        free(info);
    }
}

OrtStatus *ort_SetTensorElementType(OrtTensorTypeAndShapeInfo *info,
                                    ONNXTensorElementDataType type) {
    REQUIRE(info);
    info->type = type;
    return NULL;
}

OrtStatus *ort_SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *dims, size_t rank) {
    REQUIRE(info && (dims || rank == 0) && rank <= TENON_MAX_RANK);
    for (size_t axis = 0; axis < rank; axis++) {
        info->dims[axis] = dims[axis];
    }
    info->has_shape = true;
    info->rank = rank;
    return NULL;
}

OrtStatus *ort_SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char *names[],
                                     size_t count) {
    REQUIRE(info && (names || count == 0) && count <= TENON_MAX_RANK);
    for (size_t axis = 0; axis < TENON_MAX_RANK; axis++) {
        TRY(replace_text(&info->names[axis], axis < count ? names[axis] : NULL));
    }
    for (; info->rank < count; info->rank++) {
        info->dims[info->rank] = -1;
        info->has_shape = true;
    }
    return NULL;
}

OrtStatus *ort_GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                    ONNXTensorElementDataType *out) {
    REQUIRE(info && out);
    *out = info->type;
    return NULL;
}

bool ort_TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) {
    return info && info->has_shape;
}

OrtStatus *ort_GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    REQUIRE(info && out);
    *out = info->rank;
    return NULL;
}

OrtStatus *ort_GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *dims, size_t count) {
    REQUIRE(info && (dims || count == 0));
    for (size_t axis = 0; axis < count && axis < info->rank; axis++) {
        dims[axis] = info->dims[axis];
    }
    return NULL;
}

OrtStatus *ort_GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char *names[],
                                     size_t count) {
    REQUIRE(info && (names || count == 0));
    for (size_t axis = 0; axis < count && axis < info->rank; axis++) {
        names[axis] = info->names[axis] ? info->names[axis] : "";
    }
    return NULL;
}

// A free dimension makes it -1.
OrtStatus *ort_GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    REQUIRE(info && out);
    *out = 1;
    for (size_t axis = 0; axis < info->rank; axis++) {
        if (info->dims[axis] < 0) {
            *out = SIZE_MAX;
            return NULL;
        }
        if (__builtin_mul_overflow(*out, (size_t)info->dims[axis], out)) {
            return fail(ORT_INVALID_ARGUMENT, "the shape has too many elements to count");
        }
    }
    return NULL;
}
