// A tensor, a sequence, a map or an absent optional.
#ifndef TENON_ORT_VALUE_H
#define TENON_ORT_VALUE_H

#include "values/memory_info.h"

struct OrtValue {
    tenon_tensor *tensor;
    OrtMemoryInfo memory;
    // The client's memory on a CUDA device. It belongs to no context until a run wraps it, and
    // `tensor` then only stands for the type and the shape.
    void *cuda_pointer;
};

// Takes over the reference to `tensor`, even if it fails.
OrtStatus *value_adopt(tenon_tensor *tensor, const OrtMemoryInfo *memory, OrtValue **out);

// Another handle to the same elements.
OrtStatus *value_share(const OrtValue *value, OrtValue **out);

// A new reference to the value's elements. `cuda` is needed only for a `cuda_pointer`.
OrtStatus *value_tensor(const OrtValue *value, tenon_context *cuda, tenon_tensor **tensor);

// Both are tensors of one type and shape, on any devices.
OrtStatus *copy_elements(const OrtValue *from, OrtValue *to);

// Likewise, for strings. Each gets bytes of its own, also if the two tensors are one.
OrtStatus *copy_strings(const tenon_tensor *from, tenon_tensor *to);

static inline bool is_tensor(const OrtValue *value) {
    return value && tenon_tensor_kind(value->tensor) == TENON_TENSOR;
}

static inline bool has_strings(const OrtValue *value) {
    return is_tensor(value) && tenon_tensor_type(value->tensor) == TENON_STRING;
}

#endif
