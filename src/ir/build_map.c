// Builders of element-wise maps.
#include <math.h>

#include "ir/check.h"
#include "ir/extent.h"

// Whether x, broadcast to `rank` axes, is the same all along one of them.
static bool is_flat_along(Value x, int rank, int axis) {
    int own = axis - (rank - rank_of(x));
    return own < 0 || dim(x, own) == 1 ||
           (x->primitive == PRIM_VIEW && x->attributes.view.strides[own] == 0);
}

// Computes only along the axes on which some operand varies, and broadcasts the result.
static Value map(MapFunction function, Type type, const Value *operands, int count) {
    Graph *graph = operands[0]->graph;
    Shape shape = operands[0]->shape;
    for (int index = 1; index < count; index++) {
        if (!shape_equal(&shape, &operands[index]->shape)) {
            shape = broadcast_shape(graph, shape, operands[index]->shape);
        }
    }
    Shape needed = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_flat = shape.dims[axis] > 1;
        for (int index = 0; index < count && is_flat; index++) {
            is_flat = is_flat_along(operands[index], shape.rank, axis);
        }
        needed.dims[axis] = is_flat ? 1 : shape.dims[axis];
    }
    Value inputs[3];
    for (int index = 0; index < count; index++) {
        graph_mark_inner(operands[index]);
        inputs[index] = expand(operands[index], shape);
        if (!shape_equal(&needed, &shape)) {
            View corner = view_dense(&shape);
            corner.shape = needed;
            inputs[index] = strided(inputs[index], corner);
        }
    }
    Attributes attributes = {.function = function};
    return expand(graph_node(graph, PRIM_MAP, type, &needed, inputs, count, &attributes), shape);
}

static bool is_bitwise(MapFunction function) {
    return function == MAP_NOT || (function >= MAP_AND && function <= MAP_SHIFT_RIGHT);
}

static bool check_operand(MapFunction function, Value x) {
    if (function >= MAP_FLOOR && function <= MAP_IS_INF) {
        return check_float(x, map_info(function)->name);
    }
    if (is_bitwise(function) && type_is_float(x->type)) {
        graph_fail(x->graph, TENON_ERROR_MODEL, "%s needs integers or bools, not %s",
                   map_info(function)->name, type_name(x->type));
    }
    return x->graph->status == TENON_OK;
}

// A fused value is wider than its type. A test rounds it first, or it could differ from a stored or
// cast copy of itself.
static Value rounded(Value x) {
    const Node *base = node_base(x);
    bool is_rounded =
        base->primitive == PRIM_INPUT || base->primitive == PRIM_CONSTANT || is_map(base, MAP_CAST);
    return is_rounded || type_bits(x->type) != 16 ? x : cast(widen(x), x->type);
}

Value unary(MapFunction function, Value x) {
    if (!check_operand(function, x)) {
        return &x->graph->invalid;
    }
    bool is_test = function == MAP_IS_NAN || function == MAP_IS_INF;
    x = function == MAP_IS_INF ? rounded(x) : x;
    return map(function, is_test ? TENON_BOOL : x->type, &x, 1);
}

// A cheaper form of `a function number` that gives the same bits, or NULL.
static Value simplify(MapFunction function, Value a, double number) {
    bool is_exact_zero = number == 0 && (!type_is_float(a->type) || function == MAP_SUB);
    if ((number == 1 && (function == MAP_MUL || function == MAP_DIV || function == MAP_POW)) ||
        (is_exact_zero && !signbit(number) && (function == MAP_ADD || function == MAP_SUB))) {
        return a;
    }
    if (function == MAP_POW && (number == 2 || number == 3)) {
        return number == 2 ? mul(a, a) : mul(mul(a, a), a);
    }
    return NULL;
}

Value binary(MapFunction function, Value a, Value b) {
    if (!check_same_type(a, b) || !check_operand(function, a)) {
        return &a->graph->invalid;
    }
    Scalar number;
    if (!b->is_shaped && node_is_splat(b, &number)) {
        Value simpler = simplify(function, a, scalar_to_double(b->type, number));
        if (simpler) {
            return expand(simpler, broadcast_shape(a->graph, a->shape, b->shape));
        }
    }
    if (function >= MAP_EQUAL && function <= MAP_LESS_EQUAL) {
        return map(function, TENON_BOOL, (Value[]){rounded(a), rounded(b)}, 2);
    }
    return map(function, a->type, (Value[]){a, b}, 2);
}

Value where(Value condition, Value a, Value b) {
    if (!check_same_type(a, b) || condition->type != TENON_BOOL) {
        return graph_fail(a->graph, TENON_ERROR_MODEL, "a condition must be bool, not %s",
                          type_name(condition->type));
    }
    return map(MAP_WHERE, a->type, (Value[]){condition, a, b}, 3);
}

Value checked(Value x, Value is_ok, Fault fault) {
    Shape shape = broadcast_shape(x->graph, x->shape, is_ok->shape);
    is_ok = is_ok->padded ? padding_filled(is_ok, is_ok->padded, scalar_like(is_ok, 1)) : is_ok;
    return graph_node(x->graph, PRIM_CHECK, x->type, &shape,
                      (Value[]){expand(x, shape), expand(is_ok, shape)}, 2,
                      &(Attributes){.fault = fault});
}

Value cast(Value x, Type type) {
    return x->type == type ? x : map(MAP_CAST, type, &x, 1);
}

Value bitcast(Value x, Type type) {
    if (type_bits(type) != type_bits(x->type)) {
        return graph_fail(x->graph, TENON_ERROR_MODEL, "%s and %s differ in width",
                          type_name(x->type), type_name(type));
    }
    return x->type == type ? x : map(MAP_BITCAST, type, &x, 1);
}

Value clamp(Value x, Value low, Value high) {
    return minimum(maximum(x, low), high);
}

Value widen(Value x) {
    return type_class(x->type) == CLASS_F32 ? cast(x, TENON_FLOAT32) : x;
}
