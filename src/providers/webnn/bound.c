// The range of a quantised operand, from the way in which it was made.
#include "providers/webnn/bound.h"

typedef struct Range {
    int64_t low;
    int64_t high;
} Range;

static bool range_of_bytes(Value value, Range *range) {
    const Node *node = node_base(value);
    Scalar number;
    if (node->primitive == PRIM_CONSTANT && node_is_splat(value, &number)) {
        *range = (Range){number.integer, number.integer};
        return number.integer >= INT8_MIN && number.integer <= UINT8_MAX;
    }
    Type type = is_map(node, MAP_CAST) ? node->inputs[0]->type : TENON_UNDEFINED;
    *range = type == TENON_INT8 ? (Range){INT8_MIN, INT8_MAX} : (Range){0, UINT8_MAX};
    return type == TENON_INT8 || type == TENON_UINT8;
}

// 0 if it is not known.
static int64_t size_bound(Value value) {
    const Node *node = node_base(value);
    Range own;
    Range less = {0, 0};
    bool is_known = is_map(node, MAP_SUB) ? range_of_bytes(node->inputs[0], &own) &&
                                                range_of_bytes(node->inputs[1], &less)
                                          : range_of_bytes(value, &own);
    return is_known ? max_i64(own.high - less.low, less.high - own.low) : 0;
}

int64_t product_bound(const Node *node) {
    return node->type == TENON_INT32 ? size_bound(node->inputs[0]) * size_bound(node->inputs[1])
                                     : 0;
}
