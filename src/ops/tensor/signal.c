// DFT and STFT, and the windows and filter banks that go with them.
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"
#include "ops/tensor/fourier.h"

// The mel scale is log(1 + hertz / this).
enum { MEL_KNEE_HERTZ = 700 };

typedef struct Transform {
    int64_t length;
    bool is_inverse;
    bool is_one_sided;
} Transform;

// For the inverse of a one-sided spectrum [rows, bins, parts]: a frequency stands for its mirror
// image too, unless it is its own.
static Value with_mirror_images(Op *op, Value x, int64_t length) {
    Value twice = scaled_by(iota_along(op->graph, 2, 0, dim(x, 1)), 2);
    Value rest = binary(MAP_REM, twice, shape_scalar(op, TENON_INT32, (double)length));
    return mul(x, plus(cast(cast(rest, TENON_BOOL), x->type), 1));
}

// Transforms x [..., samples, 1 or 2] along its samples, which are cut or padded to the length.
static Value transform(Op *op, Value x, Transform how) {
    int axis = rank_of(x) - 2;
    if (dim(x, -1) != 1 && dim(x, -1) != 2) {
        op_invalid(op, "the signal has shape %s, but its last axis must be 1 (real) or 2 (complex)",
                   shape_text(&x->shape).text);
    }
    if (checked_size(op, "the transform's length", how.length, 1) > MAX_TRANSFORM) {
        op_unsupported(op, "transforms of more than %d points are not supported", MAX_TRANSFORM);
    }
    if (op_failed(op)) {
        return input(op, 0);
    }
    bool ends_real = how.is_inverse && how.is_one_sided;
    int64_t half = how.is_one_sided ? (how.length / 2) + 1 : how.length;
    int64_t samples = min_i64(dim(x, axis), how.is_inverse ? half : how.length);
    Fourier sum = {how.length, how.is_inverse ? 1 : -1, how.is_inverse ? how.length : half,
                   ends_real ? 1 : 2};
    Shape shape = x->shape;
    shape.dims[axis] = sum.bins;
    shape.dims[axis + 1] = sum.parts;
    Value rows = merge_axes(slice(x, axis, 0, samples), 0, axis);
    Value y = reshape(fourier(op, ends_real ? with_mirror_images(op, rows, how.length) : rows, sum),
                      shape);
    return how.is_inverse ? divide(y, shape_scalar(op, y->type, (double)how.length)) : y;
}

void lower_dft(Op *op) {
    Value x = real_input(op, 0);
    int last = rank_of(x) - 2;
    int64_t wanted = has_input(op, 2) ? known_int(op, input(op, 2))
                                      : attr_int(op, "axis", op->opset < 20 ? 1 : -2);
    int axis = to_axis(op, wanted, rank_of(x));
    if (axis > last) {
        op_invalid(op,
                   "the last axis holds the real and imaginary parts, and cannot be transformed");
    }
    Transform how = {dim(x, axis), attr_flag(op, "inverse", false),
                     attr_flag(op, "onesided", false)};
    if (has_input(op, 1)) {
        how.length = known_int(op, input(op, 1));
    } else if (how.is_inverse && how.is_one_sided) {
        how.length = 2 * (how.length - 1);
    }
    output_narrowed(op, move_axis(transform(op, move_axis(x, axis, last), how), last, axis));
}

// A part can come out as exactly zero here, where an FFT leaves rounding noise. Vocoders rely on
// that noise, since PyTorch exports an atan2 that is NaN at (0, 0) and -pi at (0, -1). So each part
// gets a positive trace of the frame, far below its own rounding error.
static Value never_cancelled(Value spectrum, Value frames) {
    Value middle = slice(slice(frames, 2, dim(frames, 2) / 2, 1), 3, 0, 1);
    return add(spectrum, scaled_by(unary(MAP_ABS, middle), 0x1p-60));
}

void lower_stft(Op *op) {
    Value signal = real_input(op, 0);
    signal = rank_of(signal) == 2 ? unsqueeze(signal, 2) : signal;
    expect_rank(op, signal, "the signal", 3, 3);
    int64_t step = checked_size(op, "frame_step", known_int(op, input(op, 1)), 1);
    int64_t length = has_input(op, 2) ? input(op, 2)->count : dim(signal, 1);
    length = has_input(op, 3) ? known_int(op, input(op, 3)) : length;
    if (checked_size(op, "frame_length", length, 1) > dim(signal, 1)) {
        op_invalid(op, "a frame of %" PRId64 " samples is longer than the signal", length);
    }
    if (op_failed(op)) {
        return;
    }
    int64_t parts = dim(signal, 2);
    View view = {SHAPE(dim(signal, 0), ((dim(signal, 1) - length) / step) + 1, length, parts),
                 {dim(signal, 1) * parts, min_i64(step, dim(signal, 1)) * parts, parts, 1},
                 0};
    Value frames = strided(signal, view);
    if (has_input(op, 2) && expect_shape(op, input(op, 2), "window", SHAPE(length))) {
        frames = mul(frames, unsqueeze(real_input(op, 2), 1));
    }
    Transform how = {length, false, attr_flag(op, "onesided", true)};
    output_narrowed(op, never_cancelled(transform(op, frames, how), frames));
}

