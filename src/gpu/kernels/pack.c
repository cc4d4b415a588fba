// Lays a GEMM's weights out as its kernel reads them.
#include "gpu/device.h"
#include "ir/build.h"
#include "ir/quantisation.h"

static Value with_whole_vec4s(Value matrix) {
    int last = rank_of(matrix) - 1;
    int64_t missing = round_up(dim(matrix, last), VEC4) - dim(matrix, last);
    return contiguous(missing ? pad_axis(matrix, last, 0, missing) : matrix);
}

// A weight that would grow too much if it were folded is decoded as it is fetched.
static bool is_quantised(Value weights) {
    return node_is_weight(node_base(weights)) && !node_base(weights)->is_folded;
}

static Packing pack_conv(const Node *node, bool is_k_last) {
    Value weights = node->inputs[1];
    const Window *window = &node->attributes.window;
    int last = rank_of(weights) - 1;
    Value channels_last = move_axis(weights, 1, last);
    Value decoded = is_quantised(weights) && window->groups == 1
                        ? decoded_in_order(move_axis(channels_last, 0, last))
                        : NULL;
    if (decoded) {
        return packing_of_weights(GEMM_DECODING, node, decoded);
    }
    Value taps = merge_axes(channels_last, 1, last + 1);
    if (conv_is_depthwise(window, dim(node->inputs[0], 1))) {
        return packing_of_weights(GEMM_PACKED, node, contiguous(move_axis(taps, 0, 1)));
    }
    Value grouped = split_axis(taps, 0, window->groups, dim(taps, 0) / window->groups);
    Value packed = is_k_last ? contiguous(grouped) : with_whole_vec4s(move_axis(grouped, 1, 2));
    return packing_of_weights(GEMM_PACKED, node, packed);
}

static Packing pack_matmul(const Node *node, bool is_k_last) {
    Value weights = node->inputs[1];
    if (!node_is_weight(node_base(weights)) || dim(weights, -1) < VEC4) {
        return packing_of_weights(GEMM_PLAIN, node, NULL);
    }
    if (weights->primitive == PRIM_VIEW) {
        View distinct = weights->attributes.view;
        for (int axis = 0; axis < rank_of(weights) - 2; axis++) {
            distinct.shape.dims[axis] = distinct.strides[axis] ? distinct.shape.dims[axis] : 1;
        }
        // A part that an input's shape chose is read in place, or each shape would keep a copy.
        if (weights->is_shaped && shape_count(&distinct.shape) < node_base(weights)->count) {
            return packing_of_weights(GEMM_PLAIN, node, NULL);
        }
        weights = strided(weights->inputs[0], distinct);
    }
    if (!is_quantised(weights)) {
        int last = rank_of(weights) - 1;
        Value packed =
            is_k_last ? contiguous(move_axis(weights, last, last - 1)) : with_whole_vec4s(weights);
        return packing_of_weights(GEMM_PACKED, node, packed);
    }
    // Where that fails, the weight is decoded into scratch memory on each run.
    bool is_one_matrix = weights->count == dim(weights, -2) * dim(weights, -1);
    return packing_of_weights(GEMM_DECODING, node,
                              is_one_matrix ? decoded_in_order(weights) : NULL);
}

// [results, length] to [results / 4, length / run, 4, run]
static Value in_vec4s(Value rows, int64_t run) {
    static const int order[] = {0, 2, 1, 3};
    int64_t vec4s = ceil_div(dim(rows, 0), VEC4);
    Value rest =
        filled(rows->graph, rows->type, SHAPE(vec4s * VEC4 - dim(rows, 0), dim(rows, 1)), 0);
    rows = concat((Value[]){rows, rest}, 2, 0);
    return copy(transpose(reshape(rows, SHAPE(vec4s, VEC4, dim(rows, 1) / run, run)), order));
}

// Integers that would have to be widened are left to a decoding prologue.
Packing kernels_pack(const Device *device, const Node *node) {
    bool is_k_last = shader_device(device)->hardware.dialect->is_k_last;
    const BlockWeights *blocks = node_block_weights(node);
    Value data = blocks && blocks->is_compact && is_quantised(node->inputs[1])
                     ? in_vec4s(blocks->data, WORD_BYTES)
                     : NULL;
    if (!data || node_bytes(data) > device->limits.buffer_bytes) {
        return (node->primitive == PRIM_CONV ? pack_conv : pack_matmul)(node, is_k_last);
    }
    return (Packing){GEMM_BLOCK_QUANTISED,
                     {node->inputs[0], data, squeeze(in_vec4s(blocks->scales, 1), 3),
                      blocks->zero_points ? squeeze(in_vec4s(blocks->zero_points, 1), 3) : NULL}};
}
