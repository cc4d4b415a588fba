// Gives KV caches their spare capacity.
#include "compiler/frontend/kv_cache.h"

#include "ir/extent.h"

// A new cache has room for a quarter more, and for this many positions unless they take more bytes
// than this. Its capacity is a power of two, so that prompts of many lengths share their plans.
enum { SPARE_POSITIONS = 256, SPARE_BYTES = 2 << 20 };

static int64_t capacity_for(const Node *node, int axis, const Limits *limits) {
    int64_t length = node->shape.dims[axis];
    int64_t position_bytes = (int64_t)node_bytes(node) / length;
    int64_t spare = max_i64(length / 4, min_i64(SPARE_POSITIONS, SPARE_BYTES / position_bytes));
    int64_t capacity = 1;
    while (capacity < length + max_i64(spare, MOST_APPENDED)) {
        capacity *= 2;
    }
    return min_i64(capacity, (int64_t)limits->buffer_bytes / position_bytes);
}

Value kv_cache_widen(Value node, const Limits *limits, Pitch *pitch) {
    bool joins =
        (node->primitive == PRIM_CONCAT || node->primitive == PRIM_APPEND) && !node->replacement;
    int axis = node->padded ? __builtin_ctz(node->padded) : node->attributes.axis;
    joins = joins && axis == node->attributes.axis;
    Value past = joins && node->input_count > 1 ? node->inputs[0] : NULL; // else it was empty
    if (!node->padded &&
        (!joins || type_bits(node->type) < 8 || (past && !(past->free_axes & axis_bit(axis))))) {
        return NULL;
    }
    // A plan with run-time extents needs room for its longest step, so a cache moves before it is
    // full.
    int64_t old_capacity = past ? dim(node_base(past), axis) : 0;
    bool has_room =
        past && dim(node, axis) <= old_capacity && dim(past, axis) + MOST_APPENDED <= old_capacity;
    Shape shape = node->shape;
    shape.dims[axis] = has_room ? old_capacity : capacity_for(node, axis, limits);
    if (shape.dims[axis] < dim(node, axis)) {
        return NULL;
    }
    *pitch = (Pitch){axis, shape.dims[axis]};
    Graph *graph = node->graph;
    graph->origin = node->origin;
    if (joins) {
        Value wide = graph_node(graph, node->primitive, node->type, &shape, node->inputs,
                                node->input_count, &node->attributes);
        if (wide != node) {
            graph_replace(node, slice(wide, axis, 0, dim(node, axis)));
        }
        return wide;
    }
    // A padded cache that is computed whole becomes the one part of a concat. If it only passes its
    // input on, its other readers can take it from there too.
    bool passes_on = node->primitive == PRIM_MAP && node->attributes.function == MAP_CAST &&
                     node->inputs[0]->type == node->type && !node->replacement;
    Value wide = graph_node(graph, PRIM_CONCAT, node->type, &shape,
                            passes_on ? node->inputs : &node, 1, &(Attributes){.axis = axis});
    if (passes_on) {
        graph_replace(node, slice(wide, axis, 0, dim(node, axis)));
    }
    return wide;
}
