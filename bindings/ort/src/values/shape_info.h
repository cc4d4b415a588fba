// A tensor's element type and shape.
#ifndef TENON_ORT_SHAPE_INFO_H
#define TENON_ORT_SHAPE_INFO_H

#include "status.h"

struct OrtTensorTypeAndShapeInfo {
    ONNXTensorElementDataType type;
    bool has_shape;
    size_t rank;
    int64_t dims[TENON_MAX_RANK];
    char *names[TENON_MAX_RANK]; // its own; NULL for a dimension with no name
};

// ONNX Runtime numbers three types otherwise than ONNX and Tenon do.
ONNXTensorElementDataType their_type(tenon_type type);
tenon_type our_type(ONNXTensorElementDataType type);

// The result has no names, and so owns nothing.
OrtTensorTypeAndShapeInfo shape_info_of(const tenon_tensor *tensor);

void shape_info_clear_names(OrtTensorTypeAndShapeInfo *info);

#endif
