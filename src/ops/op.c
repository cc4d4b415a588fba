// Checked access to a node's inputs, outputs and attributes.
#include "ops/op.h"

#include <inttypes.h>
#include <string.h>

// Lists that decide a shape are short; Split's sizes are the longest.
enum { MAX_KNOWN = 1 << 20 };

// ---- Inputs and outputs

int input_count(const Op *op) {
    return op->node->input_count;
}

bool has_input(const Op *op, int index) {
    return index >= 0 && index < input_count(op) && op->inputs[index] != NULL;
}

Value input(Op *op, int index) {
    if (!has_input(op, index)) {
        op_invalid(op, "input %d is missing", index);
    }
    return op_failed(op) ? &op->graph->invalid : op->inputs[index];
}

int output_count(const Op *op) {
    return op->node->output_count;
}

bool wants_output(const Op *op, int index) {
    return index >= 0 && index < output_count(op) && op->node->outputs[index] != NO_VALUE;
}

void output(Op *op, int index, Value value) {
    if (wants_output(op, index)) {
        op->outputs[index] = value;
    }
}

Value result_of(Op *op, Lowering lowering, Value *inputs, int count) {
    Value result = NULL;
    OnnxNode node = *op->node;
    node.input_count = count;
    node.output_count = 1;
    node.outputs = (const int[]){0};
    Op inner = *op;
    inner.node = &node;
    inner.inputs = inputs;
    inner.outputs = &result;
    if (!op_failed(op)) {
        lowering(&inner);
    }
    return result != NULL ? result : &op->graph->invalid;
}

// ---- Attributes

// NULL if it is absent or wrong, or after any error.
static const OnnxAttribute *find(Op *op, const char *name, OnnxAttributeKind kind,
                                 const char *kind_name) {
    const OnnxAttribute *attribute = onnx_attribute(op->node, name);
    if (attribute != NULL && attribute->kind != kind) {
        op_invalid(op, "attribute %s must be %s", name, kind_name);
    }
    return op_failed(op) ? NULL : attribute;
}

bool has_attr(const Op *op, const char *name) {
    return onnx_attribute(op->node, name) != NULL;
}

int64_t attr_int(Op *op, const char *name, int64_t fallback) {
    const OnnxAttribute *attribute = find(op, name, ATTRIBUTE_INT, "an integer");
    return attribute != NULL ? attribute->ints[0] : fallback;
}

int64_t attr_int_in(Op *op, const char *name, int64_t fallback, int64_t low, int64_t high) {
    int64_t value = attr_int(op, name, fallback);
    if (value >= low && value <= high) {
        return value;
    }
    if (has_attr(op, name)) {
        op_invalid(op, "attribute %s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
                   name, value, low, high);
    } else {
        op_invalid(op, "attribute %s is missing", name);
    }
    return low;
}

// Only 0 and 1: other runtimes read a 2 as true in some operators and as false in others.
bool attr_flag(Op *op, const char *name, bool fallback) {
    return attr_int_in(op, name, fallback, 0, 1) == 1;
}

float attr_float(Op *op, const char *name, float fallback) {
    const OnnxAttribute *attribute = find(op, name, ATTRIBUTE_FLOAT, "a float");
    return attribute != NULL ? attribute->floats[0] : fallback;
}

const char *attr_string(Op *op, const char *name, const char *fallback) {
    const OnnxAttribute *attribute = find(op, name, ATTRIBUTE_STRING, "a string");
    return attribute != NULL ? attribute->strings[0] : fallback;
}

Ints attr_ints(Op *op, const char *name) {
    const OnnxAttribute *attribute = find(op, name, ATTRIBUTE_INTS, "a list of integers");
    return attribute != NULL ? (Ints){attribute->ints, attribute->count} : (Ints){0};
}

// Empty if `data` is NULL.
static Reals to_reals(Op *op, Type type, const void *data, int64_t count) {
    double *items = data != NULL ? graph_allocate(op->graph, count, sizeof *items) : NULL;
    if (items == NULL) {
        return (Reals){0};
    }
    for (int64_t i = 0; i < count; i++) {
        items[i] = scalar_to_double(type, scalar_load(type, data, i));
    }
    return (Reals){items, (int)count};
}

Reals attr_reals(Op *op, const char *name) {
    const OnnxAttribute *attribute = find(op, name, ATTRIBUTE_FLOATS, "a list of floats");
    return attribute != NULL ? to_reals(op, TENON_FLOAT32, attribute->floats, attribute->count)
                             : (Reals){0};
}

