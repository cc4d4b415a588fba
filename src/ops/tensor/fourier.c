// Fourier transforms as matmuls. A complex number is a last axis of two parts.
#include "ops/tensor/fourier.h"

#include <math.h>

#include "ops/idioms.h"

// Up to this length a transform is one matmul with the DFT matrix, of at most 16 MiB.
enum { MAX_DIRECT = 1024 };

// [length, 2]: the cosine and sine of each whole step around the circle, exact on the axes.
static Value unit_circle(Op *op, Type type, int64_t length, int sign) {
    void *table = new_table(op, 2 * length, sizeof(double));
    for (int64_t step = 0; table != NULL && step < length; step++) {
        double angle = sign * 2 * PI * (double)step / (double)length;
        bool is_on_axis = 4 * step % length == 0;
        double point[] = {cos(angle), sin(angle)};
        for (int part = 0; part < 2; part++) {
            double exact = is_on_axis ? round(point[part]) : point[part];
            scalar_store(type, table, (2 * step) + part, (Scalar){.real = exact});
        }
    }
    return shape_literal(op, type, SHAPE(length, 2), table);
}

// [rows, columns, 2]: the twiddle factor that lies row * column steps around the circle.
static Value twiddles(Op *op, Type type, Fourier how, int64_t rows, int64_t columns) {
    Value steps = mul(iota_along(op->graph, 2, 0, rows), iota(op->graph, columns));
    steps = binary(MAP_REM, steps, shape_scalar(op, TENON_INT32, (double)how.length));
    return gather(unit_circle(op, type, how.length, how.sign), 0, steps, false);
}

// (-1, 1)
static Value part_signs(Value z) {
    return cast(plus(scaled_by(iota(z->graph, 2), 2), -1), z->type);
}

static Value times_i(Value z) {
    return mul(flip(z, rank_of(z) - 1), part_signs(z));
}

static Value conjugate(Value z) {
    return mul(z, flip(part_signs(z), 0));
}

// x may be real.
static Value complex_product(Value x, Value z) {
    int last = rank_of(x) - 1;
    Value product = mul(slice(x, last, 0, 1), z);
    return dim(x, last) == 1 ? product : add(product, mul(slice(x, last, 1, 1), times_i(z)));
}

static Value direct(Op *op, Value x, Fourier how) {
    Value twiddle = unsqueeze(twiddles(op, x->type, how, dim(x, 1), how.bins), 1);
    Value matrix = dim(x, 2) == 1 ? twiddle : concat((Value[]){twiddle, times_i(twiddle)}, 2, 1);
    matrix = merge_axes(merge_axes(slice(matrix, 3, 0, how.parts), 2, 4), 0, 2);
    return split_axis(matmul(merge_axes(x, 1, 3), matrix), 1, how.bins, how.parts);
}

// Transforms x [rows, a, b, parts] along a, and gives [rows, b, a, parts].
static Value down_columns(Op *op, Value x, int sign, int parts) {
    Fourier how = {dim(x, 1), sign, dim(x, 1), parts};
    Value y = fourier(op, merge_axes(move_axis(x, 1, 2), 0, 2), how);
    return split_axis(y, 0, dim(x, 0), dim(x, 2));
}

// Cooley and Tukey: with the samples as a matrix, short transforms along each of its axes.
static Value factored(Op *op, Value x, Fourier how, int64_t height) {
    int64_t width = how.length / height;
    x = split_axis(pad_axis(x, 1, 0, how.length - dim(x, 1)), 1, height, width);
    x = complex_product(down_columns(op, x, how.sign, 2),
                        twiddles(op, x->type, how, width, height));
    x = down_columns(op, x, how.sign, how.parts);
    return slice(merge_axes(move_axis(x, 1, 2), 1, 3), 1, 0, how.bins);
}

// exp(sign * pi i * n^2 / length) for each n of an int32 list
static Value chirp(Op *op, Type type, Fourier how, Value numbers) {
    Value period = shape_scalar(op, TENON_INT64, (double)(2 * how.length));
    Value steps = binary(MAP_REM, square(cast(numbers, TENON_INT64)), period);
    return gather(unit_circle(op, type, 2 * how.length, how.sign), 0, steps, false);
}

// Bluestein: 2 n k = n^2 + k^2 - (k - n)^2 turns a prime length into a circular convolution of any
// size that is long enough.
static Value by_convolution(Op *op, Value x, Fourier how) {
    int64_t size = 1;
    while (size < 2 * how.length) {
        size *= 2;
    }
    Fourier forward = {size, -1, size, 2};
    Value whole = shape_scalar(op, TENON_INT32, (double)size);
    Value distances = minimum(iota(op->graph, size), sub(whole, iota(op->graph, size)));
    Value filter = unsqueeze(conjugate(chirp(op, x->type, how, distances)), 0);
    x = complex_product(x, chirp(op, x->type, how, iota(op->graph, dim(x, 1))));
    x = complex_product(fourier(op, x, forward), fourier(op, filter, forward));
    x = divide(fourier(op, x, (Fourier){size, 1, how.bins, 2}), cast(whole, x->type));
    x = complex_product(x, chirp(op, x->type, how, iota(op->graph, how.bins)));
    return slice(x, 2, 0, how.parts);
}

Value fourier(Op *op, Value x, Fourier how) {
    if (how.length <= MAX_DIRECT || op_failed(op)) {
        return direct(op, x, how);
    }
    int64_t height = (int64_t)sqrt((double)how.length);
    while (height > 1 && how.length % height != 0) {
        height--;
    }
    return height > 1 ? factored(op, x, how, height) : by_convolution(op, x, how);
}
