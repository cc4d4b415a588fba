// MatMul, Gemm and Det.
#include "ops/nn/linear.h"

#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

// Gaussian elimination is unrolled, and each row costs a few kernels.
enum { MAX_DETERMINANT = 128 };

Value numpy_matmul(Op *op, Value a, Value b) {
    expect_rank(op, a, "A", 1, MAX_RANK);
    expect_rank(op, b, "B", 1, MAX_RANK);
    Value y = matmul(rank_of(a) == 1 ? unsqueeze(a, 0) : a, rank_of(b) == 1 ? unsqueeze(b, 1) : b);
    y = rank_of(a) == 1 ? squeeze(y, rank_of(y) - 2) : y;
    return rank_of(b) == 1 ? squeeze(y, rank_of(y) - 1) : y;
}

// The result is widened, unless the factor is 1.
static Value scaled(Op *op, Value x, const char *attribute) {
    float factor = attr_float(op, attribute, 1);
    if (!type_is_float(x->type) && factor != floorf(factor)) {
        op_unsupported(op, "a fractional %s is not supported for integers", attribute);
    }
    return factor == 1 ? x : scaled_by(widen(x), factor);
}

Value at_accuracy_level(Op *op, Value product) {
    enum { INT8_LEVEL = 4 };
    return attr_int(op, "accuracy_level", 0) == INT8_LEVEL ? allow_rounding(product) : product;
}

Value transposed_if(Op *op, Value x, const char *attribute) {
    return attr_flag(op, attribute, false) && rank_of(x) > 1 ? swap_last_axes(x) : x;
}

// y = alpha * A B + beta * C
void lower_gemm(Op *op) {
    bool takes_any_rank = op->opset >= 29;
    expect_rank(op, input(op, 0), "A", takes_any_rank ? 1 : 2, takes_any_rank ? MAX_RANK : 2);
    expect_rank(op, input(op, 1), "B", 2, 2);
    Value a = transposed_if(op, input(op, 0), "transA");
    Value b = transposed_if(op, input(op, 1), "transB");
    Value y = scaled(op, numpy_matmul(op, a, b), "alpha");
    if (has_input(op, 2) && attr_float(op, "beta", 1) != 0) {
        Value addend = scaled(op, input(op, 2), "beta");
        bool is_mixed = y->type != addend->type;
        y = add(is_mixed ? widen(y) : y, expand(is_mixed ? widen(addend) : addend, y->shape));
    }
    output_narrowed(op, y);
}

// A transposed batch has the matrix's rows as its first axis.
static Value matmul_operand(Op *op, int index, const char *batch_flag, const char *matrix_flag) {
    Value x = input(op, index);
    if (attr_flag(op, batch_flag, false) && expect_rank(op, x, "a transposed batch", 3, MAX_RANK)) {
        x = move_axis(x, 0, rank_of(x) - 2);
    }
    return transposed_if(op, x, matrix_flag);
}

// Only FusedMatMul has the attributes.
void lower_matmul(Op *op) {
    Value a = matmul_operand(op, 0, "transBatchA", "transA");
    Value b = matmul_operand(op, 1, "transBatchB", "transB");
    output_narrowed(op, scaled(op, numpy_matmul(op, a, b), "alpha"));
}

// One step of Gaussian elimination with partial pivoting on [batch, n, n]. It multiplies the
// pivot into `product` and returns the [batch, n - 1, n - 1] that is left.
static Value eliminate(Value matrix, Value *product) {
    int64_t rest = dim(matrix, 1) - 1;
    Value best = reduce(unary(MAP_ABS, slice(matrix, 2, 0, 1)), axis_bit(1), REDUCE_ARG_MAX);
    Value pivot_row = take_along(matrix, 1, expand(best, slice(matrix, 1, 0, 1)->shape), false);
    Value pivot = slice(pivot_row, 2, 0, 1);
    Value is_in_place = equal(best, scalar_like(best, 0));
    *product = mul(*product, where(is_in_place, pivot, unary(MAP_NEG, pivot)));

    Value is_swapped = equal(plus(iota_along(matrix->graph, 3, 1, rest), 1), best);
    Value others = where(is_swapped, slice(matrix, 1, 0, 1), slice(matrix, 1, 1, rest));
    Value divisor = where(equal(pivot, scalar_like(pivot, 0)), scalar_like(pivot, 1), pivot);
    Value factors = divide(slice(others, 2, 0, 1), divisor);
    return sub(slice(others, 2, 1, rest), mul(factors, slice(pivot_row, 2, 1, rest)));
}

void lower_det(Op *op) {
    Value x = real_input(op, 0);
    int64_t size = dim(x, -1);
    if (expect_rank(op, x, "X", 2, MAX_RANK) && dim(x, -2) != size) {
        op_invalid(op, "X has shape %s, but must be square", shape_text(&x->shape).text);
    }
    if (size > MAX_DETERMINANT) {
        op_unsupported(op, "matrices of more than %d rows are not supported", MAX_DETERMINANT);
    }
    if (op_failed(op)) {
        return;
    }
    Shape batch = x->shape;
    batch.rank -= 2;
    Value matrix = merge_axes(x, 0, batch.rank);
    Value product = filled(op->graph, x->type, SHAPE(dim(matrix, 0), 1, 1), 1);
    for (int64_t row = 0; row < size; row++) {
        matrix = eliminate(matrix, &product);
    }
    output_narrowed(op, reshape(product, batch));
}
