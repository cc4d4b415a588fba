// The forms of a GEMM's operands that only pay on matrix units.
#include "ir/build.h"
#include "ir/quantisation.h"
#include "providers/webgpu/kernels/kernels.h"
#include "providers/webgpu/kernels/units.h"

static bool is_all_zeros(Value integers) {
    const Node *base = node_base(integers);
    while (!base->data && base->primitive == PRIM_MAP && base->attributes.function == MAP_CAST) {
        base = node_base(base->inputs[0]);
    }
    bool is_zero = base->is_constant && base->data;
    for (size_t at = 0; is_zero && at < node_bytes(base); at++) {
        is_zero = ((const uint8_t *)base->data)[at] == 0;
    }
    return is_zero;
}

// A GEMV reads its weights in another form, and a model would then hold both.
static bool suits_units(const Node *node) {
    return node->primitive == PRIM_CONV
               ? node->attributes.window.groups == 1
               : node->primitive == PRIM_MATMUL && !node_block_weights(node) &&
                     node->count / node->shape.dims[node->shape.rank - 1] > GEMV_ROWS;
}

// What is made from a weight is computed once, so this gives mere numbers a dependency on one.
static Value as_weight(Value parameters, Value weights) {
    Value never = unary(MAP_IS_NAN, cast(slice(weights, 1, 0, 1), TENON_FLOAT32));
    return node_is_weight(parameters) ? parameters : where(never, parameters, parameters);
}

// The units multiply 8-bit integers as float16s, which hold them exactly.
static Packing pack_int8(const Node *node, const Int8Gemm *gemm) {
    Value left_zero = node_base(gemm->input_zero_point);
    left_zero->is_folded |= left_zero->is_constant && left_zero->data;
    Value weights = gemm->weights;
    Value zero_points = cast(gemm->zero_points, TENON_FLOAT32);
    if (weights->type == TENON_INT8 && !is_all_zeros(gemm->zero_points)) {
        weights = cast(plus(cast(weights, TENON_INT32), -INT8_MIN), TENON_UINT8);
        zero_points = plus(zero_points, -INT8_MIN);
    }
    Value both[] = {zero_points, gemm->scales ? gemm->scales : zero_points};
    weights = with_whole_vec4s(move_axis(weights, 0, 1));
    int rank = node->primitive == PRIM_CONV ? 3 : rank_of(node->inputs[1]);
    while (rank_of(weights) < rank) {
        weights = unsqueeze(weights, 0);
    }
    return (Packing){
        GEMM_INT8,
        {gemm->input, weights, gemm->input_zero_point,
         with_whole_vec4s(move_axis(as_weight(concat(both, 2, 1), gemm->weights), 0, 1))}};
}

// A picture's three channels get a fourth, of zeros, so that each pixel is one load.
static Packing pack_with_fourth_channel(const Device *device, const Node *node) {
    int last = rank_of(node->inputs[0]) - 1;
    Value image = node->inputs[0];
    // Padding reads a stored tensor, so a cast of the model's input comes after it.
    bool is_cast = image->primitive == PRIM_MAP && image->attributes.function == MAP_CAST &&
                   image->partition == node->partition && image->inputs[0]->type == TENON_FLOAT32;
    Value padded = pad_axis(move_axis(is_cast ? image->inputs[0] : image, 1, last), last, 0, 1);
    Value pixels = copy(cast(padded, TENON_FLOAT16));
    Value inputs[] = {move_axis(pixels, last, 1), pad_axis(node->inputs[1], 1, 0, 1)};
    Node widened = *node;
    widened.inputs = inputs;
    inputs[1]->is_folded = true;
    return kernels_pack(device, &widened);
}

static bool wants_fourth_channel(const Device *device, const Node *node) {
    Value image = node->inputs[0];
    return node->primitive == PRIM_CONV && node->attributes.window.groups == 1 &&
           image->type == TENON_FLOAT16 && dim(image, 1) == VEC4 - 1 && !image->padded &&
           node_base(node->inputs[1])->is_folded && node_is_weight(node_base(node->inputs[1])) &&
           node_bytes(image) <= device->limits.buffer_bytes / 2;
}

Packing web_pack(const Device *device, const Node *node) {
    if (!units_are_on(&shader_device(device)->hardware)) {
        return kernels_pack(device, node);
    }
    if (node_int8_gemm(node) && suits_units(node)) {
        return pack_int8(node, node_int8_gemm(node));
    }
    return (wants_fourth_channel(device, node) ? pack_with_fourth_channel : kernels_pack)(device,
                                                                                          node);
}
