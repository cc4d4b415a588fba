// Builds the decoding of quantised weights, and rebuilds it in the order that a kernel reads them.
#include "ir/build.h"

enum { BYTE_BITS = 8, MAX_DEPTH = 16 };

Value field_shifts(Graph *graph, int bits) {
    Value numbers = iota(graph, BYTE_BITS / bits);
    return cast(mul(numbers, scalar_like(numbers, bits)), TENON_UINT8);
}

Value unpack_fields(Value bytes, int bits) {
    if (bits == BYTE_BITS) {
        return bytes;
    }
    int rank = rank_of(bytes);
    Value shifted =
        binary(MAP_SHIFT_RIGHT, unsqueeze(bytes, rank), field_shifts(bytes->graph, bits));
    Value fields = both(shifted, scalar_like(shifted, (1U << (unsigned)bits) - 1));
    return merge_axes(fields, rank - 1, rank + 1);
}

typedef struct Decoder {
    View view; // of the whole, whose axes are split until every operand can follow
    bool is_split;
    bool has_failed;
} Decoder;

// Splits the first axis of `view` that runs across an axis of `inner`.
static void split_across(Decoder *decoder, const View *view, const Shape *inner) {
    View *whole = &decoder->view;
    for (int axis = 0; axis < view->shape.rank && whole->shape.rank < MAX_RANK; axis++) {
        int64_t stride = view->strides[axis];
        for (int cut = 1; cut < inner->rank && stride > 0; cut++) {
            int64_t span = shape_product(inner, cut, inner->rank);
            int64_t size = span / stride;
            if (size > 1 && size < view->shape.dims[axis] && span % stride == 0 &&
                view->shape.dims[axis] % size == 0) {
                for (int at = whole->shape.rank++; at > axis; at--) {
                    whole->shape.dims[at] = whole->shape.dims[at - 1];
                    whole->strides[at] = whole->strides[at - 1];
                }
                whole->shape.dims[axis] /= size;
                whole->shape.dims[axis + 1] = size;
                whole->strides[axis] *= size;
                decoder->is_split = true;
                return;
            }
        }
    }
    decoder->has_failed = true;
}

// A stored operand, copied if need be so that its memory runs in the view's order.
static Value stored_in_order(Value node, const View *view) {
    View distinct = view_distinct(view);
    if (view_is_dense(&distinct) || !node_is_weight(node)) {
        return strided(node, *view);
    }
    Value ordered = copy(strided(node, distinct));
    ordered->is_folded = true;
    return expand(ordered, view->shape);
}

// Whether a node holds as many elements as the weight, in more bytes than it is made from.
static bool is_expansion(const Node *node, int64_t count) {
    bool is_lookup =
        node->primitive == PRIM_TAKE && node->input_count == 2 && rank_of(node->inputs[0]) == 1;
    return (node->primitive == PRIM_MAP || is_lookup) && !node->data &&
           (!node->is_folded ||
            (node->count >= count && (int64_t)node_bytes(node) > node->source_bytes));
}

// With `builds` false, it only finds out whether the decoder's axes will do.
static Value push(Decoder *decoder, Value node, View view, int depth, bool builds) {
    for (; node->primitive == PRIM_VIEW; node = node->inputs[0]) {
        if (!view_compose(&view, &node->attributes.view, &view)) {
            split_across(decoder, &view, &node->shape);
            return node;
        }
    }
    if (!is_expansion(node, shape_count(&view.shape)) || depth == MAX_DEPTH) {
        decoder->has_failed |= !node->is_folded && node->primitive != PRIM_IOTA;
        return builds ? stored_in_order(node, &view) : node;
    }
    Value inputs[3] = {node->inputs[0]};
    for (int index = node->primitive == PRIM_TAKE;
         index < node->input_count && !decoder->is_split && !decoder->has_failed; index++) {
        inputs[index] = push(decoder, node->inputs[index], view, depth + 1, builds);
    }
    return builds ? graph_node(node->graph, node->primitive, node->type, &view.shape, inputs,
                               node->input_count, &node->attributes)
                  : node;
}

Value decoded_in_order(Value weight) {
    Decoder decoder = {.view = view_dense(&weight->shape), .is_split = true};
    while (decoder.is_split && !decoder.has_failed) {
        decoder.is_split = false;
        push(&decoder, weight, decoder.view, 0, false);
    }
    Value decoded = decoder.has_failed ? NULL : push(&decoder, weight, decoder.view, 0, true);
    return decoded && decoded->primitive == PRIM_MAP && !decoded->is_folded ? decoded : NULL;
}