Value attr_floats(Op *op, const char *name) {
    const OnnxAttribute *attribute = find(op, name, ATTRIBUTE_FLOATS, "a list of floats");
    return attribute != NULL
               ? literal(op->graph, TENON_FLOAT32, SHAPE(attribute->count), attribute->floats)
               : filled(op->graph, TENON_FLOAT32, SHAPE(0), 0);
}

Value attr_tensor(Op *op, const char *name) {
    const OnnxAttribute *attribute = find(op, name, ATTRIBUTE_TENSOR, "a tensor");
    if (attribute == NULL) {
        op_invalid(op, "attribute %s is missing", name);
        return &op->graph->invalid;
    }
    const OnnxTensor *tensor = attribute->tensor;
    return literal(op->graph, tensor->type, tensor->shape, tensor->data);
}

OnnxTensor attr_elements(Op *op, const char *name) {
    const OnnxAttribute *attribute = op_failed(op) ? NULL : onnx_attribute(op->node, name);
    const Shape shape = SHAPE(attribute ? attribute->count : 0);
    switch (attribute ? (int)attribute->kind : 0) {
    case ATTRIBUTE_TENSOR:
        return *attribute->tensor;
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS:
        return (OnnxTensor){.type = TENON_FLOAT32, .shape = shape, .data = attribute->floats};
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS:
        return (OnnxTensor){.type = TENON_INT64, .shape = shape, .data = attribute->ints};
    case ATTRIBUTE_STRING:
    case ATTRIBUTE_STRINGS:
        return (OnnxTensor){.type = TENON_STRING, .shape = shape, .data = attribute->numbers};
    default:
        if (attribute) {
            op_invalid(op, "attribute %s must be a list or a tensor", name);
        }
        return (OnnxTensor){.shape = SHAPE(0)};
    }
}

Value attr_weight(Op *op, const char *name) {
    OnnxTensor list = attr_elements(op, name);
    return list.type ? lasting_weight(op, list.type, list.shape, list.data)
                     : filled(op->graph, TENON_FLOAT32, SHAPE(0), 0);
}

// ONNX writes "no type" as 0. If the fallback is 0 too, the attribute is required.
Type attr_type(Op *op, const char *name, Type fallback) {
    int64_t number = attr_int_in(op, name, TENON_UNDEFINED, 0, UINT8_MAX);
    Type type = number == TENON_UNDEFINED ? fallback : (Type)number;
    if (type == TENON_UNDEFINED) {
        op_invalid(op, "attribute %s is missing", name);
    } else if (type_bits(type) == 0 || type == TENON_STRING) {
        op_unsupported(op, "ONNX element type %d is not supported", (int)type);
    }
    return op_failed(op) ? TENON_FLOAT32 : type;
}

int attr_axis(Op *op, const char *name, int64_t fallback, int rank) {
    return to_axis(op, attr_int(op, name, fallback), rank);
}

int attr_choice(Op *op, const char *name, const char *const *choices) {
    const char *chosen = attr_string(op, name, choices[0]);
    for (int i = 0; choices[i] != NULL; i++) {
        if (strcmp(chosen, choices[i]) == 0) {
            return i;
        }
    }
    op_unsupported(op, "%s \"%.64s\" is not supported", name, chosen);
    return 0;
}

// ---- Axes

