// Tensors, dense and sparse. Raw data stays where it is; typed lists are decoded into the arena.
#include <limits.h>

#include "onnx/reader.h"

static void read_shape(Reader *reader, Bytes message, int field, int most_axes,
                       OnnxTensor *tensor) {
    NumberField dims = {field, ENCODING_VARINT};
    size_t rank = wire_count_numbers(&reader->wire, message, dims);
    if (!rank_fits(reader, rank, most_axes)) {
        return;
    }
    LogicalShape shape = {.rank = (int)rank};
    wire_read_numbers(&reader->wire, message, dims, sizeof shape.dims[0], shape.dims);
    // The second test matters where size_t has 32 bits.
    if (!logical_is_valid(&shape) ||
        (uint64_t)logical_product(&shape, 0, shape.rank) > SIZE_MAX / sizeof(uint64_t)) {
        invalid(reader, "its shape %s is negative or too large", logical_text(&shape).text);
        return;
    }
    tensor->shape = stored_form(&shape);
    LogicalShape *kept = rank > MAX_RANK ? WIRE_NEW(&reader->wire, LogicalShape, 1) : NULL;
    if (kept) {
        *kept = shape;
    }
    tensor->high_rank = kept;
}

static NumberField typed_field(Type type) {
    switch (type) {
    case TENON_FLOAT32:
        return (NumberField){TENSOR_FLOAT_DATA, ENCODING_FIXED32};
    case TENON_FLOAT64:
        return (NumberField){TENSOR_DOUBLE_DATA, ENCODING_FIXED64};
    case TENON_INT64:
        return (NumberField){TENSOR_INT64_DATA, ENCODING_VARINT};
    case TENON_UINT32:
    case TENON_UINT64:
        return (NumberField){TENSOR_UINT64_DATA, ENCODING_VARINT};
    default:
        return (NumberField){TENSOR_INT32_DATA, ENCODING_VARINT};
    }
}

uint64_t raw_size(const OnnxTensor *tensor) {
    return (uint64_t)ceil_div(shape_count(&tensor->shape) * type_code_bits(tensor->type), CHAR_BIT);
}

static bool has_size(Reader *reader, const OnnxTensor *tensor, uint64_t size, uint64_t needed) {
    if (size != needed) {
        invalid(reader, "it holds %llu bytes, but %s %s takes %llu", (unsigned long long)size,
                type_name(tensor->type), shape_text(&tensor->shape).text,
                (unsigned long long)needed);
    }
    return reader_ok(reader);
}

bool size_matches(Reader *reader, const OnnxTensor *tensor, uint64_t size) {
    return has_size(reader, tensor, size, raw_size(tensor));
}

// Each number of the list is one element, or one byte of the types that are narrower than that.
static void read_typed_data(Reader *reader, Bytes message, OnnxTensor *tensor) {
    NumberField field = typed_field(tensor->type);
    size_t width = type_bytes(tensor->type, 1);
    size_t count = wire_count_numbers(&reader->wire, message, field);
    if (has_size(reader, tensor, (uint64_t)count * width,
                 type_file_bytes(tensor->type, shape_count(&tensor->shape)))) {
        void *data = wire_allocate(&reader->wire, count, width);
        wire_read_numbers(&reader->wire, message, field, width, data);
        tensor->data = data;
    }
}

const int32_t *strings_read(Reader *reader, Bytes message, int field) {
    Wire *wire = &reader->wire;
    int32_t *numbers = WIRE_NEW(wire, int32_t, wire_count(wire, message, field));
    int count = 0;
    for (Items items = wire_items(wire, message, field); numbers && wire_next(&items);) {
        wire->status = string_table_add(reader->strings, (const char *)items.item.data,
                                        items.item.size, &numbers[count++]);
    }
    return numbers;
}

static void read_string_data(Reader *reader, Bytes message, OnnxTensor *tensor) {
    int count = wire_count(&reader->wire, message, TENSOR_STRING_DATA);
    if (count != shape_count(&tensor->shape)) {
        invalid(reader, "it lists %d strings, but its shape is %s", count,
                shape_text(&tensor->shape).text);
    }
    tensor->data = strings_read(reader, message, TENSOR_STRING_DATA);
}

