// Lays a GEMM's weights out as its kernel reads them.
#include "gpu/device.h"
#include "ir/build.h"
#include "ir/quantisation.h"

static Value padded_to_vec4s(Value x, int axis) {
    int64_t missing = round_up(dim(x, axis), VEC4) - dim(x, axis);
    return missing ? pad_axis(x, axis, 0, missing) : x;
}

Value with_whole_vec4s(Value matrix) {
    return contiguous(padded_to_vec4s(matrix, rank_of(matrix) - 1));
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

// [matrices * results, length] to [matrices * results / 4, length / run, 4, run]. Each matrix is
// padded to whole vec4s.
static Value in_vec4s(Value rows, int64_t matrices, int64_t run) {
    static const int order[] = {0, 2, 1, 3};
    int64_t length = dim(rows, 1);
    int64_t results = dim(rows, 0) / matrices;
    Value rest = filled(rows->graph, rows->type,
                        SHAPE(matrices, round_up(results, VEC4) - results, length), 0);
    rows = concat((Value[]){split_axis(rows, 0, matrices, results), rest}, 2, 1);
    Shape shape = SHAPE(matrices * dim(rows, 1) / VEC4, VEC4, length / run, run);
    return copy(transpose(reshape(rows, shape), order));
}

static Packing pack_blocks(Value left, const BlockWeights *blocks, int64_t matrices) {
    Value zero_points = blocks->zero_points;
    return (Packing){GEMM_BLOCK_QUANTISED,
                     {left, in_vec4s(blocks->data, matrices, WORD_BYTES),
                      squeeze(in_vec4s(blocks->scales, matrices, 1), 3),
                      zero_points ? squeeze(in_vec4s(zero_points, matrices, 1), 3) : NULL}};
}

// A GEMV widens 16-bit floats as it reads them.
static Value unwidened(Value x, int partition) {
    Value base = node_base(x);
    bool is_widened = is_map(base, MAP_CAST) && base->type == TENON_FLOAT32 &&
                      (base->is_constant || base->partition == partition) &&
                      !base->inputs[0]->is_inner && type_is_float(base->inputs[0]->type) &&
                      type_bits(base->inputs[0]->type) == 16;
    return is_widened && (x == base || x->inputs[0] == base) ? strided(base->inputs[0], view_of(x))
                                                             : x;
}

// Matrices that are no stored weights are read where they lie, unless they need padding.
static Packing pack_grouped(const Node *node, bool is_k_last) {
    const BlockWeights *blocks = node_block_weights(node);
    Value left = padded_to_vec4s(unwidened(node->inputs[0], node->partition), 1);
    Value matrices = unwidened(node->inputs[1], node->partition);
    Packing packing = {GEMM_PLAIN, {left, padded_to_vec4s(padded_to_vec4s(matrices, 1), 2)}};
    if (blocks) {
        packing = pack_blocks(left, blocks, dim(matrices, 0));
    } else if (node_is_weight(node_base(matrices)) && !is_quantised(matrices)) {
        Value padded = packing.inputs[1];
        packing = (Packing){GEMM_PACKED,
                            {left, contiguous(is_k_last ? move_axis(padded, 2, 1) : padded)}};
    }
    int count = blocks ? INPUT_ZERO_POINTS + blocks->format.has_zero_points : 2;
    Value choices = node->inputs[GROUPED_CHOICES]; // which a GEMV reads through any strides
    bool is_copied = choices->primitive == PRIM_COPY && choices->partition == node->partition;
    packing.inputs[count] = is_copied ? choices->inputs[0] : choices;
    return packing;
}

// Integers that would have to be widened are left to a decoding prologue.
Packing kernels_pack(const Device *device, const Node *node) {
    bool is_k_last = shader_device(device)->hardware.dialect->is_k_last;
    const BlockWeights *blocks = node_block_weights(node);
    if (node->primitive == PRIM_GROUPED_MATMUL) {
        return pack_grouped(node, is_k_last);
    }
    if (blocks && blocks->is_compact && is_quantised(node->inputs[1])) {
        Packing packing = pack_blocks(node->inputs[0], blocks, 1);
        if (node_bytes(packing.inputs[INPUT_QUANTS]) <= device->limits.buffer_bytes) {
            return packing;
        }
    }
    return (node->primitive == PRIM_CONV ? pack_conv : pack_matmul)(node, is_k_last);
}
