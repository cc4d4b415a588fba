// The operators that ONNX Runtime's optimisers put in place of a few standard ones.
#include <math.h>

#include "ops/idioms.h"
#include "ops/nn/linear.h"
#include "ops/table.h"

// Runs the standard operator that `activation` names, with the parameters that the optimiser has
// copied from it under longer names.
static Value activated(Op *op, Value x) {
    static const char *const names[][2] = {
        {"activation_alpha", "alpha"}, {"activation_beta", "beta"}, {"activation_gamma", "gamma"}};
    const Operator *row = operator_find(ONNX, attr_string(op, "activation", ""));
    OnnxAttribute attributes[COUNT_OF(names)];
    OnnxNode node = *op->node;
    node.attributes = attributes;
    node.attribute_count = 0;
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (has_attr(op, names[i][0])) {
            attributes[node.attribute_count] = *onnx_attribute(op->node, names[i][0]);
            attributes[node.attribute_count++].name = names[i][1];
        }
    }
    if (!expect_attr(op, "activation") || row == NULL) {
        return x;
    }
    Op inner = *op;
    inner.node = &node;
    inner.variant = row->variant;
    return result_of(&inner, row->lower, &x, 1);
}

// y = activation(alpha * A B + beta * C)
void lower_fused_gemm(Op *op) {
    expect_rank(op, real_input(op, 0), "A", 2, 2);
    expect_rank(op, input(op, 1), "B", 2, 2);
    Value y = matmul(transposed_if(op, input(op, 0), "transA"),
                     transposed_if(op, input(op, 1), "transB"));
    y = scaled_by(widen(y), attr_float(op, "alpha", 1));
    if (has_input(op, 2) && attr_float(op, "beta", 1) != 0) {
        y = add(y, expand(scaled_by(real_input(op, 2), attr_float(op, "beta", 1)), y->shape));
    }
    output_narrowed(op, activated(op, y));
}

// The variant is FastGelu's.
void lower_gemm_fast_gelu(Op *op) {
    expect_rank(op, input(op, 1), "W", 2, 2);
    Value inputs[] = {widen(numpy_matmul(op, input(op, 0), input(op, 1))), NULL};
    if (has_input(op, 2) && expect_shape(op, input(op, 2), "bias", SHAPE(dim(input(op, 1), 1)))) {
        inputs[1] = input(op, 2);
    }
    output_narrowed(op, result_of(op, lower_gelu, inputs, COUNT_OF(inputs)));
}

// A row is all axes from `axis` on. Each row of the bias serves some adjacent rows of the data if
// `is_inner_broadcast`, and else the bias as a whole repeats.
void lower_bias_softmax(Op *op) {
    Value x = real_input(op, 0);
    Value bias = real_input(op, 1);
    int64_t length = shape_product(&x->shape, attr_axis(op, "axis", 1, rank_of(x)), rank_of(x));
    bool is_inner = expect_attr(op, "is_inner_broadcast") && attr_flag(op, "is_inner_broadcast", 0);
    if (x->count == 0 || !expect_multiple(op, "the size of the bias", bias->count, length) ||
        !expect_multiple(op, "the size of the data", x->count, bias->count)) {
        output(op, 0, input(op, 0));
        return;
    }
    int64_t rows = bias->count / length;
    int64_t repeats = x->count / bias->count;
    Value sum =
        add(reshape(x, is_inner ? SHAPE(rows, repeats, length) : SHAPE(repeats, rows, length)),
            unsqueeze(reshape(bias, SHAPE(rows, length)), is_inner ? 1 : 0));
    output_narrowed(op, reshape(softmax(sum, axis_bit(2), false), x->shape));
}

// The variant says that it is NhwcMaxPool rather than QLinearConv, whose weights keep their layout.
void lower_channels_last_bytes(Op *op) {
    enum { MOST_INPUTS = 9 };
    Value inputs[MOST_INPUTS] = {input(op, 0)};
    for (int i = 1; i < MOST_INPUTS; i++) {
        inputs[i] = has_input(op, i) ? input(op, i) : NULL;
    }
    expect_rank(op, inputs[0], "x", 3, MAX_RANK);
    int channels =
        op->variant || attr_flag(op, "channels_last", false) ? rank_of(inputs[0]) - 1 : 1;
    inputs[0] = move_axis(inputs[0], channels, 1);
    Value y = result_of(op, op->variant ? lower_max_pool : lower_qlinear_conv, inputs, MOST_INPUTS);
    output(op, 0, move_axis(y, 1, channels));
}

// ---- T5's position bias

// Near distances have a bucket each, and the others share buckets that grow exponentially.
static int32_t distance_bucket(int64_t distance, int64_t buckets, int64_t farthest) {
    int64_t near = buckets / 2;
    if (distance < near) {
        return (int32_t)distance;
    }
    float share = logf((float)distance / (float)near) / logf((float)farthest / (float)near);
    return (int32_t)fminf((float)near + (share * (float)(buckets - near)), (float)(buckets - 1));
}

// The table has the shape [buckets, heads], but its elements are in the order [heads, buckets].
void lower_relative_position_bias(Op *op) {
    enum { MOST_BUCKETS = 1 << 20 };
    Value table = input(op, 0);
    bool is_bidirectional = attr_flag(op, "is_bidirectional", false);
    int64_t buckets = dim(table, 0) / (is_bidirectional ? 2 : 1);
    int64_t length = checked_size(op, "query_length", known_int(op, input(op, 1)), 1);
    if (expect_rank(op, table, "bias_table", 2, 2) && (buckets < 2 || buckets > MOST_BUCKETS)) {
        op_invalid(op, "bias_table must have 2 to %d rows for each direction", MOST_BUCKETS);
    }
    if (known_int(op, input(op, 2)) != length) {
        op_unsupported(op, "key_length must equal query_length");
    }
    int64_t farthest = attr_int_in(op, "max_distance", 0, (buckets / 2) + 1, MOST_BUCKETS);
    int64_t count = (2 * length) - 1;
    int32_t *list = new_table(op, count, sizeof *list);
    if (list == NULL) {
        return;
    }
    for (int64_t ahead = 1 - length; ahead < length; ahead++) {
        int32_t *bucket = &list[ahead + length - 1];
        if (ahead <= 0) {
            *bucket = distance_bucket(-ahead, buckets, farthest);
        } else if (is_bidirectional) {
            *bucket = (int32_t)buckets + distance_bucket(ahead, buckets, farthest);
        }
    }
    Value by_offset = gather(reshape(table, SHAPE(1, dim(table, 1), dim(table, 0))), 2,
                             shape_literal(op, TENON_INT32, SHAPE(count), list), false);
    Value offsets = add(flip(iota_along(op->graph, 2, 0, length), 0), iota(op->graph, length));
    output(op, 0, gather(by_offset, 2, offsets, false));
}
