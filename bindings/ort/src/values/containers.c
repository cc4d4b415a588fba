// Sequences and maps. Tensors are copied in and out, so that neither side outlives the other's
// data.
#include "values/shape_info.h"
#include "values/value.h"

enum { MAP_PARTS = 2 }; // its keys and its values

// A map cannot be changed, so it needs no copy.
static OrtStatus *copy_item(const OrtValue *item, OrtAllocator *allocator, OrtValue **out) {
    if (!is_tensor(item)) {
        return value_share(item, out);
    }
    OrtTensorTypeAndShapeInfo info = shape_info_of(item->tensor);
    TRY(ort_CreateTensorAsOrtValue(allocator, info.dims, info.rank, info.type, out));
    OrtStatus *status = copy_elements(item, *out);
    if (status) {
        ort_ReleaseValue(*out);
        *out = NULL;
    }
    return status;
}

OrtStatus *ort_GetValueCount(const OrtValue *value, size_t *out) {
    REQUIRE(value && out);
    tenon_kind kind = tenon_tensor_kind(value->tensor);
    if (kind != TENON_SEQUENCE && kind != TENON_MAP) {
        return fail(ORT_FAIL, "the value is neither a sequence nor a map");
    }
    *out = kind == TENON_MAP ? MAP_PARTS : tenon_sequence_length(value->tensor);
    return NULL;
}

OrtStatus *ort_GetValue(const OrtValue *value, int index, OrtAllocator *allocator, OrtValue **out) {
    REQUIRE(value && allocator && out);
    size_t count = 0;
    TRY(ort_GetValueCount(value, &count));
    REQUIRE(index >= 0 && (size_t)index < count);
    OrtValue item = {.memory = host_memory};
    if (tenon_tensor_kind(value->tensor) == TENON_MAP) {
        item.tensor = (index == 0 ? tenon_map_keys : tenon_map_values)(value->tensor);
    } else {
        item.tensor = tenon_sequence_item(value->tensor, (size_t)index);
    }
    return copy_item(&item, allocator, out);
}

static OrtStatus *copy_to_host(const OrtValue *const *values, size_t count, tenon_tensor **copies) {
    OrtAllocator *allocator = NULL;
    TRY(ort_GetAllocatorWithDefaultOptions(&allocator));
    for (size_t index = 0; index < count; index++) {
        REQUIRE(values[index]);
        OrtValue *copy = NULL;
        TRY(copy_item(values[index], allocator, &copy));
        copies[index] = copy->tensor;
        tenon_tensor_retain(copy->tensor);
        ort_ReleaseValue(copy);
    }
    return NULL;
}

OrtStatus *ort_CreateValue(const OrtValue *const *values, size_t count, ONNXType kind,
                           OrtValue **out) {
    REQUIRE(values && count > 0 && out);
    REQUIRE(kind == ONNX_TYPE_SEQUENCE || (kind == ONNX_TYPE_MAP && count == MAP_PARTS));
    tenon_tensor **items = (tenon_tensor **)calloc(count, sizeof *items);
    if (!items) {
        return fail_memory();
    }
    tenon_tensor *made = NULL;
    OrtStatus *status = copy_to_host(values, count, items);
    if (!status) {
        status = check(kind == ONNX_TYPE_MAP ? tenon_map_create(items[0], items[1], &made)
                                             : tenon_sequence_create(items, count, &made));
    }
    for (size_t index = 0; index < count; index++) {
        tenon_tensor_release(items[index]);
    }
    free((void *)items);
    return status ? status : value_adopt(made, &host_memory, out);
}
