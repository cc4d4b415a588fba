// Element types, and the types that a graph declares for its values.
#include "onnx/reader.h"

enum { ONNX_COMPLEX64 = 14, ONNX_COMPLEX128 = 15 };

Type element_type(Reader *reader, int64_t number) {
    if (number > 0 && number <= UINT8_MAX && type_bits((Type)number) > 0) {
        return (Type)number;
    }
    if (number == ONNX_COMPLEX64 || number == ONNX_COMPLEX128) {
        unsupported(reader, "complex tensors are not supported (use a last axis of two floats)");
    } else if (number > 0) {
        unsupported(reader, "element type %lld is unknown to this version of Tenon",
                    (long long)number);
    } else {
        invalid(reader, "it has no element type");
    }
    return TENON_UNDEFINED;
}

bool rank_fits(Reader *reader, size_t rank, int most_axes) {
    if (rank > (size_t)most_axes) {
        unsupported(reader, "it has %zu axes, but at most %d are supported", rank, most_axes);
    }
    return reader_ok(reader);
}

static void read_declared_shape(Reader *reader, Bytes shape, bool is_inner, OnnxType *type) {
    Wire *wire = &reader->wire;
    size_t rank = (size_t)wire_count(wire, shape, SHAPE_PROTO_DIM);
    if (!shape.data || !rank_fits(reader, rank, is_inner ? MAX_LOGICAL_RANK : MAX_RANK) ||
        rank > MAX_RANK) {
        return;
    }
    type->shape.rank = 0;
    for (Items dims = wire_items(wire, shape, SHAPE_PROTO_DIM); wire_next(&dims);) {
        int axis = type->shape.rank++;
        type->shape.dims[axis] = max_i64(wire_integer(wire, dims.item, DIM_VALUE, -1), -1);
        type->dim_names[axis] = wire_string(wire, wire_bytes(wire, dims.item, DIM_NAME));
    }
}

// Steps from a container's type to that of its elements, if `message` is such a container.
static bool unwrap(Wire *wire, Bytes *message, int field) {
    Bytes container = wire_bytes(wire, *message, field);
    if (container.data) {
        *message = wire_bytes(wire, container, CONTAINER_ELEMENT);
    }
    return container.data != NULL;
}

static void refuse_other_kinds(Reader *reader, Bytes message) {
    static const struct {
        int field;
        const char *name;
    } KINDS[] = {
        {TYPE_PROTO_MAP, "maps of maps"},
        {TYPE_PROTO_SPARSE_TENSOR, "sparse inputs and outputs"},
        {TYPE_PROTO_SEQUENCE, "sequences inside sequences or maps"},
        {TYPE_PROTO_OPTIONAL, "nested optionals"},
    };
    for (int i = 0; i < COUNT_OF(KINDS); i++) {
        if (wire_bytes(&reader->wire, message, KINDS[i].field).data) {
            unsupported(reader, "%s are not supported (export the model with plain tensors)",
                        KINDS[i].name);
        }
    }
}

const OnnxType *type_read(Reader *reader, Bytes message, bool is_inner) {
    Wire *wire = &reader->wire;
    OnnxType *type = WIRE_NEW(wire, OnnxType, 1);
    if (!type) {
        return NULL;
    }
    type->shape.rank = -1;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        type->dim_names[axis] = "";
    }
    type->is_optional = unwrap(wire, &message, TYPE_PROTO_OPTIONAL);
    type->is_sequence = unwrap(wire, &message, TYPE_PROTO_SEQUENCE);
    Bytes map = wire_bytes(wire, message, TYPE_PROTO_MAP);
    if (map.data) {
        type->key_type = element_type(reader, wire_integer(wire, map, MAP_TYPE_KEY, 0));
        message = wire_bytes(wire, map, MAP_TYPE_VALUE);
    }
    refuse_other_kinds(reader, message);

    Bytes tensor = wire_bytes(wire, message, TYPE_PROTO_TENSOR);
    int64_t element = wire_integer(wire, tensor, TENSOR_TYPE_ELEMENT, TENON_UNDEFINED);
    if (element != TENON_UNDEFINED) {
        type->type = element_type(reader, element);
    }
    read_declared_shape(reader, wire_bytes(wire, tensor, TENSOR_TYPE_SHAPE), is_inner, type);
    return reader_ok(reader) ? type : NULL;
}
