// Lays a product's weights out as its kernel reads them.
#include "gpu/device.h"
#include "ir/build.h"
#include "ir/codes.h"

static Value with_whole_vec4s(Value matrix) {
    int last = rank_of(matrix) - 1;
    int64_t missing = round_up(dim(matrix, last), VEC4) - dim(matrix, last);
    return contiguous(missing ? pad_axis(matrix, last, 0, missing) : matrix);
}

// A weight that would grow too much if it were folded is decoded as it is fetched.
static bool is_quantised(Value weights) {
    return node_is_weight(node_base(weights)) && !node_base(weights)->is_folded;
}

static Value pack_conv(const Node *node, bool is_depth_last) {
    Value weights = node->inputs[1];
    const Window *window = &node->attributes.window;
    int last = rank_of(weights) - 1;
    Value channels_last = move_axis(weights, 1, last);
    Value decoded = is_quantised(weights) && window->groups == 1
                        ? decoded_in_order(move_axis(channels_last, 0, last))
                        : NULL;
    if (decoded) {
        return decoded;
    }
    Value taps = merge_axes(channels_last, 1, last + 1);
    if (conv_is_depthwise(window, dim(node->inputs[0], 1))) {
        return contiguous(move_axis(taps, 0, 1)); // a bare map would be taken for one to decode
    }
    Value grouped = split_axis(taps, 0, window->groups, dim(taps, 0) / window->groups);
    return is_depth_last ? contiguous(grouped) : with_whole_vec4s(move_axis(grouped, 1, 2));
}

Value kernels_pack(const Device *device, const Node *node) {
    bool is_depth_last = shader_device(device)->hardware.dialect->is_k_last;
    Value weights = node->inputs[1];
    if (node->primitive == PRIM_CONV) {
        return pack_conv(node, is_depth_last);
    }
    if (!node_is_weight(node_base(weights)) || dim(weights, -1) < VEC4) {
        return NULL;
    }
    if (weights->primitive == PRIM_VIEW) {
        View distinct = weights->attributes.view;
        for (int axis = 0; axis < rank_of(weights) - 2; axis++) {
            distinct.shape.dims[axis] = distinct.strides[axis] ? distinct.shape.dims[axis] : 1;
        }
        weights = strided(weights->inputs[0], distinct);
    }
    if (!is_quantised(weights)) {
        int last = rank_of(weights) - 1;
        return is_depth_last ? contiguous(move_axis(weights, last, last - 1))
                             : with_whole_vec4s(weights);
    }
    // Where that fails, the weight is decoded into scratch memory on each run.
    return weights->count == dim(weights, -2) * dim(weights, -1) ? decoded_in_order(weights) : NULL;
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

// Codes that would be widened stay with the kernel that decodes any formula.
int kernels_pack_codes(const Device *device, const Node *node, Value *inputs) {
    Value weights = node->inputs[1];
    Value matrix = node->primitive == PRIM_MATMUL && !node->is_constant && is_quantised(weights)
                       ? lone_matrix(weights)
                       : NULL;
    Codes codes;
    if (!matrix || !codes_find_packed(matrix, &codes)) {
        return 0;
    }
    inputs[0] = node->inputs[0];
    inputs[INPUT_CODES] = in_vec4s(codes.bytes, WORD_BYTES);
    inputs[INPUT_SCALES] = squeeze(in_vec4s(codes.scales, 1), 3);
    if (codes.zero_points) {
        inputs[INPUT_ZERO_POINTS] = squeeze(in_vec4s(codes.zero_points, 1), 3);
    }
    bool fits = node_bytes(inputs[INPUT_CODES]) <= device->limits.buffer_bytes;
    return fits ? INPUT_ZERO_POINTS + (codes.zero_points != NULL) : 0;
}