// ---- Windows

// a0 - a1 * cos(angle) + a2 * cos(2 * angle), as the angle goes once round
static void output_cosine_window(Op *op, double a0, double a1, double a2) {
    int64_t size = checked_size(op, "size", known_int(op, input(op, 0)), 0);
    Type type = attr_type(op, "output_datatype", TENON_FLOAT32);
    int64_t period = max_i64(attr_flag(op, "periodic", true) ? size : size - 1, 1);
    Value position = cast(iota(op->graph, size), type == TENON_FLOAT64 ? type : TENON_FLOAT32);
    Value angle = mul(position, shape_scalar(op, position->type, 2 * PI / (double)period));
    Value window = plus(scaled_by(unary(MAP_COS, angle), -a1), a0);
    window = a2 != 0 ? add(window, scaled_by(unary(MAP_COS, scaled_by(angle, 2)), a2)) : window;
    output(op, 0, cast(window, type));
}

void lower_hann_window(Op *op) {
    output_cosine_window(op, 0.5, 0.5, 0);
}

void lower_hamming_window(Op *op) {
    if (op->opset < 29) {
        output_cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
    } else {
        output_cosine_window(op, attr_float(op, "alpha", 0.54F), attr_float(op, "beta", 0.46F), 0);
    }
}

void lower_blackman_window(Op *op) {
    output_cosine_window(op, 0.42, 0.5, 0.08);
}

static Value mel_of(Value hertz) {
    return unary(MAP_LOG1P, divide(hertz, scalar_like(hertz, MEL_KNEE_HERTZ)));
}

// The spectrum's bins at `count` even steps of the mel scale. Rounding down magnifies any error, so
// constant frequencies, as nearly all are, are worked out in float64 while lowering.
static Value mel_edges(Op *op, int64_t count, int64_t length) {
    enum { RATE = 2, LOW, HIGH };
    bool is_constant =
        input(op, RATE)->is_constant && input(op, LOW)->is_constant && input(op, HIGH)->is_constant;
    Type type = is_constant ? TENON_FLOAT64 : TENON_FLOAT32;
    Value low = mel_of(cast(single(op, input(op, LOW)), type));
    Value high = mel_of(cast(single(op, input(op, HIGH)), type));
    Value step = divide(sub(high, low), shape_scalar(op, type, (double)count));
    Value mels = add(low, mul(cast(iota(op->graph, count), type), step));
    Value hertz = scaled_by(plus(unary(MAP_EXP, mels), -1), MEL_KNEE_HERTZ);
    Value bins = divide(mul(hertz, shape_scalar(op, type, (double)(length + 1))),
                        cast(single(op, input(op, RATE)), type));
    Value edges = unary(MAP_FLOOR, maximum(bins, scalar_like(bins, 0)));
    if (is_constant) {
        Ints known = known_ints(op, cast(edges, TENON_INT64));
        edges = shape_literal(op, TENON_INT64, SHAPE(known.count), known.items);
    }
    return edges;
}

// Each band is a triangle that rises over one step and falls over the next.
void lower_mel_weight_matrix(Op *op) {
    int64_t bands = checked_size(op, "num_mel_bins", known_int(op, input(op, 0)), 0);
    int64_t length = checked_size(op, "dft_length", known_int(op, input(op, 1)), 0);
    Type type = attr_type(op, "output_datatype", TENON_FLOAT32);
    Value edges =
        cast(mel_edges(op, bands + 2, length), type == TENON_FLOAT64 ? type : TENON_FLOAT32);
    Value left = slice(edges, 0, 0, bands);
    Value peak = slice(edges, 0, 1, bands);
    Value right = slice(edges, 0, 2, bands);
    Value bin = cast(iota_along(op->graph, 2, 0, (length / 2) + 1), edges->type);
    Value rising = or_zero(less(left, bin), divide(sub(bin, left), sub(peak, left)));
    Value falling = or_zero(less(bin, right), divide(sub(right, bin), sub(right, peak)));
    Value weights =
        where(equal(bin, peak), scalar_like(bin, 1), where(less(bin, peak), rising, falling));
    output(op, 0, cast(weights, type));
}
