// com.microsoft's Inverse and CDist.
#include "ops/idioms.h"
#include "ops/table.h"

// The elimination is unrolled, and each row costs a few kernels.
enum { MAX_INVERSE = 128 };

// One step of Gauss-Jordan elimination with partial pivoting on [batch, n, columns]. It clears the
// first column but for `row`, and gives the other columns.
static Value eliminate_column(Value matrix, int64_t row) {
    Value rows = iota_along(matrix->graph, 3, 1, dim(matrix, 1));
    Value own = scalar_like(rows, (double)row);
    Value sizes = unary(MAP_ABS, slice(slice(matrix, 2, 0, 1), 1, row, dim(matrix, 1) - row));
    Value best = add(reduce(sizes, axis_bit(1), REDUCE_ARG_MAX), own);
    Value current = slice(matrix, 1, row, 1);
    Value pivot_row = take_along(matrix, 1, expand(best, current->shape), false);
    int64_t rest = dim(matrix, 2) - 1;
    Value unit_row = divide(slice(pivot_row, 2, 1, rest), slice(pivot_row, 2, 0, 1));
    Value swapped = where(equal(rows, best), current, matrix);
    Value cleared = sub(slice(swapped, 2, 1, rest), mul(slice(swapped, 2, 0, 1), unit_row));
    return where(equal(rows, own), unit_row, cleared);
}

// A singular matrix gives infinities or NaN.
void lower_inverse(Op *op) {
    Value x = real_input(op, 0);
    int64_t size = dim(x, -1);
    if (size > MAX_INVERSE) {
        op_unsupported(op, "matrices of more than %d rows are not supported", MAX_INVERSE);
    }
    if (!expect_rank(op, x, "X", 2, MAX_RANK)) {
        return;
    }
    Value matrix = merge_axes(x, 0, rank_of(x) - 2);
    expect_shape(op, matrix, "the batch of square matrices", SHAPE(dim(matrix, 0), size, size));
    Value is_diagonal = equal(iota_along(op->graph, 2, 0, size), iota(op->graph, size));
    matrix = concat((Value[]){matrix, expand(cast(is_diagonal, x->type), matrix->shape)}, 2, 2);
    for (int64_t row = 0; row < size && !op_failed(op); row++) {
        matrix = eliminate_column(matrix, row);
    }
    output_narrowed(op, reshape(matrix, x->shape));
}

// From the differences themselves, since |a|^2 - 2ab + |b|^2 cancels for near neighbours.
void lower_distances(Op *op) {
    static const char *const metrics[] = {"sqeuclidean", "euclidean", NULL};
    Value a = real_input(op, 0);
    Value b = real_input(op, 1);
    expect_rank(op, a, "A", 2, 2);
    expect_shape(op, b, "B", SHAPE(dim(b, 0), dim(a, 1)));
    Value squares = squeeze(reduce(square(sub(unsqueeze(a, 1), b)), axis_bit(2), REDUCE_SUM), 2);
    output_narrowed(op,
                    attr_choice(op, "metric", metrics) == 0 ? squares : unary(MAP_SQRT, squares));
}