// Kernels rely on a bool being 0 or 1, which a file does not promise.
static void normalise_bools(Reader *reader, OnnxTensor *tensor) {
    const uint8_t *bytes = tensor->data;
    int64_t count = shape_count(&tensor->shape);
    uint8_t all_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        all_bits |= bytes[i];
    }
    reader->rewritten_bytes += all_bits > 1 ? (uint64_t)count : 0;
    if (reader->rewritten_bytes > (uint64_t)MAX_REWRITTEN_MIB * MIB) {
        unsupported(reader, "more than %d MiB of bools are not stored as 0 or 1 (store them so)",
                    MAX_REWRITTEN_MIB);
    }
    uint8_t *copy = all_bits > 1 ? WIRE_NEW(&reader->wire, uint8_t, count) : NULL;
    if (!copy) {
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        copy[i] = bytes[i] != 0;
    }
    tensor->data = copy;
    tensor->is_mapped = false;
}

// Raw data has four 6-bit floats in three bytes, and memory has one in each.
static void spread_codes(Reader *reader, OnnxTensor *tensor) {
    const uint8_t *packed = tensor->data;
    int64_t count = shape_count(&tensor->shape);
    unsigned bits = (unsigned)type_code_bits(tensor->type);
    uint8_t *codes = WIRE_NEW(&reader->wire, uint8_t, count);
    unsigned waiting = 0;
    unsigned waiting_bits = 0;
    for (int64_t at = 0; codes && at < count; at++, waiting >>= bits, waiting_bits -= bits) {
        if (waiting_bits < bits) {
            waiting |= (unsigned)*packed++ << waiting_bits;
            waiting_bits += CHAR_BIT;
        }
        codes[at] = (uint8_t)(waiting & ((1U << bits) - 1));
    }
    tensor->data = codes;
    tensor->is_mapped = false;
}

static void read_data(Reader *reader, Bytes message, bool may_defer, OnnxTensor *tensor) {
    Wire *wire = &reader->wire;
    Bytes raw = wire_bytes(wire, message, TENSOR_RAW_DATA);
    bool must_spread = type_code_bits(tensor->type) != type_bits(tensor->type);
    if (wire_bytes(wire, message, TENSOR_SEGMENT).data) {
        unsupported(reader, "tensors split into segments are not supported (use external data)");
    } else if (tensor->type == TENON_STRING) {
        read_string_data(reader, message, tensor);
    } else if (wire_integer(wire, message, TENSOR_DATA_LOCATION, 0) == LOCATION_EXTERNAL) {
        may_defer = may_defer && tensor->type != TENON_BOOL && !must_spread;
        external_data_read(reader, message, may_defer, tensor);
    } else if (raw.size == 0) {
        read_typed_data(reader, message, tensor);
        must_spread = false;
    } else if (size_matches(reader, tensor, raw.size)) {
        tensor->data = raw.data;
        tensor->is_mapped = reader->source && reader->source->path;
    }
    if (reader_ok(reader) && tensor->data && must_spread) {
        spread_codes(reader, tensor);
    }
    if (reader_ok(reader) && tensor->data && tensor->type == TENON_BOOL) {
        normalise_bools(reader, tensor);
    }
}

const OnnxTensor *tensor_read(Reader *reader, Bytes message, TensorRole role) {
    OnnxTensor *tensor = WIRE_NEW(&reader->wire, OnnxTensor, 1);
    if (!tensor) {
        return NULL;
    }
    tensor->type = element_type(reader, wire_integer(&reader->wire, message, TENSOR_DATA_TYPE, 0));
    read_shape(reader, message, TENSOR_DIMS, role == ROLE_OTHER ? MAX_RANK : MAX_LOGICAL_RANK,
               tensor);
    if (reader_ok(reader)) {
        read_data(reader, message, role == ROLE_INITIALIZER, tensor);
    }
    return reader_ok(reader) ? tensor : NULL;
}

const OnnxTensor *tensor_replace(Reader *reader, Bytes message, const OnnxTensor *given) {
    Wire *wire = &reader->wire;
    OnnxTensor stored = {0};
    Type type = element_type(reader, wire_integer(wire, message, TENSOR_DATA_TYPE, 0));
    read_shape(reader, message, TENSOR_DIMS, MAX_RANK, &stored);
    Shape shape = stored.shape;
    if (type != given->type || !shape_equal(&shape, &given->shape)) {
        wire_fail(wire, TENON_ERROR_ARGUMENT, "it is %s %s, but its replacement is %s %s",
                  type_name(type), shape_text(&shape).text, type_name(given->type),
                  shape_text(&given->shape).text);
    }
    OnnxTensor *tensor = WIRE_NEW(wire, OnnxTensor, 1);
    if (!tensor) {
        return NULL;
    }
    *tensor = *given;
    tensor->data = arena_copy(wire->arena, given->data, type_bytes(type, shape_count(&shape)));
    return wire_check_memory(wire, tensor->data != NULL) ? tensor : NULL;
}

