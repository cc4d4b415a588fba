// Sequences, maps and absent optionals, which go by the same handle as tensors.
#include "api/options.h"
#include "onnx/model.h"
#include "runtime/text_tensor.h"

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

static bool is_list_on_host(const Tensor *tensor) {
    return tensor->kind == TENON_TENSOR && tensor->shape.rank == 1 && !tensor->context &&
           (tensor->memory || tensor->strings || tensor_bytes(tensor) == 0);
}

tenon_status tenon_map_create(tenon_tensor *keys, tenon_tensor *values, tenon_tensor **map) {
    REQUIRE(keys && values && map);
    *map = NULL;
    if (!is_list_on_host(keys) || !is_list_on_host(values) ||
        !shape_equal(&keys->shape, &values->shape)) {
        return fail(TENON_ERROR_ARGUMENT,
                    "a map needs two lists of one length on the host, but has shapes %s and %s",
                    shape_text(&keys->shape).text, shape_text(&values->shape).text);
    }
    if (keys->type != TENON_INT64 && keys->type != TENON_STRING) {
        return fail(TENON_ERROR_ARGUMENT, "the keys of a map must be int64 or strings, not %s",
                    type_name(keys->type));
    }
    return tensor_map(keys, values, map);
}

tenon_tensor *tenon_map_keys(const tenon_tensor *map) {
    return map ? map->keys : NULL;
}

tenon_tensor *tenon_map_values(const tenon_tensor *map) {
    return map ? map->values : NULL;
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
    StringTable strings = {0};
    Tensor *copy = NULL;
    Status status = info.key_type ? fail(TENON_ERROR_UNSUPPORTED, "a serialised map cannot be read")
                                  : onnx_contents_read(size ? bytes : "", size, &type, &arena,
                                                       &strings, &contents);
    status = status == TENON_OK ? copy_contents(&contents, info.is_sequence, &copy) : status;
    status = status == TENON_OK ? text_tensor_spelled(&strings, copy, value) : status;
    tensor_release(copy);
    string_table_free(&strings);
    arena_free(&arena);
    return status;
}
