// The QLinear operators of com.microsoft: each dequantises, runs the float operator, and quantises.
// A quantised operand is three inputs in a row: values, scale and optional zero point.
#include <string.h>

#include "ops/idioms.h"
#include "ops/quant/quantise.h"
#include "ops/table.h"

enum { OPERAND_INPUTS = 3 };

static Value zero_point_at(Op *op, int index) {
    return has_input(op, index) ? single(op, input(op, index)) : NULL;
}

static Value scale_at(Op *op, int index) {
    return cast(single(op, real_input(op, index)), TENON_FLOAT32);
}

static Value operand_at(Op *op, int index) {
    return mul(centred(input(op, index), zero_point_at(op, index + 2)), scale_at(op, index + 1));
}

// The result's scale is input `index`, and its zero point the next.
static void output_quantised(Op *op, Value y, int index, Type type) {
    Value scaled = divide(y, scale_at(op, index));
    output(op, 0, quantised(op, scaled, zero_point_at(op, index + 1), type));
}

// QLinearNAME runs ONNX's NAME. QLinearSoftmax's attribute `opset` is that of its Softmax.
void lower_qlinear_unary(Op *op) {
    Lowering lowering = operator_find(ONNX, op->node->op_type + strlen("QLinear"))->lower;
    Op plain = *op;
    if (lowering == lower_softmax) {
        plain.opset = (int)attr_int_in(op, "opset", 0, 1, INT32_MAX);
    }
    bool is_channels_last = attr_flag(op, "channels_last", false);
    Value x = operand_at(op, 0);
    int last = rank_of(x) - 1;
    x = is_channels_last ? move_axis(x, last, 1) : x;
    Value y = result_of(&plain, lowering, &x, 1);
    y = is_channels_last ? move_axis(y, 1, last) : y;
    output_quantised(op, y, OPERAND_INPUTS, input(op, 0)->type);
}

// The variant is the MapFunction.
void lower_qlinear_binary(Op *op) {
    Value y = binary((MapFunction)op->variant, operand_at(op, 0), operand_at(op, OPERAND_INPUTS));
    output_quantised(op, y, 2 * OPERAND_INPUTS, input(op, 0)->type);
}

void lower_qlinear_where(Op *op) {
    Value y = where(input(op, 0), operand_at(op, 1), operand_at(op, 1 + OPERAND_INPUTS));
    output_quantised(op, y, 1 + (2 * OPERAND_INPUTS), input(op, 1)->type);
}

// The result's scale and zero point come before the operands.
void lower_qlinear_concat(Op *op) {
    enum { FIRST = 2 };
    int count = (int)max_i64((input_count(op) - FIRST) / OPERAND_INPUTS, 1);
    expect_length(op, "the list of inputs", input_count(op), FIRST + (count * OPERAND_INPUTS));
    Value *parts = new_table(op, count, sizeof(Value));
    for (int i = 0; parts != NULL && i < count; i++) {
        parts[i] = operand_at(op, FIRST + (i * OPERAND_INPUTS));
    }
    output_quantised(op, result_of(op, lower_concat, parts, count), 0, input(op, FIRST)->type);
}
