// Sequences and absent optionals, which go by the same handle as tensors.
#include "api/options.h"
#include "onnx/model.h"
#include "runtime/tensor.h"

static Status kept_unless_failed(Status status, Tensor **tensor) {
    if (status != TENON_OK) {
        tenon_tensor_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

tenon_status tenon_sequence_create(tenon_tensor *const *items, size_t count,
                                   tenon_tensor **sequence) {
    REQUIRE(sequence && (items || !count));
    Status status = tensor_container(TENON_SEQUENCE, TENON_UNDEFINED, sequence);
    for (size_t index = 0; index < count && status == TENON_OK; index++) {
        status = tensor_append(*sequence, items[index]);
    }
    return kept_unless_failed(status, sequence);
}

tenon_status tenon_nothing_create(tenon_tensor **nothing) {
    REQUIRE(nothing);
    return tensor_container(TENON_NOTHING, TENON_UNDEFINED, nothing);
}

tenon_kind tenon_tensor_kind(const tenon_tensor *tensor) {
    return tensor ? tensor->kind : TENON_NOTHING;
}

size_t tenon_sequence_length(const tenon_tensor *sequence) {
    return sequence ? (size_t)sequence->items.count : 0;
}

tenon_tensor *tenon_sequence_item(const tenon_tensor *sequence, size_t index) {
    return index < tenon_sequence_length(sequence) ? sequence->items.items[index] : NULL;
}

static Status copy_parsed(const OnnxTensor *parsed, Tensor **tensor) {
    TRY(tensor_new(NULL, parsed->type, &parsed->shape, tensor));
    if (tensor_bytes(*tensor)) {
        memcpy((*tensor)->memory, parsed->data, tensor_bytes(*tensor));
    }
    return TENON_OK;
}

static Status copy_contents(const OnnxContents *contents, bool is_sequence, Tensor **tensor) {
    if (contents->is_absent || !is_sequence) {
        return contents->is_absent ? tenon_nothing_create(tensor)
                                   : copy_parsed(contents->tensors, tensor);
    }
    Status status = tensor_container(TENON_SEQUENCE, TENON_UNDEFINED, tensor);
    for (int index = 0; index < contents->count && status == TENON_OK; index++) {
        Tensor *item = NULL;
        status = copy_parsed(&contents->tensors[index], &item);
        status = status == TENON_OK ? tensor_append(*tensor, item) : status;
        tenon_tensor_release(item);
    }
    return kept_unless_failed(status, tensor);
}

tenon_status tenon_value_parse(const void *bytes, size_t size, const tenon_value_info *declared,
                               tenon_tensor **value) {
    REQUIRE(value && (bytes || !size));
    *value = NULL;
    tenon_value_info info;
    TRY(sized_read(&info, sizeof info, declared));
    Arena arena = {0};
    OnnxContents contents;
    OnnxType type = {.is_optional = info.is_optional, .is_sequence = info.is_sequence};
    Status status = onnx_contents_read(size ? bytes : "", size, &type, &arena, &contents);
    if (status == TENON_OK) {
        status = copy_contents(&contents, info.is_sequence, value);
    }
    arena_free(&arena);
    return status;
}
