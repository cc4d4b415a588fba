// Builders of constants.
#include "ir/build.h"

Value scalar_exact(Graph *graph, Type type, Scalar value) {
    uint64_t bytes = 0;
    scalar_store(type, &bytes, 0, value);
    return literal(graph, type, (Shape){0}, &bytes);
}

Value scalar(Graph *graph, Type type, double value) {
    return scalar_exact(graph, type, scalar_from_double(type, value));
}

Value scalar_like(Value x, double value) {
    return scalar(x->graph, x->type, value);
}

Value filled(Graph *graph, Type type, Shape shape, double value) {
    return expand(scalar(graph, type, value), shape);
}

Value iota(Graph *graph, int64_t count) {
    if (count > INT32_MAX) {
        return graph_fail(graph, TENON_ERROR_UNSUPPORTED, "it counts past 2^31 elements");
    }
    if (count == 1) {
        return filled(graph, TENON_INT32, SHAPE(1), 0);
    }
    return graph_node(graph, PRIM_IOTA, TENON_INT32, &SHAPE(count), NULL, 0, NULL);
}

Value iota_along(Graph *graph, int rank, int axis, int64_t count) {
    return along(iota(graph, count), axis, rank);
}