// Indices are either positions in the flattened tensor, or a row of coordinates for each value.
// Gives -1 for one that is out of range.
static int64_t sparse_position(const OnnxTensor *indices, int64_t row, const Shape *dense) {
    Shape bounds = indices->shape.rank == 1 ? SHAPE(shape_count(dense)) : *dense;
    int64_t position = 0;
    for (int axis = 0; axis < bounds.rank; axis++) {
        int64_t index = scalar_load(indices->type, indices->data, row * bounds.rank + axis).integer;
        if (index < 0 || index >= bounds.dims[axis]) {
            return -1;
        }
        position = position * bounds.dims[axis] + index;
    }
    return position;
}

static void densify(Reader *reader, const OnnxTensor *values, const OnnxTensor *indices,
                    OnnxTensor *dense) {
    int64_t count = shape_count(&values->shape);
    if (type_is_float(indices->type) || indices->type == TENON_BOOL ||
        indices->type == TENON_STRING ||
        !(shape_equal(&indices->shape, &SHAPE(count)) ||
          shape_equal(&indices->shape, &SHAPE(count, dense->shape.rank)))) {
        invalid(reader, "its sparse indices are not an integer position or row for each value");
        return;
    }
    dense->type = values->type;
    size_t size = type_bytes(dense->type, shape_count(&dense->shape));
    reader->densified_bytes += size;
    if (reader->densified_bytes > (uint64_t)MAX_DENSIFIED_MIB * MIB) {
        unsupported(reader, "the sparse tensors expand to more than %d MiB (store them dense)",
                    MAX_DENSIFIED_MIB);
    }
    void *data = wire_allocate(&reader->wire, size, 1);
    for (int64_t row = 0; data && row < count; row++) {
        int64_t position = sparse_position(indices, row, &dense->shape);
        if (position < 0) {
            invalid(reader, "a sparse index lies outside %s", shape_text(&dense->shape).text);
            return;
        }
        scalar_store(dense->type, data, position, scalar_load(dense->type, values->data, row));
    }
    dense->data = data;
}

const OnnxTensor *sparse_tensor_read(Reader *reader, Bytes message) {
    Wire *wire = &reader->wire;
    const OnnxTensor *values =
        tensor_read(reader, wire_bytes(wire, message, SPARSE_VALUES), ROLE_OTHER);
    const OnnxTensor *indices =
        tensor_read(reader, wire_bytes(wire, message, SPARSE_INDICES), ROLE_OTHER);
    OnnxTensor *dense = WIRE_NEW(wire, OnnxTensor, 1);
    if (!values || !indices || !dense) {
        return NULL;
    }
    read_shape(reader, message, SPARSE_DIMS, MAX_RANK, dense);
    if (reader_ok(reader)) {
        densify(reader, values, indices, dense);
    }
    return reader_ok(reader) ? dense : NULL;
}

Status onnx_contents_read(const void *bytes, size_t size, const OnnxType *type, Arena *arena,
                          StringTable *strings, OnnxContents *contents) {
    enum { CONTAINER_TENSOR = 3, CONTAINER_SEQUENCE = 5 }; // the same in both messages
    Reader reader = {.wire = {.arena = arena}, .strings = strings};
    Wire *wire = &reader.wire;
    Bytes message = {bytes, size};
    if (type->is_optional) {
        message =
            wire_bytes(wire, message, type->is_sequence ? CONTAINER_SEQUENCE : CONTAINER_TENSOR);
    }
    *contents = (OnnxContents){.is_absent = !message.data};
    if (message.data && type->is_sequence) {
        OnnxTensor *tensors =
            WIRE_NEW(wire, OnnxTensor, wire_count(wire, message, CONTAINER_TENSOR));
        for (Items items = wire_items(wire, message, CONTAINER_TENSOR); wire_next(&items);) {
            const OnnxTensor *item = tensor_read(&reader, items.item, ROLE_OTHER);
            tensors[contents->count++] = item ? *item : (OnnxTensor){0};
        }
        contents->tensors = tensors;
    } else if (message.data) {
        *contents = (OnnxContents){false, tensor_read(&reader, message, ROLE_OTHER), 1};
    }
    if (!wire_ok(wire)) {
        error_prefix("cannot read the ONNX tensor");
    }
    return wire->status;
}