int to_axis(Op *op, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) {
        op_invalid(op, "axis %" PRId64 " is out of range for rank %d", axis, rank);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

Axes to_axes(Op *op, Ints axes, int rank) {
    Axes set = 0;
    for (int i = 0; i < axes.count && !op_failed(op); i++) {
        int axis = to_axis(op, axes.items[i], rank);
        if ((set & axis_bit(axis)) != 0) {
            op_invalid(op, "axis %d is listed twice", axis);
        }
        set |= axis_bit(axis);
    }
    return op_failed(op) ? 0 : set;
}

Shape to_shape(Op *op, Ints dims) {
    if (dims.count > MAX_RANK) {
        op_unsupported(op, "rank %d is above the limit of %d", dims.count, MAX_RANK);
        return (Shape){0};
    }
    Shape shape = {.rank = dims.count};
    for (int axis = 0; axis < dims.count; axis++) {
        shape.dims[axis] = dims.items[axis];
    }
    if (!shape_is_valid(&shape)) {
        op_invalid(op, "shape %s is negative or too large", shape_text(&shape).text);
        return (Shape){0};
    }
    return shape;
}

// ---- Values that decide a shape

// NULL if it has no elements, or after any error.
static const void *read_list(Op *op, Value value) {
    if (value->count > MAX_KNOWN) {
        op_invalid(op, "an input of shape %s stands where a short list belongs",
                   shape_text(&value->shape).text);
    }
    return op_failed(op) || value->count == 0 ? NULL : op->read(op, value);
}

Ints known_ints(Op *op, Value value) {
    if (type_is_float(value->type) && value->count > 0) {
        op_invalid(op, "an input is %s, but must hold integers", type_name(value->type));
    }
    const void *data = read_list(op, value);
    int64_t *items = data != NULL ? graph_allocate(op->graph, value->count, sizeof *items) : NULL;
    if (items == NULL) {
        return (Ints){0};
    }
    for (int64_t i = 0; i < value->count; i++) {
        items[i] = scalar_load(value->type, data, i).integer;
    }
    return (Ints){items, (int)value->count};
}

Reals known_reals(Op *op, Value value) {
    return to_reals(op, value->type, read_list(op, value), value->count);
}

Value single(Op *op, Value value) {
    if (value->count != 1) {
        op_invalid(op, "an input has shape %s, but must hold one value",
                   shape_text(&value->shape).text);
    }
    return reshape(value, (Shape){0});
}

int64_t known_int(Op *op, Value value) {
    (void)single(op, value);
    Ints list = known_ints(op, value);
    return list.count == 1 ? list.items[0] : 0;
}

double known_real(Op *op, Value value) {
    (void)single(op, value);
    Reals list = known_reals(op, value);
    return list.count == 1 ? list.items[0] : 0;
}

Ints ints_from(Op *op, const char *attribute, int index) {
    return has_input(op, index) ? known_ints(op, input(op, index)) : attr_ints(op, attribute);
}

static Sizes fixed_sizes(Op *op, Ints list) {
    Affine *items = graph_allocate(op->graph, list.count, sizeof *items);
    for (int i = 0; items != NULL && i < list.count; i++) {
        items[i] = fixed(list.items[i]);
    }
    return (Sizes){items, items != NULL ? list.count : 0};
}

Sizes known_sizes(Op *op, Value value) {
    bool may_vary = op->graph->slack.input && !value->is_constant && value->count <= MAX_KNOWN;
    Affine *items = may_vary ? graph_allocate(op->graph, value->count, sizeof *items) : NULL;
    return items != NULL && op->read_affine(op, value, items)
               ? (Sizes){items, (int)value->count}
               : fixed_sizes(op, known_ints(op, value));
}

Affine known_size(Op *op, Value value) {
    (void)single(op, value);
    Sizes list = known_sizes(op, value);
    return list.count == 1 ? list.items[0] : fixed(0);
}

Sizes sizes_from(Op *op, const char *attribute, int index) {
    return has_input(op, index) ? known_sizes(op, input(op, index))
                                : fixed_sizes(op, attr_ints(op, attribute));
}

Ints known_dims(Op *op, Value value, Axes *padded) {
    Sizes sizes = known_sizes(op, value);
    int64_t *dims = graph_allocate(op->graph, sizes.count, sizeof *dims);
    *padded = 0;
    for (int i = 0; dims != NULL && i < sizes.count; i++) {
        Affine size = sizes.items[i];
        dims[i] = size.base;
        if (size.slope != 0) {
            expect_to_follow(op, size.slope == -1 && i < MAX_RANK &&
                                     affine_less(op->graph, fixed(1), size));
            *padded |= axis_bit(i % MAX_RANK);
        }
    }
    return (Ints){dims, dims != NULL ? sizes.count : 0};
}

void expect_to_follow(Op *op, bool condition) {
    if (!condition) {
        op_unsupported(op, "it cannot follow a run-time extent");
    }
}

// An initializer's identity is its number, or the complement of that. This one has neither form.
Value lasting_weight(Op *op, Type type, Shape shape, const void *data) {
    uint64_t identity = (uint64_t)(uintptr_t)data | (uint64_t)1 << 62U;
    return graph_weight(op->graph, identity, type, &shape, data, false, NULL);
}

void *load_allocate(Op *op, const Load *load, int64_t count, size_t size) {
    bool fits = !op_failed(op) && count >= 0 && (uint64_t)count < SIZE_MAX;
    void *memory = fits ? arena_allocate(load->arena, (size_t)count, size) : NULL;
    if (!memory) {
        graph_fail_memory(op->graph);
    }
    return memory;
}

Value shape_literal(Op *op, Type type, Shape shape, const void *data) {
    bool was_shaped = op->graph->is_shaped;
    op->graph->is_shaped = true;
    Value value = literal(op->graph, type, shape, data);
    op->graph->is_shaped = was_shaped;
    return value;
}
